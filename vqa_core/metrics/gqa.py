"""GQA's official metrics."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from vqa_core.metrics.answers import Answered, AnswerMetrics, grouped
from vqa_core.metrics.means import mean_and_error
from vqa_core.program import Step
from vqa_core.question import Choices, Question
from vqa_core.record import Record

HEAD = "head"
TAIL = "tail"
_COMMON = Choices(valid=("color", "material", "shape"), plausible=("color", "material", "shape"))
_UNCOUNTED_STEPS = ("exist", "query: name", "choose name")


@lru_cache(maxsize=1 << 16)
def _is_counted(step: Step) -> bool:
    return not any(text in str(step) for text in _UNCOUNTED_STEPS)


def reasoning_steps(question: Question) -> int | None:
    return None if question.program is None else sum(map(_is_counted, question.program))


_BREAK_DOWNS: dict[str, Callable[[Question], Any]] = {
    "by_structural_type": lambda question: question.structural_type,
    "by_semantic_type": lambda question: question.semantic_type,
    "by_steps": reasoning_steps,
    "by_words": lambda question: len(question.text.split()),
}


class GQAMetrics(AnswerMetrics):
    """Scores the balanced ones among `questions`.

    A metric covers the questions that have the fields it needs, and is None when none has them.
    """

    def __init__(self, questions: Mapping[str, Question], choices: Mapping[str, Choices] | None = None) -> None:
        super().__init__(questions)
        self.choices = choices

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        answered = [pair for pair in self.answered(records) if pair[0].answer is not None]
        scored = [pair for pair in answered if pair[0].is_balanced]
        typed = [pair for pair in scored if pair[0].structural_type]
        grounded = [record for record in records if record.grounding is not None]
        return {
            **self.overall(scored, len(records)),
            **self.accuracy_as("binary", [pair for pair in typed if pair[0].structural_type != "query"]),
            **self.accuracy_as("open", [pair for pair in typed if pair[0].structural_type == "query"]),
            **_sense(scored, self.choices or {}),
            **_consistency(scored, answered),
            "distribution": _distribution(scored),
            **{name: self.break_down(scored, by) for name, by in _BREAK_DOWNS.items()},
            **mean_and_error("grounding", [r.grounding or 0 for r in grounded], [r.image_id for r in grounded]),
        }


class OODMetrics(GQAMetrics):
    """GQA-OOD's scores, of questions whose category is `head` or `tail`.

    `head_accuracy` is on the questions with a common answer, and `tail_accuracy` on those with a rare one.
    `head_tail_gap` is (head - tail) / tail, in per cent. It is None without both parts, or when the tail scores 0.
    """

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        scored = [pair for pair in self.answered(records) if pair[0].answer is not None and pair[0].is_balanced]
        parts = grouped(scored, lambda question: question.category)
        scores = super().score(records)
        for part in (HEAD, TAIL):
            scores |= self.accuracy_as(f"{part}_accuracy", parts.get(part, []))
        head = scores["head_accuracy"]
        tail = scores["tail_accuracy"]
        return scores | {
            "head_tail_gap": 100 * (head - tail) / tail if head is not None and tail else None,
            "by_category": self.break_down(scored, lambda question: question.category),
        }


def _sense(scored: Answered, choices: Mapping[str, Choices]) -> dict[str, float | None]:
    valid, plausible, images = [], [], []
    for question, answer in scored:
        if listed := choices.get(question.id):
            listed = _COMMON if "Common" in (question.detailed_type or "") else listed
            valid.append(answer in listed.valid)
            plausible.append(answer in listed.plausible)
            images.append(question.image_id)
    return mean_and_error("validity", valid, images) | mean_and_error("plausibility", plausible, images)


def _consistency(scored: Answered, answered: Answered) -> dict[str, float | None]:
    """Accuracy on what each right answer entails, and the share of those questions that were answered."""
    is_right = {question.id: answer == question.answer for question, answer in answered}
    shares, images, known, entailed = [], [], 0, 0
    for question, answer in scored:
        if answer == question.answer:
            marks = [is_right.get(key) for key in question.entailed if key != question.id]
            entailed += len(marks)
            if count := len(marks) - marks.count(None):
                known += count
                shares.append(marks.count(True) / count)
                images.append(question.image_id)
    coverage = 100 * known / entailed if entailed else None
    return mean_and_error("consistency", shares, images) | {"consistency_coverage": coverage}


def _distribution(scored: Answered) -> float | None:
    """Chi-square between predicted and gold answer counts, averaged over groups by their size."""
    groups = grouped(scored, lambda question: question.group).values()
    total = 0.0
    for group in groups:
        gold = Counter(question.answer for question, _ in group)
        predicted: Counter[str | None] = Counter(answer for _, answer in group)
        total += len(group) * sum((predicted[answer] - count) ** 2 / count for answer, count in gold.items())
    return total / sum(map(len, groups)) / 100 if groups else None
