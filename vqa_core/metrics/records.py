"""The torchmetric under all scores."""

from collections.abc import Iterable, Sequence

import msgspec
import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vqa_core.metrics.means import NamedScores
from vqa_core.record import Record


class RecordMetrics(Metric):
    """A torchmetric that collects Records, and leaves their scoring to a subclass.

    Its state is the Records as JSON Lines, in tensors of bytes, which torchmetrics gathers from all processes. A
    question counts once, however often it was given to `update`: DDP pads its shards with repeats.
    """

    full_state_update = False
    lines: list[torch.Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("lines", default=[], dist_reduce_fx="cat")

    def update(self, records: Iterable[Record]) -> None:
        encoded = bytearray(msgspec.json.Encoder().encode_lines(records) or b"\n")
        self.lines.append(torch.frombuffer(encoded, dtype=torch.uint8).to(self.device))

    def compute(self) -> NamedScores:
        records = msgspec.json.Decoder(Record).decode_lines(dim_zero_cat(self.lines).cpu().numpy().tobytes())
        return self.score(list({record.question_id: record for record in records}.values()))

    def score(self, records: Sequence[Record]) -> NamedScores:
        """Returns the metrics of these Records, which are of distinct questions."""
        raise NotImplementedError
