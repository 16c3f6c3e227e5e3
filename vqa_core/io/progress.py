"""Shows how far long work has come: as a bar in a terminal, and as a plain line now and then in a log file."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from time import monotonic
from typing import TextIO

from tqdm.auto import tqdm

SHORTEST_GAP = 2.0
LONGEST_GAP = 60.0
"""A line comes with each tenth of the work, but within these gaps in seconds."""


def log_file() -> TextIO | None:
    """Returns the standard stream that goes to a file or a pipe, or None in a terminal or a notebook."""
    if "ipykernel" in sys.modules:
        return None
    return next((stream for stream in (sys.stderr, sys.stdout) if not stream.isatty()), None)


class ProgressLines:
    """Writes lines such as `Epoch 1 of 4: 30% (300 of 1,000 batches), 01:30 so far, 03:30 left`.

    `done` is what an earlier run did. `remark` is called for each line, and its text is added.
    """

    def __init__(
        self, title: str, total: int | None, unit: str, done: int = 0, remark: Callable[[], str] = str
    ) -> None:
        self.title = title
        self.total = total
        self.unit = unit
        self.done = done
        self.remark = remark
        self._done_at_start = done
        self._done_at_last_line = done
        self._start = monotonic()
        self._last_line = self._start

    def update(self, count: int = 1) -> None:
        """Counts more work as done, and writes a line if one is due."""
        self.done += count
        gap = monotonic() - self._last_line
        is_another_tenth = self.total is not None and 10 * (self.done - self._done_at_last_line) >= self.total
        is_due = gap >= LONGEST_GAP or (is_another_tenth and gap >= SHORTEST_GAP)
        if is_due and self.done != self.total:  # `close` writes the last line
            self._write()

    def close(self) -> None:
        """Writes a last line, unless the one before says it all."""
        if self.done > self._done_at_last_line:
            self._write()

    def _write(self) -> None:
        self._last_line = monotonic()
        self._done_at_last_line = self.done
        seconds = self._last_line - self._start
        parts = [self._amount(), f"{tqdm.format_interval(seconds)} so far"]
        if self.total and self.done < self.total:
            seconds_left = seconds * (self.total - self.done) / (self.done - self._done_at_start)
            parts.append(f"{tqdm.format_interval(seconds_left)} left")
        parts.append(self.remark())
        print(f"{self.title}: {', '.join(filter(None, parts))}", file=log_file(), flush=True)

    def _amount(self) -> str:
        if not self.total:
            return f"{self.done:,} {self.unit}"
        return f"{100 * self.done // self.total}% ({self.done:,} of {self.total:,} {self.unit})"


def progress(title: str, total: int | None, unit: str, done: int = 0) -> "closing[ProgressLines | tqdm]":
    """Returns a context whose value is told of each piece of work by `update(count)`."""
    if log_file():
        return closing(ProgressLines(title, total, unit, done))
    return closing(tqdm(desc=title, total=total, initial=done, unit=f" {unit}", unit_scale=unit == "bytes"))


def with_progress[T](items: Iterable[T], title: str, total: int | None, unit: str) -> Iterator[T]:
    """Yields the items, and shows how many have been dealt with."""
    with progress(title, total, unit) as shown:
        for item in items:
            yield item
            shown.update(1)
