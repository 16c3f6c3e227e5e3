"""The report's bar charts: accuracy by kind of question, and what went wrong."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from vqa_core.metrics.gqa import reasoning_steps
from vqa_core.metrics.means import standard_error
from vqa_core.question import Question
from vqa_core.record import Record, Status

_CAUSES = {"found no": "object not found", "wrong arguments": "wrong arguments", "the answer is": "no usable answer"}
_CAUSES |= {"not available": "unknown function", "API calls": "too many calls", "worker": "crashed"}


class Bar(NamedTuple):
    name: str
    share: float
    error: float | None
    count: int  # type: ignore[assignment]


def _length(question: Question) -> tuple[int, str]:
    band = min((len(question.text.split()) - 1) // 4, 4)
    return band, "17 or more" if band == 4 else f"{4 * band + 1} to {4 * band + 4}"


_GROUPS: dict[str, Callable[[Question], Any]] = {
    "category": lambda question: question.category,
    "question type": lambda question: question.structural_type,
    "subject": lambda question: question.semantic_type,
    "length in words": _length,
    "reasoning steps": reasoning_steps,
}


def _cause(error: str) -> str:
    named = re.match(r"\w+Error", error)
    return named[0] if named else next((cause for cue, cause in _CAUSES.items() if cue in error), "SyntaxError")


def charts_of(questions: Mapping[str, Question], records: Sequence[Record]) -> dict[str, list[Bar]]:
    charts, scored = {}, [(questions[r.question_id], r.credit) for r in records if r.credit is not None]
    for title, key_of in _GROUPS.items():
        groups = defaultdict(list)
        for question, credit in scored:
            groups[key_of(question)].append((credit, question.image_id))
        groups.pop(None, None)
        bars = []
        for key in sorted(groups):
            credits, images = zip(*groups[key], strict=True)
            name = key[1] if isinstance(key, tuple) else str(key)
            bars.append(Bar(name, 100 * sum(credits) / len(credits), standard_error(credits, images), len(credits)))
        charts[f"Accuracy by {title}"] = bars
    wrong = [r for r in records if (r.status != Status.OK if r.credit is None else r.credit < 0.5)]
    failures = Counter("ran, but wrong" if r.status == Status.OK else r.status.replace("_", " ") for r in wrong)
    errors = [c.error for record in records for c in record.candidates]
    causes = Counter(_cause(error) for error in errors if error)
    for title, tally, total in (("Failures", failures, len(records)), ("Failed programs", causes, len(errors))):
        charts[f"{title}, in per cent"] = [Bar(name, 100 * n / total, None, n) for name, n in tally.most_common(8)]
    return {title: bars for title, bars in charts.items() if bars}
