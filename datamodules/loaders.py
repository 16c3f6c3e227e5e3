"""Data loaders. That for training can resume inside an epoch."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from threading import Thread
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from lightning_fabric.utilities.seed import pl_worker_init_function
from numpy.typing import NDArray
from pytorch_lightning.utilities import suggested_max_num_workers
from torch import distributed
from torch.utils.data import DataLoader, Dataset, DistributedSampler

type Collate = Callable[..., object]
"""It makes a batch of some samples."""


def _start_worker(worker_id: int) -> None:
    """Seeds a worker as Lightning would, and has it outlive a SIGTERM to the whole job.

    A scheduler sends that to every process. The training needs its workers until it has saved, and then ends them.
    """
    pl_worker_init_function(worker_id)
    if sys.platform == "linux":  # others do not say who sent a signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        Thread(target=_exit_when_the_parent_says, args=[os.getppid()], daemon=True).start()


def _exit_when_the_parent_says(parent: int) -> None:
    """Ends this process at the first SIGTERM that its parent sends."""
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent:
        pass
    os._exit(0)


def _options(collate: Collate, workers: int) -> dict[str, Any]:
    """Returns DataLoader's arguments. On Linux, workers are forked, to start at once and share the tables' memory."""
    workers = min(workers, suggested_max_num_workers(1))
    return {
        "collate_fn": collate,
        "num_workers": workers,
        "multiprocessing_context": "fork" if workers and sys.platform == "linux" else None,
        "worker_init_fn": _start_worker,
        "pin_memory": torch.cuda.is_available(),
    }


def make_loader(samples: Dataset, collate: Collate, batch_size: int | None, workers: int = 0) -> DataLoader:
    """Returns a loader that keeps the samples' order. Without a `batch_size`, each of the samples is a batch."""
    return DataLoader(samples, batch_size=batch_size, **_options(collate, workers))


@runtime_checkable
class OwnOrder(Protocol):
    """Samples that shuffle themselves, so as to keep some of them side by side."""

    def shuffled(self, seed: int) -> NDArray[np.int64]:
        """Returns every sample's index once, in an order that the seed decides."""
        ...


class _ResumableSampler(DistributedSampler):
    """Shuffles each epoch by one `seed`, which the first process draws. `seek` resumes such an order."""

    skipped = 0

    def seek(self, seed: int, samples: int) -> None:
        """Makes the next epoch that of this seed, without its first `samples`."""
        self.seed = seed
        self.skipped = samples

    def __iter__(self) -> Iterator[int]:
        if not self.skipped:
            drawn = [int(torch.empty((), dtype=torch.int64).random_())]
            if distributed.is_initialized():
                distributed.broadcast_object_list(drawn)
            self.seed = drawn[0]
        self.epoch = 0  # DistributedSampler adds it to the seed
        skipped = self.skipped
        self.skipped = 0
        if isinstance(self.dataset, OwnOrder):  # each process takes a stretch, which keeps neighbours together
            stretches = np.resize(self.dataset.shuffled(self.seed), (self.num_replicas, self.num_samples))
            yield from map(int, stretches[self.rank, skipped:])
        else:
            yield from islice(super().__iter__(), skipped, None)


class ResumableLoader(DataLoader):
    """A loader that shuffles. It starts an epoch only when the first batch is asked for, so it can `seek` till then."""

    def __init__(self, samples: Dataset, collate: Collate, batch_size: int, workers: int = 0) -> None:
        self.order = _ResumableSampler(samples) if distributed.is_initialized() else _ResumableSampler(samples, 1, 0)
        super().__init__(samples, batch_size, sampler=self.order, **_options(collate, workers))

    def seek(self, seed: int, batches: int) -> None:
        """Goes to just after the first `batches` of the epoch whose order had this seed."""
        self.order.seek(seed, batches * (self.batch_size or 1))

    def __iter__(self) -> Any:
        # Starting draws a number, which a resumed epoch drew long ago.
        with torch.random.fork_rng([], enabled=bool(self.order.skipped)):
            batches = super().__iter__()
        yield from batches
