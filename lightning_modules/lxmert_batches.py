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
from vqa_core.region_scenes import match_regions

Selections = list[list[int]]
KEPT_EXECUTIONS = 50_000


class LxmertBatch(NamedTuple):
    """`records` are the symbolic executor's, which LXMERT's answers complete."""

    inputs: PackedBatch
    targets: Tensor | None
    records: tuple[Record, ...]


@dataclass
class LxmertCollator:
    """Without an executor there are no selections, which is plain LXMERT."""

    tokenizer: BertWordPieceTokenizer
    max_tokens: int
    answer_ids: dict[str, int]
    executor: Executor | None
    shuffle_selections: bool = False

    def __post_init__(self) -> None:
        self._executions: dict[tuple[str, str], tuple[Record, Selections]] = {}

    def __call__(self, samples: list[Sample]) -> LxmertBatch:
        tokens = [self.tokenizer.encode(sample.text).ids for sample in samples]
        for sample, ids in zip(samples, tokens, strict=True):
            if len(ids) > self.max_tokens:
                raise InputError(f"Question {sample.id} has {len(ids)} word pieces; LXMERT reads {self.max_tokens}.")
        records, selections = zip(*map(self._execute, samples), strict=True)
        answers = [self.answer_ids[sample.answer] for sample in samples if sample.answer is not None]
        inputs = pack(tokens, [sample.regions for sample in samples if sample.regions], selections)
        return LxmertBatch(inputs, torch.tensor(answers) if answers else None, records)

    def _execute(self, sample: Sample) -> tuple[Record, Selections]:
        if self.executor is None:
            return Record(sample.id, None, Status.OK), []
        assert sample.scene is not None and sample.regions is not None
        if known := self._executions.get((sample.id, sample.image_id)):
            return known
        run = self.executor.run(sample.program, sample.scene)
        nodes, boxes = sample.scene.objects, sample.regions.boxes
        selections = [match_regions([nodes[index] for index in found], boxes) for found in run.selections]
        if self.shuffle_selections:
            rng = random.Random(sample.id)
            selections = [rng.sample(range(len(boxes)), len(found)) for found in selections]
        result = Record(sample.id, run.answer, run.status, sample.program, run.trace), selections
        if sample.answer is not None and len(self._executions) < KEPT_EXECUTIONS:  # for the later epochs
            self._executions[sample.id, sample.image_id] = result
        return result
