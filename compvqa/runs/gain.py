"""What a training gained over the same method untrained, on the same questions."""

from collections.abc import Sequence

import torch

from compvqa.runs.description import Scores
from datamodules.tasks.base import Task
from lightning_modules.stage import Stage
from vqa_core.io.progress import with_progress
from vqa_core.metrics.intervals import difference_interval
from vqa_core.metrics.means import per_cent, standard_error
from vqa_core.record import Record

BATCH_SIZE = 64


def with_gain(scores: Scores, untrained: Stage, task: Task, records: Sequence[Record]) -> Scores:
    """Returns the scores with `untrained_accuracy`, and with the `gain` over that and its paired interval."""
    before = _untrained_credits(untrained, task)
    scored = [record for record in records if record.credit is not None]
    gains = [(record.credit or 0.0) - before[record.question_id] for record in scored]
    photos = [record.image_id for record in scored]
    interval = difference_interval(gains, photos) if scored else None
    scores = scores | {"untrained_accuracy": per_cent(before.values()), "gain": per_cent(gains)}
    if interval:
        scores["intervals"] = scores["intervals"] | {"gain": interval}
        scores["standard_errors"] = scores["standard_errors"] | {"gain": standard_error(gains, photos)}
    return scores


def _untrained_credits(untrained: Stage, task: Task) -> dict[str, float]:
    """Has the untrained method answer the evaluated questions, and returns what each answer earns, by id."""
    samples = task.evaluation_samples
    indices = range(len(samples))
    starts = indices[::BATCH_SIZE]
    credits = {}
    for start in with_progress(starts, "Answering untrained", len(starts), "batches"):
        batch = [samples[index] for index in indices[start : start + BATCH_SIZE]]
        with torch.inference_mode():
            records = untrained.predict_step(batch)
        for record in map(task.grade, records):
            if record.credit is not None:
                credits[record.question_id] = record.credit
    return credits
