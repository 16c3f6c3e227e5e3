"""A Record as the page's scripts read it."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from compvqa.report.sources import DECIDERS, remarks_on, shares_of, weighed_answers
from compvqa.report.votes import reason, tally
from vqa_core.language.grammar import DETERMINERS
from vqa_core.language.step_wording import SURE, Wording, in_english
from vqa_core.program import Program, format_program
from vqa_core.record import DecidedBy, Mark, Record, TraceStep

WEAK = "weak match"
WEAKEST = "weakest step"
DEAD_END = "dead end"
_NONE_FOUND = re.compile(r"0 found|no .+ was found")

DrawnMark = tuple[str, float, float, float, float, float]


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
    x1, y1, x2, y2 = mark.box
    return mark.label, round(x1, 3), round(y1, 3), round(x2, 3), round(y2, 3), round(mark.weight, 2)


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
    kept = {}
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
            kept[place] = weight / (given or 1.0)
        given = weight
    if kept:
        flags[min(kept, key=kept.__getitem__)] = WEAKEST
    return flags


def _candidates(record: Record, aggregator: str | None) -> dict[str, Any]:
    """Returns each distinct program once, and for each query, which of them it got and how often."""
    distinct = {candidate.code: candidate for candidate in record.candidates}
    places = {code: place for place, code in enumerate(distinct)}
    chosen = None if record.chosen is None else record.candidates[record.chosen]
    queries: dict[str, list[tuple[int, int, bool]]] = {}
    for (query, code), times in Counter((c.query, c.code) for c in record.candidates).items():
        is_chosen = chosen is not None and (query, code) == (chosen.query, chosen.code)
        queries.setdefault(query, []).append((places[code], times, is_chosen))
    return {
        "programs": [[c.code, c.answer, c.error, _cards(c.trace)] for c in distinct.values()],
        "queries": list(queries.items()),
        "votes": tally(record),
        "reason": reason(record, aggregator),
        "rephrasings": [f"{wording}. The question itself took its place." for wording in in_english(record.set_aside)],
    }


def row_of(record: Record, aggregator: str | None = None, /, **more: str | None) -> dict[str, Any]:
    """`more` are fields that only the task or the page knows."""
    program = record.program and format_program(record.program).replace("->", "→")
    is_set_aside = record.decided_by == DecidedBy.VISION or bool(record.set_aside)
    partial_credit = [f"credit {round(record.credit, 2)}"] if record.credit and record.credit < 1 else []
    row = {
        "id": record.question_id,
        "image": record.image_id,
        "question": record.question,
        "answer": record.answer or "no answer",
        "expected": record.expected,
        "verdict": None if record.credit is None else "right" if record.credit >= 0.5 else "wrong",
        "status": record.status.replace("_", " "),
        "decider": record.decided_by and DECIDERS[record.decided_by],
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
