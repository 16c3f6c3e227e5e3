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
    """Returns the scored Records that have an answer and a confidence."""
    return [record for record in records if None not in (record.credit, record.confidence, record.answer)]


def cuts_of(records: Sequence[Record]) -> list[Cut]:
    """Returns a cut at each confidence, from the surest down. An abstention is a question that no cut answers."""
    questions = len([record for record in records if record.credit is not None])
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
    """Returns the curve of accuracy against coverage, or None if no confidences tell the answers apart."""
    cuts = [cut for cut in cuts_of(records) if cut.share >= LEAST_SHARE]
    if len(cuts) < 2:
        return None
    by_half_point = {round(2 * cut.share): cut for cut in cuts}
    points = " ".join(f"{cut.share:.1f},{100 - cut.accuracy:.1f}" for cut in by_half_point.values())
    listed = [_first_to_reach(share, cuts) for share in LISTED_SHARES]
    return Coverage(points, list(dict.fromkeys(listed)))


def _first_to_reach(share: float, cuts: Sequence[Cut]) -> Cut:
    """Returns the first cut that answers this share of the questions, or the last if none does."""
    return next((cut for cut in cuts if cut.share >= share), cuts[-1])
