"""`report.html`: a run's scores, what they rest on, and the reasoning behind its answers."""

import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compvqa.report.causes import credit_in, failure_of, mistakes_among
from compvqa.report.charts import charts_of, reliability_of
from compvqa.report.coverage import coverage_of
from compvqa.report.curves import curves_of
from compvqa.report.page import render, terms_among
from compvqa.report.rows import row_of
from compvqa.report.votes import aggregator_of
from compvqa.runs.folder import Run
from datamodules.tasks.base import Task
from vqa_core.io.files import write_whole
from vqa_core.record import Record, Status

LEAST_COVERAGE = 50
"""Consistency is a headline only if this many per cent of the entailed questions were evaluated."""
MAX_QUESTIONS, MAX_PHOTOS = 13_000, 1_000
"""All of GQA's testdev fits. A larger run shows the questions of some of its images."""
_MINOR = re.compile(r"@(20|100)|mean_recall|sgcls|_tokens|cached_|_coverage|distribution|unknown_ids")
_INHERITED = {
    "toy": ("Toy", "was trained on the toy set"),
    "partial": ("Partial", "rests on a trial training, on a sample or for a few steps"),
    "control": ("Control", "was crippled on purpose in its training"),
    "gold_scenes": ("Gold", "was trained with gold scene graphs"),
}
_LABELS = {"grounding": "grounding (a sum, can pass 100)"}


class Score(NamedTuple):
    name: str
    value: str
    error: str | None
    is_headline: bool
    interval: str | None = None


def shown_scores(scores: dict[str, Any]) -> list[Score]:
    """Where all results are alike, the standard error comes out as 0, which says nothing of the uncertainty."""
    errors = scores.get("standard_errors", {})
    intervals = scores.get("intervals", {})
    is_covered = (coverage := scores.get("consistency_coverage")) is None or coverage >= LEAST_COVERAGE
    return [
        Score(
            _LABELS.get(name) or name.replace("_", " "),
            f"{value:,}" if isinstance(value, int) else f"{value:.{2 if 0 < value < 1 else 1}f}",
            f"{errors[name]:.1f}" if errors.get(name) else None,
            is_covered if name == "consistency" else not _MINOR.search(name),
            "{:.1f} to {:.1f}".format(*intervals[name]) if name in intervals else None,
        )
        for name, value in scores.items()
        if isinstance(value, int | float)
    ]


def answered_by(description: dict[str, Any]) -> list[str]:
    """The runs and the frozen models that gave a run's answers."""
    config = description["config"]
    runs = [f"{key}={config[key]}" for key in description.get("rests_on", {})]
    own = [f"the {description['stage']} of this training"] if description["kind"] == "train" else []
    return [*own, *runs, *description.get("models", ())]


def caveats(description: dict[str, Any], task: Task) -> list[str]:
    config = description["config"]
    evaluated, total = description.get("evaluated") or (len(task.ids), task.total)
    share = description.get("trained_on", {}).get("share", 1)
    facts = {
        "The data is the toy set, so these are not GQA figures.": config.get("toy"),
        f"Partial: a sample of {evaluated:,} of the split's {total:,} was evaluated.": evaluated < total,
        description.get("left_out", ""): description.get("left_out"),
        "Partial: the training was a trial, on a sample or for a few steps.": share < 1,
        "Gold programs: they came from the data set, with their leaks removed.": description["gold_programs"],
        "Gold scene graphs: they came from the data set.": description["gold_scenes"],
        "Scene graphs were built from the region file's labels.": config.get("scenes") == "regions",
        "Region features were shuffled between images.": config["data"].get("shuffle_features"),
        "Selections were replaced by random regions.": config.get("method", {}).get("shuffle_selections"),
    }
    facts |= {
        f"Seen in training, so the score may be too high: {cause}.": True for cause in description.get("seen", ())
    }
    for key, run in description.get("rests_on", {}).items():
        facts |= {f"{label}: {key}={config[key]} {what}.": run.get(flag) for flag, (label, what) in _INHERITED.items()}
    return [text for text, holds in facts.items() if holds]


def sample_of(records: Sequence[Record]) -> list[Record]:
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
    shown, config = [records[record.question_id] for record in sample_of(slim)], run.description["config"]
    by_image = {record.image_id or "": record for record in shown}
    note = f"This page has the questions of {len(by_image):,} images drawn at random; all {len(slim):,} are scored."
    split = f", {task.split.name} split" if task.split.name != config["dataset"] else ""
    missed = (records[record.question_id] for record in slim if record.credit is not None and record.credit < 1)
    mistakes = mistakes_among(missed, credit_in(task))
    causes = {mistake.question_id: mistake.cause for mistake in mistakes}
    is_weighed = any(record.decided_by for record in slim)
    charts = charts_of(task.questions, slim, mistakes)
    reliability = reliability_of(slim)
    figures = shown_scores(scores)
    bars = [bar for chart in (*charts.values(), reliability) for bar in chart]
    statuses = sorted({f"failure: {failure_of(record)}" for record in shown if record.status != Status.OK})
    photos = {key: paths for key, paths in task.split.find_photos().items() if key in by_image}
    if not photos:
        notes = [*notes, "No photos were found with the data, so this page has none."]
    credits = [record.credit for record in slim if record.credit is not None]
    regained = sum(mistake.regained for mistake in mistakes)
    rows = []
    for record in shown:
        cause = causes.get(record.question_id) if is_weighed else None
        rows.append(row_of(record, aggregator_of(config), cause=cause, **task.row(record)))
    page = render(
        f"{config['stage']} on {config['dataset']}{split}",
        rows,
        photos,
        {key: scene for key, record in by_image.items() if (scene := task.scene(record))},
        groups={bar.group: bar.ids for bar in bars},
        template="report.html",
        run=run.folder.resolve().name,
        description=run.description,
        caveats=caveats(run.description, task) + task.notes() + notes,
        models=answered_by(run.description),
        scores=figures,
        counts=(int(sum(credits)), len(credits)) if credits and set(credits) <= {0, 1} else None,
        terms=terms_among([*(score.name for score in figures), *(bar.group for bar in bars), *statuses]),
        charts=charts,
        perfect_choice=100 * (sum(credits) + regained) / len(credits) if is_weighed and credits else None,
        reliability=reliability,
        calibration_error=scores.get("calibration_error"),
        coverage=coverage_of(slim),
        abstentions=(sum(record.status == Status.ABSTAINED for record in slim), len(slim)),
        curves=curves_of(run.folder, task.main_score),
        sample_note=note if len(shown) < len(slim) else "",
    )
    with write_whole(path := run.folder / "report.html") as file:
        file.write(page.encode())
    return path
