"""What the metrics of all data sets' answers share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vqa_core.question import Question
from vqa_core.record import Record

Answered = list[tuple[Question, str]]
ERROR = "_error"
"""Ends the name of a score's standard error."""


def per_cent(values: Iterable[float]) -> float | None:
    """The mean in per cent, or None when there is nothing to average."""
    values = list(values)
    return 100 * sum(values) / len(values) if values else None


def standard_error(values: Sequence[float], images: Sequence[str]) -> float | None:
    """Of the values' mean, in points. Questions about one image rise and fall together, so they are one cluster."""
    clusters: dict[str, float] = defaultdict(float)
    mean = sum(values) / max(len(values), 1)
    for value, image in zip(values, images, strict=True):
        clusters[image] += value - mean
    if (count := len(clusters)) < 2:
        return None
    return 100 * (count / (count - 1) * sum(total**2 for total in clusters.values())) ** 0.5 / len(values)


def mean_and_error(name: str, values: Iterable[tuple[float, str]]) -> dict[str, float | None]:
    """`values` come with their images' ids."""
    numbers, images = list(zip(*values, strict=True)) or ((), ())
    return {name: per_cent(numbers), f"{name}{ERROR}": standard_error(numbers, images)}


def grouped(answered: Answered, by: Callable[[Question], Any]) -> dict[Any, Answered]:
    """Questions whose key is None are left out."""
    groups = defaultdict(list)
    for pair in answered:
        if (key := by(pair[0])) is not None:
            groups[key].append(pair)
    return dict(sorted(groups.items()))


class AnswerMetrics(Metric):
    """Each of `questions` counts once, however often it is given to `update`."""

    full_state_update = False
    rows: list[Tensor]
    text: list[Tensor]

    def __init__(self, questions: Sequence[Question], **options: Any) -> None:
        super().__init__(**options)
        self.questions = questions
        self._index = {question.id: index for index, question in enumerate(questions)}
        # States must be tensors to be gathered across processes, so answers travel as bytes.
        self.add_state("rows", default=[], dist_reduce_fx="cat")
        self.add_state("text", default=[], dist_reduce_fx="cat")

    def update(self, records: Sequence[Record]) -> None:
        answers = [(record.answer or "").encode() for record in records]
        rows = [(self._index[record.question_id], len(text)) for record, text in zip(records, answers, strict=True)]
        self.rows.append(torch.tensor(rows, device=self.device))
        self.text.append(torch.tensor(list(b"".join(answers)), dtype=torch.uint8, device=self.device))

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        """The metrics of these records alone."""
        self.reset()
        self.update(records)
        return self.compute()

    def answered(self) -> Answered:
        text, start, answers = dim_zero_cat(self.text).cpu().numpy().tobytes(), 0, {}
        for index, length in dim_zero_cat(self.rows).tolist():
            answers[index] = text[start : start + length].decode()
            start += length
        return [(self.questions[index], answer) for index, answer in answers.items()]

    @staticmethod
    def credit(question: Question, answer: str) -> float:
        """What one answer earns, from 0 to 1."""
        return answer == question.answer

    def accuracy(self, answered: Answered) -> float | None:
        return per_cent(self.credit(*pair) for pair in answered)

    def overall(self, scored: Answered) -> dict[str, Any]:
        """`questions` counts those that are scored; in a split without answers, all."""
        return self.accuracy_as("accuracy", scored) | {"questions": len(scored) or len(self.answered())}

    def accuracy_as(self, name: str, answered: Answered) -> dict[str, Any]:
        return mean_and_error(name, ((self.credit(*pair), pair[0].image_id) for pair in answered))

    def break_down(self, answered: Answered, by: Callable[[Question], Any]) -> dict[str, Any] | None:
        """Each group's accuracy and size."""
        return {str(key): [self.accuracy(group), len(group)] for key, group in grouped(answered, by).items()} or None
