"""`report.html`: one self-contained page with a run's scores and the reasoning behind some of its answers."""

import base64
import logging
import random
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader

from compvqa.runs import Run
from datamodules.base import QuestionData
from vqa_core.errors import InputError
from vqa_core.photos import open_photo
from vqa_core.record import Record

SHOWN_QUESTIONS = 40
PHOTO_SIDE = 360
log = logging.getLogger(__name__)


class Thumbnail(NamedTuple):
    number: int
    width: int
    height: int
    jpeg: str


def _thumbnail(number: int, path: Path) -> Thumbnail | None:
    try:
        photo = open_photo(path)
    except InputError as error:  # the answers do not depend on it, so the run stands
        log.warning("%s The report goes without it.", error)
        return None
    photo.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
    photo.save(buffer := BytesIO(), "JPEG", quality=75)
    return Thumbnail(number, *photo.size, base64.b64encode(buffer.getvalue()).decode())


def _caveats(description: dict[str, Any], scores: dict[str, Any]) -> list[str]:
    config = description["config"]
    typed = sum(count for _, count in (scores.get("by_structural_type") or {}).values())
    facts = {
        "The data is the toy set, so these are not GQA figures.": description["toy"],
        "Only a sample of the split was evaluated.": description["partial"],
        f"Only {typed} questions have a type; scores by type cover those.": 0 < typed < (scores["questions"] or 0),
        "Programs came from the data set, with their leaks removed.": description["gold_programs"],
        "Scene graphs came from the data set.": description["gold_scenes"],
        "Region features were shuffled between images.": config["data"].get("shuffle_features"),
        "Selections were replaced by random regions.": config.get("method", {}).get("shuffle_selections"),
    }
    return [text for text, holds in facts.items() if holds]


def write_report(run: Run, scores: dict[str, Any], records: Sequence[Record], data: QuestionData) -> Path:
    shown = random.Random(0).sample(records, min(SHOWN_QUESTIONS, len(records)))
    by_id = data.questions(data.split).table
    questions = [by_id[record.question_id] for record in shown]
    photos = sorted(
        (key, paths) for key, paths in data.photos(data.split).items() if key in {q.image_id for q in questions}
    )
    templates = Environment(loader=PackageLoader("compvqa", "templates"), autoescape=True, trim_blocks=True)
    page = templates.get_template("report.html").render(
        run=run.description,
        caveats=_caveats(run.description, scores),
        scores=scores,
        examples=list(zip(questions, shown, strict=True)),
        total=len(records),
        thumbnails={
            key: found for number, (key, (path, *_)) in enumerate(photos) if (found := _thumbnail(number, path))
        },
    )
    path = run.folder / "report.html"
    path.write_text(page, encoding="utf-8")
    return path
