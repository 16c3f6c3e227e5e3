"""The report's bar charts: accuracy by kind of question, and what went wrong."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from compvqa.report.causes import Mistake, failure_of
from compvqa.report.coverage import answered_with_confidence
from compvqa.report.sources import DECIDERS
from vqa_core.executor.evidence import POSITIONS
from vqa_core.metrics.calibration import BINS
from vqa_core.metrics.gqa import reasoning_steps
from vqa_core.metrics.intervals import Interval, score_interval
from vqa_core.question import Question
from vqa_core.record import Record, Status

SHOWN_PROGRAM_FAILURES = 8
_LENGTH = "length in words"
_LENGTH_BANDS = ("1 to 4", "5 to 8", "9 to 12", "13 to 16", "17 or more")
_PROGRAM_FAILURES = {
    "found no": "object not found",
    "wrong arguments": "wrong arguments",
    "the answer is": "no usable answer",
    "not available": "unknown function",
    "API calls": "too many calls",
    "worker": "crashed",
}
"""Words in the sandbox's error messages, and the name that the chart gives to each such failure."""


class Bar(NamedTuple):
    """One bar of a chart, which is `share` per cent long.

    `group` names its questions in the page's address, and `ids` has a question once for each time that it counts.
    `expected` is the share that the method's confidence promised.
    """

    name: str
    share: float
    interval: Interval | None
    group: str
    ids: list[str]
    expected: float | None = None


def _length_band(question: Question) -> str:
    band = (len(question.text.split()) - 1) // 4
    return _LENGTH_BANDS[min(band, len(_LENGTH_BANDS) - 1)]


def _position(question: Question) -> str | None:
    """Returns which position in the photo the gold program's last step asks for, if any."""
    if not question.program:
        return None
    last = question.program[-1]
    sides = POSITIONS.get(last.argument if last.family == "query" else last.qualifier)
    return " or ".join(sides) if sides else None


_GROUPS: dict[str, Callable[[Question], str | int | None]] = {
    "category": lambda question: question.category,
    "split": lambda question: question.split,
    "question type": lambda question: question.structural_type,
    "subject": lambda question: question.semantic_type,
    "position": _position,
    _LENGTH: _length_band,
    "reasoning steps": reasoning_steps,
}
"""The ways to sort questions. Each gives a question's kind, or None if it does not apply."""


def _program_failure(error: str) -> str:
    """Returns a short name for the error with which a generated program failed."""
    exception = re.match(r"\w+Error", error)
    if exception:
        return exception[0]
    return next((name for words, name in _PROGRAM_FAILURES.items() if words in error), "SyntaxError")


def by_kind(questions: Iterable[Question]) -> dict[str, dict[str, list[str]]]:
    """Returns the ids of each kind of question, under the title of each way to sort them that applies."""
    ids: dict[str, dict[str | int, list[str]]] = {title: defaultdict(list) for title in _GROUPS}
    for question in questions:
        for title, kind_of in _GROUPS.items():
            kind = kind_of(question)
            if kind is not None:
                ids[title][kind].append(question.id)

    tables = {}
    for title, groups in ids.items():
        kinds = [band for band in _LENGTH_BANDS if band in groups] if title == _LENGTH else sorted(groups)
        is_one_split = title == "split" and len(kinds) == 1
        if kinds and not is_one_split:
            tables[title] = {str(kind): groups[kind] for kind in kinds}
    return tables


def _shares(title: str, items: Iterable[tuple[str, str, float]], total: int) -> list[Bar]:
    """Returns bars as shares of `total`, the longest first. An item is a bar's name, a question's id and an amount."""
    amounts: dict[str, float] = defaultdict(float)
    ids = defaultdict(list)
    for name, key, amount in items:
        amounts[name] += amount
        ids[name].append(key)
    bars = [Bar(name, 100 * amount / total, None, f"{title}: {name}", ids[name]) for name, amount in amounts.items()]
    return sorted(bars, key=lambda bar: -bar.share)


def _accuracy(title: str, name: str, records: Sequence[Record]) -> Bar:
    """Returns a bar of these Records' accuracy, with its interval."""
    credits = [record.credit or 0 for record in records]
    interval = score_interval(credits, [record.image_id for record in records])
    return Bar(name, 100 * fmean(credits), interval, f"{title}: {name}", [record.question_id for record in records])


def reliability_of(records: Sequence[Record]) -> list[Bar]:
    """Returns the accuracy in each band of confidence, from the surest down, beside the band's mean confidence."""
    bands = defaultdict(list)
    for record in answered_with_confidence(records):
        band = min(int(BINS * (record.confidence or 0)), BINS - 1)
        bands[band].append(record)
    bars = []
    for band in sorted(bands, reverse=True):
        bar = _accuracy("confidence", f"{band / BINS:.1f} to {(band + 1) / BINS:.1f}", bands[band])
        bars.append(bar._replace(expected=100 * fmean(record.confidence or 0 for record in bands[band])))
    return bars


def charts_of(
    questions: Mapping[str, Question], records: Sequence[Record], mistakes: Sequence[Mistake]
) -> dict[str, list[Bar]]:
    """Returns the bars of each chart that applies, by its caption. The losses and the accuracy add up to 100."""
    charts: dict[str, list[Bar]] = defaultdict(list)
    scored = {record.question_id: record for record in records if record.credit is not None}
    if scored:
        lost = [(mistake.cause, mistake.question_id, mistake.lost) for mistake in mistakes]
        charts["Accuracy lost, in points"] = _shares("failure", lost, len(scored))
    else:
        failed = [(failure_of(record), record.question_id, 1) for record in records if record.status != Status.OK]
        charts["Failures, in per cent"] = _shares("failure", failed, len(records))
    for decider, name in DECIDERS.items():
        decided = [record for record in scored.values() if record.decided_by == decider]
        if decided:
            charts["Accuracy by what decided"].append(_accuracy("decided by", name, decided))
    for title, groups in by_kind(questions[key] for key in scored if key in questions).items():
        for name, ids in groups.items():
            charts[f"Accuracy by {title}"].append(_accuracy(title, name, [scored[key] for key in ids]))
    errors = [(candidate.error, record.question_id) for record in records for candidate in record.candidates]
    causes = [(_program_failure(error), key, 1) for error, key in errors if error]
    charts["Failed programs, in per cent"] = _shares("failed program", causes, len(errors))[:SHOWN_PROGRAM_FAILURES]
    return {title: bars for title, bars in charts.items() if bars}
