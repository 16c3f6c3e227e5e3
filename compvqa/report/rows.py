"""A Record as the page's scripts read it."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from compvqa.report.sources import DECIDERS, remarks_on, shares_of, weighed_answers
from compvqa.report.votes import reason_for_winner, tally
from vqa_core.language.grammar import DETERMINERS
from vqa_core.language.step_wording import SURE, Wording, in_english
from vqa_core.program import Program, format_program
from vqa_core.record import DecidedBy, Mark, Record, TraceStep

WEAK = "weak match"
WEAKEST = "weakest step"
DEAD_END = "dead end"
_NONE_FOUND = re.compile(r"0 found|no .+ was found")

type Row = dict[str, object]
"""A question on the page. `traces.js` reads its fields."""


class DrawnMark(NamedTuple):
    """A labelled box, with its edges as shares of the photo's size."""

    label: str
    left: float
    top: float
    right: float
    bottom: float
    weight: float


class Card(NamedTuple):
    """A step in its notation and in English, with its boxes, and a `flag` where it may have caused an error."""

    action: str
    result: str
    marks: list[DrawnMark]
    worded_action: str
    worded_result: str
    flag: str


@lru_cache(maxsize=1 << 16)
def drawn(mark: Mark) -> DrawnMark:
    """Returns a mark with its numbers rounded, which keeps the page small."""
    left, top, right, bottom = (round(edge, 3) for edge in mark.box)
    return DrawnMark(mark.label, left, top, right, bottom, round(mark.weight, 2))


def _cards(trace: Sequence[TraceStep], program: Program | None = None) -> list[Card]:
    wordings = in_english(trace, program)
    flags = _flags(trace, wordings)
    return [
        Card(step.action, step.result, list(map(drawn, step.marks)), wording.action, wording.result, flag)
        for step, wording, flag in zip(trace, wordings, flags, strict=True)
    ]


def _flags(trace: Sequence[TraceStep], wordings: Sequence[Wording]) -> list[str]:
    """Flags the step at which a branch came to nothing, and those with only weak boxes.

    A weight passes on to the next steps, so the weakest step is the one that kept the least of what it was given.
    """
    flags = [DEAD_END if _NONE_FOUND.fullmatch(step.result) else "" for step in trace]
    share_kept = {}
    given = 1.0
    for place, (step, wording) in enumerate(zip(trace, wordings, strict=True)):
        if not wording.yields_objects or step.action in DETERMINERS:
            continue
        if step.action.startswith("select"):
            given = 1.0
        weight = max((max(mark.weight, 0.001) for mark in step.marks), default=0.0)
        if given and not weight:
            flags[place] = DEAD_END
        elif 0 < weight < SURE:
            flags[place] = WEAK
            share_kept[place] = weight / (given or 1.0)
        given = weight
    if share_kept:
        weakest = min(share_kept, key=lambda place: share_kept[place])
        flags[weakest] = WEAKEST
    return flags


def _candidates(record: Record, aggregator: str | None) -> Row:
    """Returns a row's fields for generated programs: each distinct one once, which queries got it, and the vote."""
    distinct = {candidate.code: candidate for candidate in record.candidates}
    places = {code: place for place, code in enumerate(distinct)}
    chosen = None if record.chosen is None else record.candidates[record.chosen]
    queries: dict[str, list[tuple[int, int, bool]]] = {}
    written = Counter((candidate.query, candidate.code) for candidate in record.candidates)
    for (query, code), times in written.items():
        is_chosen = chosen is not None and (query, code) == (chosen.query, chosen.code)
        queries.setdefault(query, []).append((places[code], times, is_chosen))
    return {
        "programs": [(each.code, each.answer, each.error, _cards(each.trace)) for each in distinct.values()],
        "queries": list(queries.items()),
        "votes": tally(record),
        "reason": reason_for_winner(record, aggregator),
        "rephrasings": [f"{wording}. The question itself took its place." for wording in in_english(record.set_aside)],
    }


def _verdict(record: Record) -> str | None:
    if record.credit is None:
        return None
    return "right" if record.credit >= 0.5 else "wrong"


def row_of(record: Record, aggregator: str | None = None, /, **more: str | None) -> Row:
    """Returns a Record as a row, without its empty fields. `more` are those that only the task or the page knows."""
    program = format_program(record.program).replace("->", "→") if record.program else None
    is_set_aside = record.decided_by == DecidedBy.VISION or bool(record.set_aside)
    partial_credit = [f"credit {round(record.credit, 2)}"] if record.credit and record.credit < 1 else []
    row = {
        "id": record.question_id,
        "image": record.image_id,
        "question": record.question,
        "answer": record.answer or "no answer",
        "expected": record.expected,
        "verdict": _verdict(record),
        "status": record.status.replace("_", " "),
        "decider": DECIDERS[record.decided_by] if record.decided_by else None,
        "remarks": remarks_on(record) + partial_credit,
        "unused_program" if is_set_aside else "program": program,
        "trace": _cards(record.trace, record.program) if record.chosen is None else None,
        "set_aside": None if record.candidates else _cards(record.set_aside, record.program),
        "shares": shares_of(record),
        "weighed": weighed_answers(record),
        **(_candidates(record, aggregator) if record.candidates else {}),
        **more,
    }
    return {key: value for key, value in row.items() if value}
