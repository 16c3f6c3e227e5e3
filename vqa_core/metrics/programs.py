"""How much of the true programs a parser recovers."""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from vqa_core.metrics.answers import mean_and_error
from vqa_core.program import Step
from vqa_core.question import Question
from vqa_core.record import Record

_NAMES = ("operation_accuracy", "argument_accuracy", "function_accuracy", "program_accuracy")


class ProgramMetrics(Metric):
    """Step i is compared with true step i, over the number of true steps. A program is right as a whole."""

    full_state_update = False
    right: Tensor
    total: Tensor

    def __init__(self, questions: Sequence[Question], **options: Any) -> None:
        super().__init__(**options)
        self.truths = {question.id: (question.program, question.image_id) for question in questions}
        self.add_state("right", default=torch.zeros(len(_NAMES), dtype=torch.long), dist_reduce_fx="sum")
        self.add_state("total", default=torch.zeros(len(_NAMES), dtype=torch.long), dist_reduce_fx="sum")

    def _marks(self, records: Sequence[Record]) -> dict[str, list[tuple[float, str]]]:
        """For each metric, whether each step or program is right, and its image."""
        marks: dict[str, list[tuple[float, str]]] = {name: [] for name in _NAMES}
        for record in records:
            true, image_id = self.truths[record.question_id]
            for ours, step in zip(chain(record.program or (), repeat(Step(""))), true or (), strict=False):
                same_argument = ours.argument == step.argument and ours.operation != ""
                for name, is_right in zip(
                    _NAMES, (ours.operation == step.operation, same_argument, ours == step), strict=False
                ):
                    marks[name].append((is_right, image_id))
            marks["program_accuracy"] += [(record.program == true, image_id)] * bool(true)
        return marks

    def update(self, records: Sequence[Record]) -> None:
        marks = self._marks(records).values()
        self.right += self.right.new_tensor([sum(is_right for is_right, _ in each) for each in marks])
        self.total += self.total.new_tensor([len(each) for each in marks])

    def score(self, records: Sequence[Record]) -> dict[str, float | None]:
        """The metrics of these records alone, with their standard errors."""
        return {key: value for item in self._marks(records).items() for key, value in mean_and_error(*item).items()}

    def compute(self) -> dict[str, float | None]:
        counts = zip(_NAMES, self.right.tolist(), self.total.tolist(), strict=True)
        return {name: 100 * right / total if total else None for name, right, total in counts}
