"""Code that is written for one question, and runs for many.

Such code is a coroutine. Where it needs a model, it yields jobs and is paused until their results are sent back. So the
jobs of all programs and questions meet in one batch for each model.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, NamedTuple

type Worker = Callable[[list[Any]], Sequence[Any]]
"""Takes a batch of arguments, and returns a result for each, in order."""


class Job(NamedTuple):
    """One argument for a worker. Jobs with equal workers go into one batch."""

    worker: Worker
    argument: Any


type Batched[T] = Generator[list[Job], list[Any], T]
"""A coroutine that yields jobs, is sent their results, and in the end returns a `T`."""


def call(worker: Worker, argument: object) -> Batched[Any]:
    """Returns the worker's result for one argument, once its batch has run."""
    (result,) = yield [Job(worker, argument)]
    return result


def done[T](result: T) -> Batched[T]:
    """Wraps a result in a coroutine that needs no model."""
    yield from ()
    return result


def together[T](coroutines: Iterable[Batched[T]]) -> Batched[list[T]]:
    """Runs coroutines side by side, and returns their results in order."""
    running = list(coroutines)
    results: dict[int, T] = {}
    to_send: dict[int, Any] = dict.fromkeys(range(len(running)))  # a coroutine is started with None
    while True:
        waiting: dict[int, list[Job]] = {}
        for index, sent in to_send.items():
            try:
                waiting[index] = running[index].send(sent)
            except StopIteration as end:
                results[index] = end.value
        if not waiting:
            return [results[index] for index in range(len(running))]

        all_jobs = [job for jobs in waiting.values() for job in jobs]
        job_results = iter((yield all_jobs))
        to_send = {index: [next(job_results) for _ in jobs] for index, jobs in waiting.items()}


def run[T](coroutine: Batched[T]) -> T:
    """Runs a coroutine to its end, doing its jobs in batches, and returns its result."""
    results: Any = None  # a coroutine is started with None
    while True:
        try:
            jobs = coroutine.send(results)
        except StopIteration as end:
            return end.value
        results = _do_in_batches(jobs)


def _do_in_batches(jobs: list[Job]) -> list[Any]:
    """Returns the jobs' results in order, from one call to each worker."""
    arguments = defaultdict(list)
    for job in jobs:
        arguments[job.worker].append(job.argument)
    results = {worker: iter(worker(batch)) for worker, batch in arguments.items()}
    return [next(results[job.worker]) for job in jobs]
