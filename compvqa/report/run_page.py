"""`report.html`: a run's scores, what they rest on, and the reasoning behind its answers."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from compvqa.report.causes import Mistake, credit_in, failure_of, mistakes_among
from compvqa.report.caveats import answered_by, caveats
from compvqa.report.charts import charts_of, reliability_of
from compvqa.report.coverage import coverage_of
from compvqa.report.curves import curves_of
from compvqa.report.page import render, terms_among
from compvqa.report.rows import Row, row_of
from compvqa.report.summary import shown_scores
from compvqa.report.votes import aggregator_of
from compvqa.runs.description import Scores
from compvqa.runs.folder import Run
from datamodules.tasks.base import Task
from vqa_core.io.files import write_whole
from vqa_core.record import Record, Status
from vqa_core.scene import Scene

MAX_QUESTIONS = 13_000
"""All of GQA's testdev fits on a page. A larger run shows the questions of some of its images."""
MAX_PHOTOS = 1_000


def write_report(
    run: Run,
    task: Task,
    scores: Scores,
    slim: Sequence[Record],
    records: Mapping[str, Record],
    notes: list[str],
) -> Path:
    """Writes the report into the run folder, and returns its path.

    `slim` has every Record in order, perhaps without its trace, and `records` gives the whole ones by id. `notes` are
    added to the caveats.
    """
    shown = [records[record.question_id] for record in sample_of(slim)]
    missed = (records[record.question_id] for record in slim if record.credit is not None and record.credit < 1)
    mistakes = mistakes_among(missed, credit_in(task))
    is_weighed = any(record.decided_by for record in slim)
    credits = [record.credit for record in slim if record.credit is not None]

    figures = shown_scores(scores)
    charts = charts_of(task.questions, slim, mistakes)
    reliability = reliability_of(slim)
    bars = [bar for chart in (*charts.values(), reliability) for bar in chart]
    failures = sorted({f"failure: {failure_of(record)}" for record in shown if record.status != Status.OK})

    by_image = {record.image_id or "": record for record in shown}
    photos = {key: paths for key, paths in task.split.find_photos().items() if key in by_image}
    if not photos:
        notes = [*notes, "No photos were found with the data, so this page has none."]
    note = f"This page has the questions of {len(by_image):,} images drawn at random; all {len(slim):,} are scored."

    page = render(
        _title(run, task),
        _rows(run, task, shown, mistakes if is_weighed else []),
        photos,
        _scenes(task, by_image),
        groups={bar.group: bar.ids for bar in bars},
        template="report.html",
        run=run.folder.resolve().name,
        description=run.description,
        caveats=caveats(run.description, task) + task.notes() + notes,
        models=answered_by(run.description),
        scores=figures,
        counts=_right_of_all(credits),
        terms=terms_among([*(score.name for score in figures), *(bar.group for bar in bars), *failures]),
        charts=charts,
        perfect_choice=_perfect_choice(credits, mistakes) if is_weighed else None,
        reliability=reliability,
        calibration_error=scores.get("calibration_error"),
        coverage=coverage_of(slim),
        abstentions=(Counter(record.status for record in slim)[Status.ABSTAINED], len(slim)),
        curves=curves_of(run.folder, task.main_score),
        sample_note=note if len(shown) < len(slim) else "",
    )
    path = run.folder / "report.html"
    with write_whole(path) as file:
        file.write(page.encode())
    return path


def sample_of(records: Sequence[Record]) -> list[Record]:
    """Returns as many Records as fit on a page, in their order. They are those of images that are drawn at random."""
    per_image = Counter(record.image_id or "" for record in records)
    images = set()
    room = MAX_QUESTIONS
    for image_id in random.Random(0).sample(sorted(per_image), min(len(per_image), MAX_PHOTOS)):
        if room > 0:
            images.add(image_id)
            room -= per_image[image_id]
    return [record for record in records if record.image_id in images][:MAX_QUESTIONS]


def _title(run: Run, task: Task) -> str:
    config = run.description["config"]
    title = f"{config['stage']} on {config['dataset']}"
    return title if task.split.name == config["dataset"] else f"{title}, {task.split.name} split"


def _rows(run: Run, task: Task, records: Sequence[Record], mistakes: Sequence[Mistake]) -> list[Row]:
    """Returns a row for each Record. Those among the `mistakes` name their cause."""
    aggregator = aggregator_of(run.description["config"])
    causes = {mistake.question_id: mistake.cause for mistake in mistakes}
    return [row_of(record, aggregator, cause=causes.get(record.question_id), **task.row(record)) for record in records]


def _scenes(task: Task, by_image: Mapping[str, Record]) -> dict[str, Scene]:
    scenes = {image_id: task.scene(record) for image_id, record in by_image.items()}
    return {image_id: scene for image_id, scene in scenes.items() if scene}


def _right_of_all(credits: Sequence[float]) -> tuple[int, int] | None:
    """Returns how many answers are right and how many were scored, or None if some earned partial credit."""
    if credits and set(credits) <= {0, 1}:
        return credits.count(1), len(credits)
    return None


def _perfect_choice(credits: Sequence[float], mistakes: Sequence[Mistake]) -> float | None:
    """Returns the accuracy if each wrong answer gave way to the better of the program's and the vision model's."""
    if not credits:
        return None
    return 100 * (sum(credits) + sum(mistake.regained for mistake in mistakes)) / len(credits)
