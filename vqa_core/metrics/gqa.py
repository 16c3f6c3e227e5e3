"""GQA's official metrics."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vqa_core.question import Choices, Question
from vqa_core.record import Record

_COMMON = Choices(valid=("color", "material", "shape"), plausible=("color", "material", "shape"))
_UNCOUNTED_STEPS = ("exist", "query: name", "choose name")
Answered = list[tuple[Question, str]]


def per_cent(values: Iterable[float]) -> float | None:
    """The mean in per cent, or None when there is nothing to average."""
    values = list(values)
    return 100 * sum(values) / len(values) if values else None


def _reasoning_steps(question: Question) -> int | None:
    if question.program is None:
        return None
    return sum(not any(text in str(step) for text in _UNCOUNTED_STEPS) for step in question.program)


_BREAK_DOWNS: dict[str, Callable[[Question], Any]] = {
    "by_structural_type": lambda question: question.structural_type,
    "by_semantic_type": lambda question: question.semantic_type,
    "by_steps": _reasoning_steps,
    "by_words": lambda question: len(question.text.split()),
}


class GQAMetrics(Metric):
    """Scores the balanced ones among `questions`. Each counts once, however often it is given to `update`.

    A metric covers the questions that have the fields it needs, and is None when none has them.
    A break-down maps each group to its accuracy and its size.
    """

    full_state_update = False
    rows: list[Tensor]
    text: list[Tensor]

    def __init__(self, questions: Sequence[Question], choices: Mapping[str, Choices] | None = None) -> None:
        super().__init__()
        self.questions, self.choices = questions, choices or {}
        self._index = {question.id: index for index, question in enumerate(questions)}
        # States must be tensors to be gathered across processes, so answers travel as bytes.
        self.add_state("rows", default=[], dist_reduce_fx="cat")
        self.add_state("text", default=[], dist_reduce_fx="cat")

    def update(self, records: Sequence[Record]) -> None:
        answers = [(record.answer or "").encode() for record in records]
        rows = [(self._index[record.question_id], len(text)) for record, text in zip(records, answers, strict=True)]
        self.rows.append(torch.tensor(rows, device=self.device))
        self.text.append(torch.tensor(list(b"".join(answers)), dtype=torch.uint8, device=self.device))

    def _answered(self) -> Answered:
        text, start, answers = dim_zero_cat(self.text).cpu().numpy().tobytes(), 0, {}
        for index, length in dim_zero_cat(self.rows).tolist():
            answers[index] = text[start : start + length].decode()
            start += length
        return [(self.questions[index], answer) for index, answer in answers.items()]

    def compute(self) -> dict[str, Any]:
        answered = [pair for pair in self._answered() if pair[0].answer is not None]
        scored = [pair for pair in answered if pair[0].is_balanced]
        typed = [pair for pair in scored if pair[0].structural_type]
        with_choices = [
            (_COMMON if "Common" in (question.detailed_type or "") else self.choices[question.id], answer)
            for question, answer in scored
            if question.id in self.choices
        ]
        return {
            "accuracy": _accuracy(scored),
            "questions": len(scored) if answered else len(self._answered()),
            "binary": _accuracy([pair for pair in typed if pair[0].structural_type != "query"]),
            "open": _accuracy([pair for pair in typed if pair[0].structural_type == "query"]),
            "validity": per_cent(answer in choices.valid for choices, answer in with_choices),
            "plausibility": per_cent(answer in choices.plausible for choices, answer in with_choices),
            **_consistency(scored, answered),
            "distribution": _distribution(scored),
            **{
                name: {str(key): [_accuracy(group), len(group)] for key, group in _grouped(scored, by).items()} or None
                for name, by in _BREAK_DOWNS.items()
            },
        }


def _accuracy(answered: Answered) -> float | None:
    return per_cent(answer == question.answer for question, answer in answered)


def _grouped(answered: Answered, by: Callable[[Question], Any]) -> dict[Any, Answered]:
    groups = defaultdict(list)
    for pair in answered:
        if (key := by(pair[0])) is not None:
            groups[key].append(pair)
    return dict(sorted(groups.items()))


def _consistency(scored: Answered, answered: Answered) -> dict[str, float | None]:
    """Accuracy on what each right answer entails, and the share of those questions that were answered."""
    is_right = {question.id: answer == question.answer for question, answer in answered}
    entailed = [[key for key in q.entailed if key != q.id] for q, _ in scored if is_right[q.id]]
    known = [[is_right[key] for key in keys if key in is_right] for keys in entailed]
    return {
        "consistency": per_cent(sum(results) / len(results) for results in known if results),
        "consistency_coverage": per_cent(key in is_right for keys in entailed for key in keys),
    }


def _distribution(scored: Answered) -> float | None:
    """Chi-square between predicted and true answer counts, averaged over groups by their size."""
    groups = _grouped(scored, lambda question: question.group).values()
    total = 0.0
    for group in groups:
        true = Counter(question.answer for question, _ in group)
        predicted: Counter[str | None] = Counter(answer for _, answer in group)
        total += len(group) * sum((predicted[answer] - count) ** 2 / count for answer, count in true.items())
    return total / sum(map(len, groups)) / 100 if groups else None
