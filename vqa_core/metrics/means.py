"""Means in per cent, with their standard errors and intervals."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from vqa_core.metrics.intervals import score_interval

ERROR = "_error"
"""It ends the name of a score's standard error."""
INTERVAL = "_interval"
"""It ends the name of a score's 95% interval."""

type NamedScores = dict[str, Any]
"""Entries of `metrics.json`. A value is a number, None, an interval, or a table of groups, depending on its name."""


def per_cent(values: Iterable[float]) -> float | None:
    """Returns the mean in per cent, or None when there is nothing to average."""
    values = list(values)
    return 100 * sum(values) / len(values) if values else None


def standard_error(values: Sequence[float], images: Iterable[Hashable]) -> float | None:
    """Returns the standard error of the values' mean, in points, or None for fewer than two images.

    Questions about one image rise and fall together, so they are one cluster.
    """
    clusters: dict[Hashable, float] = defaultdict(float)
    mean = sum(values) / max(len(values), 1)
    for value, image in zip(values, images, strict=True):
        clusters[image] += value - mean
    count = len(clusters)
    if count < 2:
        return None
    squares = round(sum(total**2 for total in clusters.values()), 20)  # alike photos give 0, and not rounding noise
    return 100 * (count / (count - 1) * squares) ** 0.5 / len(values)


def mean_and_error(name: str, values: Sequence[float], images: Iterable[Hashable]) -> NamedScores:
    """Returns the values' mean under `name`, beside its standard error and its interval."""
    photos = list(images)
    return {
        name: per_cent(values),
        name + ERROR: standard_error(values, photos),
        name + INTERVAL: score_interval(values, photos),
    }
