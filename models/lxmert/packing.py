"""Batches without padding, or padded to a few fixed shapes. All index work happens here, in the data loader."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.runtime.layout import Layout
from vqa_core.scene import Regions

BUCKETS = (8, 16, 24, 36, 54, 100)
"""The lengths of sequences in a static batch."""
Rows = tuple[int, ...]


class Pass(NamedTuple):
    """One trip through the encoder. The first `live` rows of `words` are of questions that had a step left.

    The object encoder sees no words, so questions that select the same regions of one image share a view of it.
    `view_rows` index the batch's regions, where one past the last is "nothing found".
    `region_rows` index the views' rows.
    """

    words: Layout
    live: int
    views: Layout
    view_rows: Tensor
    regions: Layout
    region_rows: Tensor


class PackedBatch(NamedTuple):
    """Questions are sorted by their number of passes, so those still active are always the first rows.

    `tokens` and `positions` are [N]; `features` [R, D] and `boxes` [R, 4] hold all regions end to end.
    `first_tokens` [B] is the row of each question's [CLS], in the order the questions were given, and
    `encoded_rows` [R] that of each region among the first pass's views.
    """

    tokens: Tensor
    positions: Tensor
    features: Tensor
    boxes: Tensor
    passes: list[Pass]
    first_tokens: Tensor
    encoded_rows: Tensor


def _bucket(sequences: Sequence[Sequence[int]]) -> int:
    longest = max(map(len, sequences))
    return next((size for size in BUCKETS if size >= longest), longest)


def _joined(sequences: Sequence[Sequence[int]], padded_to: int | None = None) -> Tensor:
    return torch.tensor([value for row in sequences for value in (*row, *[row[0]] * ((padded_to or 0) - len(row)))])


def _lean_pass(lengths: list[int], seen: list[Rows]) -> Pass:
    views = list(dict.fromkeys(seen))
    starts = dict(zip(views, accumulate(map(len, views), initial=0), strict=False))
    return Pass(
        words=Layout.of(lengths[: len(seen)]),
        live=sum(lengths[: len(seen)]),
        views=Layout.of([len(view) for view in views]),
        view_rows=_joined(views),
        regions=Layout.of([len(view) for view in seen]),
        region_rows=_joined([range(starts[view], starts[view] + len(view)) for view in seen]),
    )


def _static_pass(words: Layout, seen: list[Rows], width: int) -> Pass:
    """Questions that have finished come along, and what they read is thrown away."""
    count, length = words.sources.shape
    views = seen + seen[:1] * (count - len(seen))
    layout = Layout.of([len(view) for view in views], width)
    return Pass(words, len(seen) * length, layout, _joined(views, width), layout, layout.sources.flatten())


def pack(
    tokens: Sequence[Sequence[int]],
    regions: Sequence[Regions],
    selections: Sequence[Sequence[Sequence[int]]],
    static: bool = False,
) -> PackedBatch:
    """`selections[q][t]` lists the regions that step t of question q found. The first pass sees them all.

    Questions about one image share their work if they are given the very same `Regions`. A `static` batch shares and
    skips nothing: its passes have one of a few shapes, as CUDA graphs need.
    """
    images = list({id(image): image for image in regions}.values())
    *firsts, nothing = accumulate((len(image.boxes) for image in images), initial=0)
    starts = dict(zip(map(id, images), firsts, strict=True))
    order = sorted(range(len(tokens)), key=lambda q: -len(selections[q]))
    seen: list[list[Rows]] = [[] for _ in range(1 + len(selections[order[0]]))]
    for q in order:
        for rows, found in zip(seen, [range(len(regions[q].boxes)), *selections[q]], strict=False):
            rows.append(tuple(starts[id(regions[q])] + index for index in found) or (nothing,))
    lengths, length = [len(tokens[q]) for q in order], _bucket(tokens) if static else None
    if static:
        widths = [_bucket(seen[0])] + [max(map(_bucket, seen[1:]), default=0)] * len(seen)
        passes = [_static_pass(Layout.of(lengths, length), *step) for step in zip(seen, widths, strict=False)]
    else:
        passes = [_lean_pass(lengths, rows) for rows in seen]
    return PackedBatch(
        tokens=_joined([tokens[q] for q in order], length),
        positions=_joined([range(count) for count in lengths], length),
        features=torch.from_numpy(np.concatenate([image.features for image in images], dtype=np.float32)),
        boxes=torch.from_numpy(np.concatenate([image.boxes for image in images], dtype=np.float32)),
        passes=passes,
        first_tokens=passes[0].words.sources[:, 0][torch.tensor(order).argsort()],
        encoded_rows=torch.from_numpy(np.unique(passes[0].view_rows.numpy(), return_index=True)[1][:nothing]),
    )
