"""The difference between two runs, paired by question."""

from collections.abc import Sequence
from typing import NamedTuple

from vqa_core.metrics.intervals import Interval, difference_interval
from vqa_core.record import Record

type Pair = tuple[Record, Record]
"""A question's Record in the first run, and in the second."""


class Difference(NamedTuple):
    """Two runs' accuracies in per cent, with the 95% `interval` of their difference, clustered by the `photos`."""

    before: float
    after: float
    interval: Interval | None
    fixed: list[Pair]
    broken: list[Pair]
    photos: int

    @property
    def gain(self) -> float:
        """The second run's accuracy less the first's, in points."""
        return self.after - self.before

    def __str__(self) -> str:
        if self.interval:
            low, high = self.interval
            digits = 1 if high - low >= 0.2 else 3
            uncertainty = f"95% interval {low:+.{digits}f} to {high:+.{digits}f}, over {self.photos:,} photos"
        else:
            uncertainty = "one photo, so no interval"
        counts = f"{len(self.fixed)} fixed, {len(self.broken)} broken"
        return f"{self.gain:+.1f} points ({uncertainty}); {counts}"


def paired(pairs: Sequence[Pair]) -> Difference:
    """Returns the difference between two runs on these questions. One is fixed if it earns more in the second."""
    changes = [(new.credit or 0) - (old.credit or 0) for old, new in pairs]
    images = [old.image_id for old, _ in pairs]
    return Difference(
        before=100 * sum(old.credit or 0 for old, _ in pairs) / len(pairs),
        after=100 * sum(new.credit or 0 for _, new in pairs) / len(pairs),
        interval=difference_interval(changes, images),
        fixed=[pair for pair, change in zip(pairs, changes, strict=True) if change > 0],
        broken=[pair for pair, change in zip(pairs, changes, strict=True) if change < 0],
        photos=len(set(images)),
    )
