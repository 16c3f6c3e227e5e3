"""Code that is written for one question, and runs for many.

Such code is a coroutine. Where it needs a model, it yields jobs and is paused until their results are sent back. So the
jobs of all programs and questions meet in one batch for each model.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, NamedTuple

Worker = Callable[[list[Any]], Sequence[Any]]


class Job(NamedTuple):
    worker: Worker
    argument: Any


type Batched[T] = Generator[list[Job], list[Any], T]


def call(worker: Worker, argument: Any) -> Batched[Any]:
    return (yield [Job(worker, argument)])[0]


def done[T](result: T) -> Batched[T]:
    """A coroutine that needs no model."""
    yield from ()
    return result


def together[T](coroutines: Iterable[Batched[T]]) -> Batched[list[T]]:
    """Runs coroutines side by side, and returns their results in order."""
    running = list(coroutines)
    results: list[Any] = [None] * len(running)
    replies: dict[int, Any] = dict.fromkeys(range(len(running)))
    while True:
        waiting = {}
        for index, reply in replies.items():
            try:
                waiting[index] = running[index].send(reply)
            except StopIteration as end:
                results[index] = end.value
        if not waiting:
            return results
        done = iter((yield [job for jobs in waiting.values() for job in jobs]))
        replies = {index: [next(done) for _ in jobs] for index, jobs in waiting.items()}


def _in_batches(jobs: list[Job]) -> list[Any]:
    """One call to each worker."""
    arguments = defaultdict(list)
    for job in jobs:
        arguments[job.worker].append(job.argument)
    results = {worker: iter(worker(batch)) for worker, batch in arguments.items()}
    return [next(results[job.worker]) for job in jobs]


def run[T](coroutine: Batched[T]) -> T:
    results: Any = None
    while True:
        try:
            jobs = coroutine.send(results)
        except StopIteration as end:
            return end.value
        results = _in_batches(jobs)
