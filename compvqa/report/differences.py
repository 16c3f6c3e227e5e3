"""The difference between two runs, paired by question."""

from collections.abc import Sequence
from typing import NamedTuple

from vqa_core.metrics.means import standard_error
from vqa_core.record import Record

NORMAL_95 = 1.96


class Difference(NamedTuple):
    """In points. `interval` is at 95%, clustered by image. `fixed` and `broken` pair each Record before and after."""

    before: float
    after: float
    interval: tuple[float, float] | None
    fixed: list[tuple[Record, Record]]
    broken: list[tuple[Record, Record]]

    def __str__(self) -> str:
        interval = f"95% interval {self.interval[0]:+.1f} to {self.interval[1]:+.1f}" if self.interval else "one image"
        return (
            f"{self.after - self.before:+.1f} points ({interval}); {len(self.fixed)} fixed, {len(self.broken)} broken"
        )


def paired(pairs: Sequence[tuple[Record, Record]]) -> Difference:
    changes = [(new.credit or 0) - (old.credit or 0) for old, new in pairs]
    scores = [100 * sum(record.credit or 0 for record in side) / len(pairs) for side in zip(*pairs, strict=True)]
    mean, error = scores[1] - scores[0], standard_error(changes, [old.image_id or "" for old, _ in pairs])
    return Difference(
        scores[0],
        scores[1],
        None if error is None else (mean - NORMAL_95 * error, mean + NORMAL_95 * error),
        [pair for pair, change in zip(pairs, changes, strict=True) if change > 0],
        [pair for pair, change in zip(pairs, changes, strict=True) if change < 0],
    )
