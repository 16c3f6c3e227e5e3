"""How much of the true programs a parser recovers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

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
        self.programs = {question.id: question.program for question in questions}
        self.add_state("right", default=torch.zeros(len(_NAMES), dtype=torch.long), dist_reduce_fx="sum")
        self.add_state("total", default=torch.zeros(len(_NAMES), dtype=torch.long), dist_reduce_fx="sum")

    def update(self, records: Sequence[Record]) -> None:
        pairs = [(record.program or (), true) for record in records if (true := self.programs[record.question_id])]
        steps = [pair for programs in pairs for pair in zip(*programs, strict=False)]
        right = [
            sum(ours.operation == true.operation for ours, true in steps),
            sum(ours.argument == true.argument for ours, true in steps),
            sum(ours == true for ours, true in steps),
            sum(ours == true for ours, true in pairs),
        ]
        self.right += self.right.new_tensor(right)
        self.total += self.total.new_tensor([sum(len(true) for _, true in pairs)] * 3 + [len(pairs)])

    def compute(self) -> dict[str, float | None]:
        counts = zip(_NAMES, self.right.tolist(), self.total.tolist(), strict=True)
        return {name: 100 * right / total if total else None for name, right, total in counts}
