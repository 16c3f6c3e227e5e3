"""The report's bar charts: accuracy by kind of question, and what went wrong."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from compvqa.report.causes import Mistake, failure_of
from compvqa.report.coverage import answered_with_confidence
from compvqa.report.sources import DECIDERS
from vqa_core.executor.evidence import POSITIONS
from vqa_core.metrics.calibration import BINS
from vqa_core.metrics.gqa import reasoning_steps
from vqa_core.metrics.intervals import Interval, score_interval
from vqa_core.question import Question
from vqa_core.record import Record, Status

_CAUSES = {"found no": "object not found", "wrong arguments": "wrong arguments", "the answer is": "no usable answer"}
_CAUSES |= {"not available": "unknown function", "API calls": "too many calls", "worker": "crashed"}


class Bar(NamedTuple):
    """`group` names its questions in the page's address. `ids` has a question once for each time that it counts.

    `expected` is the share that the method's confidence promised.
    """

    name: str
    share: float
    interval: Interval | None
    group: str
    ids: list[str]
    expected: float | None = None


def _length(question: Question) -> tuple[int, str]:
    band = min((len(question.text.split()) - 1) // 4, 4)
    return band, "17 or more" if band == 4 else f"{4 * band + 1} to {4 * band + 4}"


def _position(question: Question) -> str | None:
    """Which position in the photo the gold program's last step asks for, if any."""
    if not question.program:
        return None
    last = question.program[-1]
    sides = POSITIONS.get(last.argument if last.family == "query" else last.qualifier)
    return " or ".join(sides) if sides else None


_GROUPS: dict[str, Callable[[Question], Any]] = {
    "category": lambda question: question.category,
    "split": lambda question: question.split,
    "question type": lambda question: question.structural_type,
    "subject": lambda question: question.semantic_type,
    "position": _position,
    "length in words": _length,
    "reasoning steps": reasoning_steps,
}


def _cause(error: str) -> str:
    named = re.match(r"\w+Error", error)
    return named[0] if named else next((cause for cue, cause in _CAUSES.items() if cue in error), "SyntaxError")


def by_kind(questions: Iterable[Question]) -> dict[str, dict[str, list[str]]]:
    """For each way to sort questions that applies to them, the ids of each kind."""
    kinds: dict[str, dict[Any, list[str]]] = {title: defaultdict(list) for title in _GROUPS}
    for question in questions:
        for title, key_of in _GROUPS.items():
            if (key := key_of(question)) is not None:
                kinds[title][key].append(question.id)
    return {
        title: {key[1] if isinstance(key, tuple) else str(key): groups[key] for key in sorted(groups)}
        for title, groups in kinds.items()
        if len(groups) > (1 if title == "split" else 0)
    }


def _shares(title: str, items: Iterable[tuple[str, str, float]], total: int) -> list[Bar]:
    """`items` are a bar's name, a question's id, and how much that adds to the bar."""
    amounts: dict[str, float] = defaultdict(float)
    ids = defaultdict(list)
    for name, key, amount in items:
        amounts[name] += amount
        ids[name].append(key)
    bars = [Bar(name, 100 * amount / total, None, f"{title}: {name}", ids[name]) for name, amount in amounts.items()]
    return sorted(bars, key=lambda bar: -bar.share)


def _accuracy(title: str, name: str, records: Sequence[Record]) -> Bar:
    credits = [record.credit or 0 for record in records]
    interval = score_interval(credits, [record.image_id for record in records])
    return Bar(name, 100 * fmean(credits), interval, f"{title}: {name}", [record.question_id for record in records])


def reliability_of(records: Sequence[Record]) -> list[Bar]:
    """Returns the accuracy in each band of confidence, from the surest down, beside the band's mean confidence."""
    bands = defaultdict(list)
    for record in answered_with_confidence(records):
        bands[min(int(BINS * (record.confidence or 0)), BINS - 1)].append(record)
    bars = []
    for band in sorted(bands, reverse=True):
        bar = _accuracy("confidence", f"{band / BINS:.1f} to {(band + 1) / BINS:.1f}", bands[band])
        bars.append(bar._replace(expected=100 * fmean(record.confidence or 0 for record in bands[band])))
    return bars


def charts_of(
    questions: Mapping[str, Question], records: Sequence[Record], mistakes: Sequence[Mistake]
) -> dict[str, list[Bar]]:
    """The failures are the credit that was lost, so that they and the accuracy add up to 100."""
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
    causes = [(_cause(error), key, 1) for error, key in errors if error]
    charts["Failed programs, in per cent"] = _shares("failed program", causes, len(errors))[:8]
    return {title: bars for title, bars in charts.items() if bars}
