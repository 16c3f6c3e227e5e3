"""From samples to LXMERT's input: runs each program, and finds the regions of the objects that it selects."""

import random
from dataclasses import dataclass
from typing import NamedTuple

import torch
from tokenizers import BertWordPieceTokenizer
from torch import Tensor

from datamodules.samples import SampleWithSelections, Selections
from lightning_modules.lxmert_exec.selections import selected_regions
from models.lxmert.packing import PackedBatch, pack
from vqa_core.errors import InputError
from vqa_core.executor import Executor
from vqa_core.question import Sample
from vqa_core.record import Record, Status
from vqa_core.scene import Regions


class LxmertBatch(NamedTuple):
    """LXMERT's `inputs` for B questions, with the symbolic executor's `records`, which LXMERT's answers complete.

    Training has `targets` [B]. Otherwise `allowed` [B, answers] marks what each program can return, or for the
    questions that have `choices`, those.
    """

    inputs: PackedBatch
    records: tuple[Record, ...]
    choices: tuple[tuple[str, ...], ...]
    targets: Tensor | None = None
    allowed: Tensor | None = None


class _Executed(NamedTuple):
    """What came of a question's program. `options` are all the answers that it can have, when they are few."""

    record: Record
    selections: Selections
    options: tuple[str, ...] = ()


@dataclass
class LxmertCollator:
    """Makes an `LxmertBatch` of samples. Without an `executor` there are no selections, which is plain LXMERT.

    `shuffle_selections` is a control, which puts as many random regions in the place of each selection. `static` pads
    the batch for a compiled model.
    """

    tokenizer: BertWordPieceTokenizer
    max_tokens: int
    answer_ids: dict[str, int]
    executor: Executor | None
    feature_dropout: float = 0.0
    shuffle_selections: bool = False
    static: bool = False

    def __call__(self, samples: list[Sample]) -> LxmertBatch:
        tokens = [self._tokens(sample) for sample in samples]
        executed = [self._execute(sample) for sample in samples]
        selections = [each.selections for each in executed]
        if self.shuffle_selections:
            selections = list(map(_random_selections, samples, selections))
        inputs = pack(tokens, [self._regions(sample) for sample in samples], selections, self.static)
        records = tuple(each.record for each in executed)
        choices = tuple(sample.choices for sample in samples)

        targets = [self.answer_ids[sample.answer] for sample in samples if sample.answer is not None]
        if targets:
            return LxmertBatch(inputs, records, choices, targets=torch.tensor(targets))
        allowed = [self._allowed(sample, each.options) for sample, each in zip(samples, executed, strict=True)]
        return LxmertBatch(inputs, records, choices, allowed=torch.stack(allowed))

    def _tokens(self, sample: Sample) -> list[int]:
        """Returns the ids of a question's word pieces. Refuses a question that is too long."""
        ids = self.tokenizer.encode(sample.text).ids
        if len(ids) > self.max_tokens:
            raise InputError(f"Question {sample.id} has {len(ids)} word pieces; LXMERT reads {self.max_tokens}.")
        return ids

    def _execute(self, sample: Sample) -> _Executed:
        """Runs a question's program, unless the sample already has its selections, as one for training does."""
        if self.executor is None:
            return _Executed(Record(sample.id, None, Status.OK), [])
        if isinstance(sample, SampleWithSelections):
            return _Executed(Record(sample.id, None, Status.OK), sample.selections)
        assert sample.scene is not None and sample.regions is not None
        run = self.executor.run(sample.program, sample.scene)
        record = Record(sample.id, run.answer, run.status, sample.program, run.trace)
        return _Executed(record, selected_regions(run, sample.scene, sample.regions.boxes), run.options)

    def _regions(self, sample: Sample) -> Regions:
        """Returns an image's regions. In training, when samples have answers, some features are dropped from all."""
        assert sample.regions is not None
        if sample.answer is None or not self.feature_dropout:
            return sample.regions
        feature_size = sample.regions.features.shape[1]
        scales = torch.nn.functional.dropout(torch.ones(feature_size), self.feature_dropout)
        return Regions(sample.regions.boxes, sample.regions.features * scales.numpy())

    def _allowed(self, sample: Sample, options: tuple[str, ...]) -> Tensor:
        """Returns a mask [answers] of a question's choices, or else of its program's `options`.

        Where LXMERT knows none of those, every answer is allowed.
        """
        answers = [choice.lower() for choice in sample.choices] or options
        known = [self.answer_ids[answer] for answer in answers if answer in self.answer_ids]
        if not known:
            return torch.ones(len(self.answer_ids), dtype=torch.bool)
        allowed = torch.zeros(len(self.answer_ids), dtype=torch.bool)
        allowed[known] = True
        return allowed


def _random_selections(sample: Sample, selections: Selections) -> Selections:
    """Returns selections of the same sizes, drawn from all of the image's regions. The question's id is the seed."""
    assert sample.regions is not None
    rng = random.Random(sample.id)
    return [rng.sample(range(len(sample.regions.boxes)), len(selected)) for selected in selections]
