"""`report.html`: a run's scores, what they rest on, and the reasoning behind its answers."""

import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compvqa.report.charts import charts_of
from compvqa.report.curves import curves_of
from compvqa.report.page import render, row_of
from compvqa.runs.folder import Run
from datamodules.tasks.base import Task
from vqa_core.files import write_whole
from vqa_core.record import Record

MAX_QUESTIONS, MAX_PHOTOS = 13_000, 1_000
"""All of GQA's testdev fits. A larger run shows the questions of some of its images."""
_MINOR = re.compile(r"@(20|100)|mean_recall|sgcls|_tokens|cached_|_coverage|distribution|unknown_ids")


class Score(NamedTuple):
    name: str
    value: str
    error: str | None
    is_headline: bool


def shown_scores(scores: dict[str, Any]) -> list[Score]:
    errors = scores.get("standard_errors", {})
    return [
        Score(
            name.replace("_", " "),
            f"{value:,}" if isinstance(value, int) else f"{value:.{2 if value < 1 else 1}f}",
            f"{errors[name]:.1f}" if name in errors else None,
            not _MINOR.search(name),
        )
        for name, value in scores.items()
        if isinstance(value, int | float)
    ]


def _caveats(description: dict[str, Any], task: Task) -> list[str]:
    config = description["config"]
    facts = {
        "The data is the toy set, so these are not GQA figures.": description["toy"],
        f"Partial: a sample of {len(task.ids):,} of the split's {task.total:,} was evaluated.": description["partial"],
        "Gold programs: they came from the data set, with their leaks removed.": description["gold_programs"],
        "Gold scene graphs: they came from the data set.": description["gold_scenes"],
        "Scene graphs were built from the region file's labels.": config.get("scenes") == "regions",
        "Region features were shuffled between images.": config["data"].get("shuffle_features"),
        "Selections were replaced by random regions.": config.get("method", {}).get("shuffle_selections"),
    }
    return [text for text, holds in facts.items() if holds]


def _sample(records: Sequence[Record]) -> list[Record]:
    per_image = Counter(record.image_id or "" for record in records)
    images, room = set(), MAX_QUESTIONS
    for image_id in random.Random(0).sample(sorted(per_image), min(len(per_image), MAX_PHOTOS)):
        if room > 0:
            images.add(image_id)
            room -= per_image[image_id]
    return [record for record in records if record.image_id in images][:MAX_QUESTIONS]


def write_report(
    run: Run,
    task: Task,
    scores: dict[str, Any],
    slim: Sequence[Record],
    records: Mapping[str, Record],
    notes: list[str],
) -> Path:
    """`slim` has every Record in order, perhaps without its trace."""
    shown, config = [records[record.question_id] for record in _sample(slim)], run.description["config"]
    by_image = {record.image_id or "": record for record in shown}
    note = f"This page has the questions of {len(by_image):,} images drawn at random; all {len(slim):,} are scored."
    split = f", {task.split.name} split" if task.split.name != config["dataset"] else ""
    page = render(
        f"{config['stage']} on {config['dataset']}{split}",
        [row_of(record, **task.row(record)) for record in shown],
        {key: paths for key, paths in task.split.find_photos().items() if key in by_image},
        {key: scene for key, record in by_image.items() if (scene := task.scene(record))},
        caveats=_caveats(run.description, task) + task.notes() + notes,
        scores=shown_scores(scores),
        charts=charts_of(task.questions, slim),
        curves=curves_of(run.folder, task.main_score),
        sample_note=note if len(shown) < len(slim) else "",
    )
    with write_whole(path := run.folder / "report.html") as file:
        file.write(page.encode())
    return path
