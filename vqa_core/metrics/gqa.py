"""GQA's official metrics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

from vqa_core.metrics.answers import Answered, AnswerMetrics, GroupOf, grouped
from vqa_core.metrics.means import NamedScores, mean_and_error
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
    """Returns the length of a question's gold program as GQA's scorer counts it, or None if it has none."""
    if question.program is None:
        return None
    return len([step for step in question.program if _is_counted(step)])


_BREAK_DOWNS: dict[str, GroupOf] = {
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

    def score(self, records: Sequence[Record]) -> NamedScores:
        labelled = self.labelled(records)
        scored = [each for each in labelled if each.question.is_balanced]
        typed = [each for each in scored if each.question.structural_type]
        return {
            **self.overall(scored, len(records)),
            **self.accuracy_as("binary", [each for each in typed if each.question.structural_type != "query"]),
            **self.accuracy_as("open", [each for each in typed if each.question.structural_type == "query"]),
            **_validity_and_plausibility(scored, self.choices or {}),
            **_consistency(scored, labelled),
            "distribution": _distribution(scored),
            **{name: self.break_down(scored, by) for name, by in _BREAK_DOWNS.items()},
            **_mean_grounding(records),
        }


class OODMetrics(GQAMetrics):
    """GQA-OOD's scores, of questions whose category is `head` or `tail`.

    `head_accuracy` is on the questions with a common answer, and `tail_accuracy` on those with a rare one.
    `head_tail_gap` is (head - tail) / tail, in per cent. It is None without both parts, or when the tail scores 0.
    """

    def score(self, records: Sequence[Record]) -> NamedScores:
        scored = [each for each in self.labelled(records) if each.question.is_balanced]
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


def _mean_grounding(records: Sequence[Record]) -> NamedScores:
    grounded = [record for record in records if record.grounding is not None]
    values = [record.grounding or 0 for record in grounded]
    return mean_and_error("grounding", values, [record.image_id for record in grounded])


def _validity_and_plausibility(scored: Sequence[Answered], choices: Mapping[str, Choices]) -> NamedScores:
    """Returns the share of answers that are in their question's scope, and the share that make sense."""
    valid = []
    plausible = []
    images = []
    for question, answer in scored:
        if question.id not in choices:
            continue
        listed = _COMMON if "Common" in (question.detailed_type or "") else choices[question.id]
        valid.append(answer in listed.valid)
        plausible.append(answer in listed.plausible)
        images.append(question.image_id)
    return mean_and_error("validity", valid, images) | mean_and_error("plausibility", plausible, images)


def _consistency(scored: Sequence[Answered], answered: Sequence[Answered]) -> NamedScores:
    """Returns the accuracy on what each right answer entails, and the share of those questions that were answered."""
    is_right = {question.id: answer == question.answer for question, answer in answered}
    shares = []
    images = []
    total_entailed = 0
    total_answered = 0
    for question, answer in scored:
        if answer != question.answer:
            continue
        entailed = [key for key in question.entailed if key != question.id]
        marks = [is_right[key] for key in entailed if key in is_right]
        total_entailed += len(entailed)
        total_answered += len(marks)
        if marks:
            shares.append(marks.count(True) / len(marks))
            images.append(question.image_id)
    coverage = 100 * total_answered / total_entailed if total_entailed else None
    return mean_and_error("consistency", shares, images) | {"consistency_coverage": coverage}


def _distribution(scored: Sequence[Answered]) -> float | None:
    """Returns the chi-square between predicted and gold answer counts, averaged over groups by their size."""
    groups = grouped(scored, lambda question: question.group).values()
    total = 0.0
    for group in groups:
        gold = Counter(question.answer for question, _ in group)
        predicted: Counter[str | None] = Counter(answer for _, answer in group)
        total += len(group) * sum((predicted[answer] - count) ** 2 / count for answer, count in gold.items())
    return total / sum(map(len, groups)) / 100 if groups else None
