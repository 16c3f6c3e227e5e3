"""95% intervals for a score, and for the difference of two, that hold when there are few photos.

Questions about one photo rise and fall together, so the photos are the sample. `docs/comparing.md` has the method.
"""

from collections.abc import Hashable, Iterable, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Interval = tuple[float, float]
Array = NDArray[np.float64]
MANY_PHOTOS = 15


class _Share(NamedTuple):
    """A mean from 0 to 1 with its interval. `shifts` has, for each photo, how far it moves the mean."""

    mean: float
    low: float
    high: float
    shifts: Array
    size: float
    """How many independent questions would say as much."""


def score_interval(values: Sequence[float], images: Iterable[Hashable]) -> Interval | None:
    """Returns the interval of the values' mean, in per cent. There is none for one photo, or values outside 0 to 1."""
    photos = _numbered(images)
    credits = np.asarray(values, np.float64)
    if not photos.any() or credits.min() < 0 or credits.max() > 1:
        return None
    share = _share(credits, photos)
    return 100 * share.low, 100 * share.high


def difference_interval(changes: Sequence[float], images: Iterable[Hashable]) -> Interval | None:
    """Returns the interval of the mean change in credit, in points. There is none for one photo.

    The credit gained and the credit lost each get an interval, and the two are joined by their correlation, as in
    Newcombe's method. So it has a width even where no answer changed.
    """
    photos = _numbered(images)
    signed = np.asarray(changes, np.float64)
    if not photos.any():
        return None
    # Where hardly any answer broke, or was fixed, all changes together tell how such changes cluster.
    has_many_changes = len(np.unique(photos[signed != 0])) >= MANY_PHOTOS
    related_size = _share(abs(signed), photos).size if has_many_changes else None
    gained = _share(signed.clip(min=0), photos, related_size)
    lost = _share((-signed).clip(min=0), photos, related_size)
    spread = float(np.linalg.norm(gained.shifts) * np.linalg.norm(lost.shifts))
    correlation = float(gained.shifts @ lost.shifts) / spread if spread > 1e-12 else 0.0

    def joined(first: float, second: float) -> float:
        return sqrt(max(first**2 + second**2 - 2 * correlation * first * second, 0))

    difference = gained.mean - lost.mean
    below = joined(gained.mean - gained.low, lost.high - lost.mean)
    above = joined(gained.high - gained.mean, lost.mean - lost.low)
    return 100 * (difference - below), 100 * (difference + above)


def _numbered(images: Iterable[Hashable]) -> NDArray[np.int64]:
    """Numbers the photos from 0."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(image, len(numbers)) for image in images], np.int64)


def _share(values: Array, photos: NDArray[np.int64], related_size: float | None = None) -> _Share:
    """Returns the mean with Wilson's interval at the effective sample size, with Student's t for the photos."""
    sizes = np.bincount(photos).astype(np.float64)
    totals = np.bincount(photos, values).astype(np.float64)
    mean = float(values.mean())
    shifts = (totals - mean * sizes) / (len(values) - sizes)
    size = _effective_size(sizes, totals, shifts, related_size)
    step = float(stdtrit(len(sizes) - 1, 0.975)) ** 2 / size
    middle = (mean + step / 2) / (1 + step)
    reach = sqrt(step * mean * (1 - mean) + step**2 / 4) / (1 + step)
    return _Share(mean, max(middle - reach, 0.0), min(middle + reach, 1.0), shifts, size)


def _effective_size(sizes: Array, totals: Array, shifts: Array, related_size: float | None) -> float:
    """Returns how many independent questions would say as much, by the jackknife over photos.

    Where hardly any photo has the rarer outcome, the jackknife cannot tell how closely a photo's questions go together.
    The size then moves towards the worst case, in which each photo counts once.
    With the `related_size` of a like outcome, it moves towards the geometric mean of the two.
    """
    questions = sizes.sum()
    photos = len(sizes)
    mean = totals.sum() / questions
    variance = (photos - 1) / photos * (shifts**2).sum()
    measured = max(variance / max(mean * (1 - mean), 1e-12), 1 / questions)
    worst = float((sizes**2).sum() / questions**2)
    if related_size:
        worst = sqrt(worst / related_size)
    telling_photos = min((totals > 0).sum(), (totals < sizes).sum())
    doubt = 1 / (1 + telling_photos) ** 2
    return float(1 / ((1 - doubt) * measured + doubt * worst))
