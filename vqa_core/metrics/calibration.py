"""How well the answers' confidences tell right from wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vqa_core.metrics.means import NamedScores, mean_and_error
from vqa_core.record import Record, Status

BINS = 10


class Bin(NamedTuple):
    """The answers whose confidences lie in one tenth of the range. `confidence` and `accuracy` are their means."""

    answers: int
    confidence: float
    accuracy: float


def reliability(confidences: Sequence[float], credits: Sequence[float]) -> list[Bin]:
    """Returns the bins that are not empty, from the least sure to the surest."""
    sureness = np.array(confidences)
    earned = np.array(credits)
    places = np.minimum((sureness * BINS).astype(int), BINS - 1)
    members = [places == place for place in np.unique(places)]
    return [Bin(int(each.sum()), float(sureness[each].mean()), float(earned[each].mean())) for each in members]


def score_confidence(records: Sequence[Record]) -> NamedScores:
    """Returns, in per cent, the expected calibration error and the accuracy of the surer half of the answers.

    Where some were withheld, it also returns the share that was answered, and the accuracy on those.
    """
    scored = [record for record in records if record.credit is not None]
    answered = [record for record in scored if record.status != Status.ABSTAINED]
    scores: NamedScores = {}
    if len(answered) < len(scored):
        scores["answered"] = 100 * len(answered) / len(scored)
        scores |= _accuracy("accuracy_when_answered", answered)

    rated = [record for record in answered if record.confidence is not None]
    if 2 * len(rated) > len(answered):
        bins = reliability([record.confidence or 0.0 for record in rated], [record.credit or 0.0 for record in rated])
        gaps = sum(each.answers * abs(each.confidence - each.accuracy) for each in bins)
        scores["calibration_error"] = 100 * gaps / len(rated)
        surest_first = sorted(answered, key=lambda record: (-(record.confidence or 0.0), record.question_id))
        scores |= _accuracy("surer_half_accuracy", surest_first[: (len(answered) + 1) // 2])
    return scores


def _accuracy(name: str, records: Sequence[Record]) -> NamedScores:
    credits = [record.credit or 0.0 for record in records]
    return mean_and_error(name, credits, [record.image_id or "" for record in records])
