"""GQA's official metrics."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vqa_core.metrics.answers import Answered, AnswerMetrics, grouped, mean_and_error, per_cent
from vqa_core.question import Choices, Question

_COMMON = Choices(valid=("color", "material", "shape"), plausible=("color", "material", "shape"))
_UNCOUNTED_STEPS = ("exist", "query: name", "choose name")


def reasoning_steps(question: Question) -> int | None:
    if question.program is None:
        return None
    return sum(not any(text in str(step) for text in _UNCOUNTED_STEPS) for step in question.program)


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

    def __init__(
        self, questions: Sequence[Question], choices: Mapping[str, Choices] | None = None, **options: Any
    ) -> None:
        super().__init__(questions, **options)
        self.choices = choices or {}

    def compute(self) -> dict[str, Any]:
        answered = [pair for pair in self.answered() if pair[0].answer is not None]
        scored = [pair for pair in answered if pair[0].is_balanced]
        typed = [pair for pair in scored if pair[0].structural_type]
        sensible = []
        for question, answer in scored:
            if choices := self.choices.get(question.id):
                choices = _COMMON if "Common" in (question.detailed_type or "") else choices
                sensible.append((answer in choices.valid, answer in choices.plausible, question.image_id))
        return {
            **self.overall(scored),
            **self.accuracy_as("binary", [pair for pair in typed if pair[0].structural_type != "query"]),
            **self.accuracy_as("open", [pair for pair in typed if pair[0].structural_type == "query"]),
            **mean_and_error("validity", ((is_valid, image) for is_valid, _, image in sensible)),
            **mean_and_error("plausibility", ((is_plausible, image) for _, is_plausible, image in sensible)),
            **_consistency(scored, answered),
            "distribution": _distribution(scored),
            **{name: self.break_down(scored, by) for name, by in _BREAK_DOWNS.items()},
        }


def _consistency(scored: Answered, answered: Answered) -> dict[str, float | None]:
    """Accuracy on what each right answer entails, and the share of those questions that were answered."""
    is_right = {question.id: answer == question.answer for question, answer in answered}
    entailed = [([key for key in q.entailed if key != q.id], q.image_id) for q, _ in scored if is_right[q.id]]
    known = [([is_right[key] for key in keys if key in is_right], image) for keys, image in entailed]
    return {
        **mean_and_error("consistency", ((sum(marks) / len(marks), image) for marks, image in known if marks)),
        "consistency_coverage": per_cent(key in is_right for keys, _ in entailed for key in keys),
    }


def _distribution(scored: Answered) -> float | None:
    """Chi-square between predicted and true answer counts, averaged over groups by their size."""
    groups = grouped(scored, lambda question: question.group).values()
    total = 0.0
    for group in groups:
        true = Counter(question.answer for question, _ in group)
        predicted: Counter[str | None] = Counter(answer for _, answer in group)
        total += len(group) * sum((predicted[answer] - count) ** 2 / count for answer, count in true.items())
    return total / sum(map(len, groups)) / 100 if groups else None
