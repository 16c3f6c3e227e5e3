"""From samples to LXMERT's input: runs each program, and finds the regions of the objects that it selects."""

import random
from dataclasses import dataclass
from typing import NamedTuple

import torch
from tokenizers import BertWordPieceTokenizer
from torch import Tensor

from models.lxmert.packing import PackedBatch, pack
from vqa_core.errors import InputError
from vqa_core.executor import Executor
from vqa_core.question import Sample
from vqa_core.record import Record, Status
from vqa_core.regions import match_regions
from vqa_core.scene import Regions

Reasoning = tuple[Record, list[list[int]], tuple[str, ...]]
"""The executor's Record, the regions that each step selected, and the program's options."""
KEPT_EXECUTIONS = 50_000


class LxmertBatch(NamedTuple):
    """`records` are the symbolic executor's, which LXMERT's answers complete.

    Training has `targets` [B]. Otherwise `allowed` [B, answers] marks what each program can return, or for the
    questions that have `choices`, those.
    """

    inputs: PackedBatch
    records: tuple[Record, ...]
    targets: Tensor | None = None
    allowed: Tensor | None = None
    choices: tuple[tuple[str, ...], ...] = ()


@dataclass
class LxmertCollator:
    """Without an executor there are no selections, which is plain LXMERT."""

    tokenizer: BertWordPieceTokenizer
    max_tokens: int
    answer_ids: dict[str, int]
    executor: Executor | None
    feature_dropout: float = 0.0
    shuffle_selections: bool = False
    static: bool = False

    def __post_init__(self) -> None:
        self._executions: dict[tuple[str, str], Reasoning] = {}

    def __call__(self, samples: list[Sample]) -> LxmertBatch:
        tokens = [self.tokenizer.encode(sample.text).ids for sample in samples]
        for sample, ids in zip(samples, tokens, strict=True):
            if len(ids) > self.max_tokens:
                raise InputError(f"Question {sample.id} has {len(ids)} word pieces; LXMERT reads {self.max_tokens}.")
        records, selections, options = zip(*map(self._execute, samples), strict=True)
        inputs = pack(tokens, [self._regions(sample) for sample in samples], selections, self.static)
        if targets := [self.answer_ids[sample.answer] for sample in samples if sample.answer is not None]:
            return LxmertBatch(inputs, records, targets=torch.tensor(targets))
        allowed = torch.zeros(len(samples), len(self.answer_ids), dtype=torch.bool)
        for row, sample, answers in zip(allowed, samples, options, strict=True):
            answers = tuple(choice.lower() for choice in sample.choices) or answers
            row[[self.answer_ids[answer] for answer in answers if answer in self.answer_ids] or slice(None)] = True
        return LxmertBatch(inputs, records, allowed=allowed, choices=tuple(sample.choices for sample in samples))

    def _regions(self, sample: Sample) -> Regions:
        """In training, when samples have answers, some features are dropped from all of an image's regions."""
        assert sample.regions is not None
        if sample.answer is None or not self.feature_dropout:
            return sample.regions
        kept = torch.nn.functional.dropout(torch.ones(sample.regions.features.shape[1]), self.feature_dropout)
        return Regions(sample.regions.boxes, sample.regions.features * kept.numpy())

    def _execute(self, sample: Sample) -> Reasoning:
        if self.executor is None:
            return Record(sample.id, None, Status.OK), [], ()
        assert sample.scene is not None and sample.regions is not None
        is_training = sample.answer is not None
        if is_training and (sample.id, sample.image_id) in self._executions:
            return self._executions[sample.id, sample.image_id]
        run = self.executor.run(sample.program, sample.scene)
        nodes, boxes = sample.scene.objects, sample.regions.boxes
        selections = [match_regions([nodes[index] for index in found], boxes) for found in run.selections]
        if self.shuffle_selections:
            rng = random.Random(sample.id)
            selections = [rng.sample(range(len(boxes)), len(found)) for found in selections]
        if not is_training:
            return Record(sample.id, run.answer, run.status, sample.program, run.trace), selections, run.options
        result = Record(sample.id, None, run.status), selections, ()
        if len(self._executions) < KEPT_EXECUTIONS:  # for the later epochs
            self._executions[sample.id, sample.image_id] = result
        return result
