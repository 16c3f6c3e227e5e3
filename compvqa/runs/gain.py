"""What a training gained over the same method untrained, on the same questions."""

from collections.abc import Sequence
from typing import Any

import torch

from datamodules.tasks.base import Task
from lightning_modules.stage import Stage
from vqa_core.io.progress import with_progress
from vqa_core.metrics.intervals import difference_interval
from vqa_core.metrics.means import per_cent, standard_error
from vqa_core.record import Record

BATCH_SIZE = 64


def with_gain(scores: dict[str, Any], untrained: Stage, task: Task, records: Sequence[Record]) -> dict[str, Any]:
    """Returns the scores with `untrained_accuracy`, and with the `gain` over that and its paired interval."""
    samples = task.evaluation_samples
    before: dict[str, float] = {}
    starts = range(0, len(samples), BATCH_SIZE)
    for start in with_progress(starts, "Answering untrained", len(starts), "batches"):
        batch = [samples[place] for place in range(len(samples))[start : start + BATCH_SIZE]]
        with torch.inference_mode():
            graded = map(task.grade, untrained.predict_step(batch))
        before |= {record.question_id: record.credit for record in graded if record.credit is not None}

    scored = [record for record in records if record.credit is not None]
    gains = [(record.credit or 0.0) - before[record.question_id] for record in scored]
    photos = [record.image_id for record in scored]
    interval = difference_interval(gains, photos) if scored else None
    scores = scores | {"untrained_accuracy": per_cent(before.values())}
    scores["gain"] = per_cent(gains)
    if interval:
        scores["intervals"] = scores["intervals"] | {"gain": interval}
        scores["standard_errors"] = scores["standard_errors"] | {"gain": standard_error(gains, photos)}
    return scores
