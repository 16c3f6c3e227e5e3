"""Accuracy against the share of the questions that is answered, when the least sure answers are withheld."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from vqa_core.record import Record

LEAST_SHARE = 5
"""In per cent. The accuracy of fewer answers than this is mostly noise."""
LISTED_SHARES = (25, 50, 75, 100)


class Cut(NamedTuple):
    """The answers with at least this `confidence` are `share` per cent of the questions, and have this `accuracy`."""

    confidence: float
    share: float
    accuracy: float


class Coverage(NamedTuple):
    """`points` are an SVG line's, from 0 to 100 on both axes. `listed` are a few cuts, for a table."""

    points: str
    listed: list[Cut]


def answered_with_confidence(records: Sequence[Record]) -> list[Record]:
    return [r for r in records if r.credit is not None and r.confidence is not None and r.answer is not None]


def cuts_of(records: Sequence[Record]) -> list[Cut]:
    """Returns a cut at each confidence, from the surest down. An abstention is a question that no cut answers."""
    questions = sum(record.credit is not None for record in records)
    surest_first = sorted(answered_with_confidence(records), key=lambda record: -(record.confidence or 0))
    cuts = []
    answered = 0
    earned = 0.0
    for confidence, equally_sure in groupby(surest_first, key=lambda record: record.confidence or 0):
        credits = [record.credit or 0 for record in equally_sure]
        answered += len(credits)
        earned += sum(credits)
        cuts.append(Cut(confidence, 100 * answered / questions, 100 * earned / answered))
    return cuts


def coverage_of(records: Sequence[Record]) -> Coverage | None:
    """Returns None where the answers have no confidences that tell them apart."""
    cuts = [cut for cut in cuts_of(records) if cut.share >= LEAST_SHARE]
    if len(cuts) < 2:
        return None
    by_half_point = {round(2 * cut.share): cut for cut in cuts}
    points = " ".join(f"{cut.share:.1f},{100 - cut.accuracy:.1f}" for cut in by_half_point.values())
    listed = (next((cut for cut in cuts if cut.share >= share), cuts[-1]) for share in LISTED_SHARES)
    return Coverage(points, list(dict.fromkeys(listed)))
