"""`report.html`: a run's scores, what they rest on, and the reasoning behind its answers."""

import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compvqa.charts import charts_of
from compvqa.page import render, row_of
from compvqa.runs import Run
from datamodules.base import QuestionData
from vqa_core.program import format_program
from vqa_core.question import Question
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


def _caveats(description: dict[str, Any], questions: Sequence[Question], total: int) -> list[str]:
    config, count = description["config"], len(questions)
    typed = sum(question.structural_type is not None for question in questions)
    facts = {
        "The data is the toy set, so these are not GQA figures.": description["toy"],
        f"Partial: a sample of {count:,} of the split's {total:,} was evaluated.": description["partial"],
        f"Only {typed:,} questions have a type; scores by type cover those.": 0 < typed < count,
        "Gold programs: they came from the data set, with their leaks removed.": description["gold_programs"],
        "Gold scene graphs: they came from the data set.": description["gold_scenes"],
        "Scene graphs were built from the region file's labels.": config.get("scenes") == "regions",
        "PredCls and SGCls are given the true boxes; SGDet is given nothing.": config["stage"] == "scene_parser",
        "Region features were shuffled between images.": config["data"].get("shuffle_features"),
        "Selections were replaced by random regions.": config.get("method", {}).get("shuffle_selections"),
    }
    is_plain = config["stage"] not in ("scene_parser", "predictions")
    facts["Nothing gold was used."] = is_plain and not (description["gold_programs"] or description["gold_scenes"])
    return [text for text, holds in facts.items() if holds]


def _sample(questions: Sequence[Question]) -> list[Question]:
    per_image = Counter(question.image_id for question in questions)
    images, room = set(), MAX_QUESTIONS
    for image_id in random.Random(0).sample(sorted(per_image), min(len(per_image), MAX_PHOTOS)):
        if room > 0:
            images.add(image_id)
            room -= per_image[image_id]
    return [question for question in questions if question.image_id in images][:MAX_QUESTIONS]


def write_report(
    run: Run, scores: dict[str, Any], slim: Sequence[Record], records: Mapping[str, Record], data: QuestionData
) -> Path:
    """`slim` has every question's Record in order, perhaps without its trace."""
    questions, config = list(data.evaluated.values()), run.description["config"]
    given_scenes: Any = getattr(data.evaluation_samples, "scenes", None)
    shown, rows, scenes = _sample(questions), [], {}
    for question in shown:
        record, more = records[question.id], {"type": question.structural_type}
        if config["stage"] == "program_parser":
            more["answer"] = {None: "parsed", 0: "differs", 1: "matches"}[record.credit]  # type: ignore[index]
            more["expected_program"] = format_program(question.program or ()).replace("->", "→") * (not record.credit)
        rows.append(row_of(record, **more))
        if question.image_id not in scenes and (record.scene or given_scenes is not None):
            scenes[question.image_id] = record.scene or given_scenes[question.image_id]
    images = {question.image_id for question in shown}
    note = f"This page has the questions of {len(images):,} images drawn at random; all {len(questions):,} are scored."
    page = render(
        f"{config['stage']} on {config['dataset']}" + f", {data.split} split" * (config["dataset"] != "custom"),
        rows,
        {key: paths for key, paths in data.photos(data.split).items() if key in images},
        scenes,
        caveats=_caveats(run.description, questions, len(data.all_questions(data.split))),
        scores=shown_scores(scores),
        charts=charts_of(questions, slim),
        sample_note=note * (len(shown) < len(questions)),
    )
    (path := run.folder / "report.html").write_text(page, encoding="utf-8")
    return path
