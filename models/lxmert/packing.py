"""Batches without padding. All index work happens here, so that it can run in the data loader."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqa_core.scene import Regions


class Layout(NamedTuple):
    """How N packed rows form B sequences of at most L rows each.

    `sources` [B, L] is the packed row at each padded place, and `places` [N] the inverse.
    `mask` [B, 1, 1, L] is true at real rows, or None when no sequence is short.
    """

    sources: Tensor
    places: Tensor
    mask: Tensor | None

    @classmethod
    def of(cls, lengths: Sequence[int]) -> "Layout":
        is_real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        sources = (is_real.flatten().cumsum(0) - 1).view_as(is_real)
        mask = None if min(lengths) == max(lengths) else is_real[:, None, None]
        return cls(sources, is_real.flatten().nonzero()[:, 0], mask)

    def pad(self, rows: Tensor) -> Tensor:
        """[N, H] to [B, L, H]. Padding repeats a real row, and the mask hides it."""
        if self.mask is not None:
            rows = rows.index_select(0, self.sources.flatten())
        return rows.view(*self.sources.shape, -1)

    def unpad(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 1)
        return rows if self.mask is None else rows.index_select(0, self.places)


class Pass(NamedTuple):
    """One trip through the encoder, for the questions that have a step left.

    `region_rows` indexes the batch's regions, where one past the last is "nothing found".
    """

    words: Layout
    regions: Layout
    region_rows: Tensor


class PackedBatch(NamedTuple):
    """Questions are sorted by their number of passes, so those still active are always the first rows.

    `tokens` and `positions` are [N]; `features` [R, D] and `boxes` [R, 4] hold all regions end to end.
    `first_tokens` [B] is the row of each question's [CLS], in the order the questions were given.
    """

    tokens: Tensor
    positions: Tensor
    features: Tensor
    boxes: Tensor
    passes: list[Pass]
    first_tokens: Tensor


def pack(
    tokens: Sequence[Sequence[int]], regions: Sequence[Regions], selections: Sequence[Sequence[Sequence[int]]]
) -> PackedBatch:
    """`selections[q][t]` lists the regions that step t of question q found. The first pass sees them all."""
    order = sorted(range(len(tokens)), key=lambda q: -len(selections[q]))
    *region_starts, nothing = accumulate((len(image.boxes) for image in regions), initial=0)
    seen = [[range(len(image.boxes)), *steps] for image, steps in zip(regions, selections, strict=True)]
    passes = []
    for step in range(len(seen[order[0]])):
        active = [q for q in order if step < len(seen[q])]
        rows = [[region_starts[q] + index for index in seen[q][step]] or [nothing] for q in active]
        passes.append(
            Pass(
                words=Layout.of([len(tokens[q]) for q in active]),
                regions=Layout.of([len(found) for found in rows]),
                region_rows=torch.tensor([row for found in rows for row in found]),
            )
        )
    return PackedBatch(
        tokens=torch.tensor([token for q in order for token in tokens[q]]),
        positions=torch.tensor([position for q in order for position in range(len(tokens[q]))]),
        features=torch.from_numpy(np.concatenate([image.features for image in regions], dtype=np.float32)),
        boxes=torch.from_numpy(np.concatenate([image.boxes for image in regions], dtype=np.float32)),
        passes=passes,
        first_tokens=passes[0].words.sources[:, 0][torch.tensor(order).argsort()],
    )
