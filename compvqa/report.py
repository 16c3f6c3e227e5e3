"""`report.html`: a run's scores, what they rest on, and the reasoning behind its answers."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compvqa.page import render, row_of
from compvqa.runs import Run
from datamodules.base import QuestionData
from vqa_core.metrics.gqa import reasoning_steps
from vqa_core.metrics.means import standard_error
from vqa_core.program import format_program
from vqa_core.question import Question
from vqa_core.record import Record, Status

MAX_QUESTIONS, MAX_PHOTOS = 13_000, 1_000
"""All of GQA's testdev fits. A larger run shows the questions of some of its images."""
_MINOR = re.compile(r"@(20|100)|mean_recall|sgcls|_tokens|cached_|_coverage|distribution|unknown_ids")
_CAUSES = {"found no": "object not found", "wrong arguments": "wrong arguments", "the answer is": "no usable answer"}
_CAUSES |= {"not available": "unknown function", "API calls": "too many calls", "worker": "crashed"}


class Score(NamedTuple):
    name: str
    value: str
    error: str | None
    is_headline: bool


class Bar(NamedTuple):
    name: str
    share: float
    error: float | None
    count: int  # type: ignore[assignment]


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


def _length(question: Question) -> tuple[int, str]:
    band = min((len(question.text.split()) - 1) // 4, 4)
    return band, "17 or more" if band == 4 else f"{4 * band + 1} to {4 * band + 4}"


_GROUPS: dict[str, Callable[[Question], Any]] = {
    "question type": lambda question: question.structural_type,
    "subject": lambda question: question.semantic_type,
    "length in words": _length,
    "reasoning steps": reasoning_steps,
}


def _cause(error: str) -> str:
    named = re.match(r"\w+Error", error)
    return named[0] if named else next((cause for cue, cause in _CAUSES.items() if cue in error), "SyntaxError")


def _charts(questions: Sequence[Question], records: Sequence[Record]) -> dict[str, list[Bar]]:
    charts, scored = {}, [(q, r.credit) for q, r in zip(questions, records, strict=True) if r.credit is not None]
    for title, key_of in _GROUPS.items():
        groups = defaultdict(list)
        for question, credit in scored:
            groups[key_of(question)].append((credit, question.image_id))
        groups.pop(None, None)
        bars = []
        for key in sorted(groups):
            credits, images = zip(*groups[key], strict=True)
            name = key[1] if isinstance(key, tuple) else str(key)
            bars.append(Bar(name, 100 * sum(credits) / len(credits), standard_error(credits, images), len(credits)))
        charts[f"Accuracy by {title}"] = bars
    failures = Counter(record.status.replace("_", " ") for record in records if record.status != Status.OK)
    if wrong := sum(r.status == Status.OK and r.credit is not None and r.credit < 0.5 for r in records):
        failures["ran, but wrong"] = wrong
    errors = [c.error for record in records for c in record.candidates]
    causes = Counter(_cause(error) for error in errors if error)
    for title, tally, total in (("Failures", failures, len(records)), ("Failed programs", causes, len(errors))):
        charts[f"{title}, in per cent"] = [Bar(name, 100 * n / total, None, n) for name, n in tally.most_common(8)]
    return {title: bars for title, bars in charts.items() if bars}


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
    shown, served, rows, scenes = _sample(questions), getattr(data.served[False], "scenes", None), [], {}
    for question in shown:
        record, more = records[question.id], {"type": question.structural_type}
        if config["stage"] == "program_parser":
            more["answer"] = {None: "parsed", 0: "differs", 1: "matches"}[record.credit]  # type: ignore[index]
            more["expected_program"] = format_program(question.program or ()).replace("->", "→") * (not record.credit)
        rows.append(row_of(record, **more))
        if question.image_id not in scenes and (record.scene or served is not None):
            scenes[question.image_id] = record.scene or served[question.image_id]  # type: ignore[index]
    images = {question.image_id for question in shown}
    note = f"This page has the questions of {len(images):,} images drawn at random; all {len(questions):,} are scored."
    page = render(
        f"{config['stage']} on {config['dataset']}" + f", {data.split} split" * (config["dataset"] != "custom"),
        rows,
        {key: paths for key, paths in data.photos(data.split).items() if key in images},
        scenes,
        caveats=_caveats(run.description, questions, len(data.all_questions(data.split))),
        scores=shown_scores(scores),
        charts=_charts(questions, slim),
        sample_note=note * (len(shown) < len(questions)),
    )
    (path := run.folder / "report.html").write_text(page, encoding="utf-8")
    return path
