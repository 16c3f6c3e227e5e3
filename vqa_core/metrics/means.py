"""Means in per cent, and their standard errors."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

ERROR = "_error"
"""Ends the name of a score's standard error."""


def per_cent(values: Iterable[float]) -> float | None:
    """The mean in per cent, or None when there is nothing to average."""
    values = list(values)
    return 100 * sum(values) / len(values) if values else None


def standard_error(values: Sequence[float], images: Iterable[Hashable]) -> float | None:
    """Of the values' mean, in points. Questions about one image rise and fall together, so they are one cluster."""
    clusters: dict[Hashable, float] = defaultdict(float)
    mean = sum(values) / max(len(values), 1)
    for value, image in zip(values, images, strict=True):
        clusters[image] += value - mean
    if (count := len(clusters)) < 2:
        return None
    return 100 * (count / (count - 1) * sum(total**2 for total in clusters.values())) ** 0.5 / len(values)


def mean_and_error(name: str, values: Sequence[float], images: Iterable[Hashable]) -> dict[str, float | None]:
    return {name: per_cent(values), f"{name}{ERROR}": standard_error(values, images)}
