"""A pass over training samples without gradients, shared among the processes."""

from collections.abc import Callable, Sequence

import torch
from torch import distributed

from vqa_core.io.progress import with_progress
from vqa_core.question import Sample

BATCH_SIZE = 64


def in_photo_order[T](title: str, samples: Sequence[Sample], work: Callable[[Sequence[Sample]], list[T]]) -> list[T]:
    """Returns the result for each sample, on every process. `work` gives those of one batch."""
    starts = range(0, len(samples), BATCH_SIZE)
    is_shared = distributed.is_initialized()
    ours = starts[distributed.get_rank() :: distributed.get_world_size()] if is_shared else starts
    with torch.no_grad():
        shown = with_progress(ours, title, len(ours), "batches")
        results = {start: work(samples[start : start + BATCH_SIZE]) for start in shown}
    if is_shared:
        parts: list[dict[int, list[T]]] = [{}] * distributed.get_world_size()
        distributed.all_gather_object(parts, results)
        results = {start: batch for part in parts for start, batch in part.items()}
    return [result for start in starts for result in results[start]]
