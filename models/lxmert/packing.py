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
View = tuple[int, ...]
"""The regions that one question sees in one pass, as rows of the batch's regions."""


class Pass(NamedTuple):
    """The indices for one trip through the encoder.

    The first `live` rows of `words` are those of the questions that had a step left.

    The object encoder sees no words, so questions that select the same regions of one image share a view of it.
    `views` lays out the object encoder's input, and `view_rows` [V] gathers it from the batch's regions, where one
    past the last is "nothing found". `regions` lays out the cross-modal encoder's input, one view for each question,
    and `region_rows` gathers that from the V rows.
    """

    words: Layout
    live: int
    views: Layout
    view_rows: Tensor
    regions: Layout
    region_rows: Tensor


class PackedBatch(NamedTuple):
    """LXMERT's input for B questions, with N word pieces and R regions in all.

    Questions are sorted by their number of passes, so those still active are always the first rows.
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


def pack(
    tokens: Sequence[Sequence[int]],
    regions: Sequence[Regions],
    selections: Sequence[Sequence[Sequence[int]]],
    static: bool = False,
) -> PackedBatch:
    """Packs each question's word pieces, its image's regions and its program's selections into one batch.

    `selections[q][t]` lists the regions that step t of question q found. The first pass sees all regions.

    Questions about one image share their work if they are given the very same `Regions`. A `static` batch shares and
    skips nothing: its passes have one of a few shapes, as CUDA graphs need.
    """
    images = list({id(image): image for image in regions}.values())
    *starts, region_count = accumulate((len(image.boxes) for image in images), initial=0)
    start_of_image = dict(zip(map(id, images), starts, strict=True))

    order = sorted(range(len(tokens)), key=lambda question: -len(selections[question]))
    pass_count = 1 + len(selections[order[0]])
    views_by_pass: list[list[View]] = [[] for _ in range(pass_count)]
    for question in order:
        image = regions[question]
        start = start_of_image[id(image)]
        all_regions = range(len(image.boxes))
        for number, selected in enumerate([all_regions, *selections[question]]):
            view = tuple(start + index for index in selected)
            views_by_pass[number].append(view or (region_count,))

    lengths = [len(tokens[question]) for question in order]
    if static:
        padded_length = _bucket(tokens)
        passes = _static_passes(Layout.of(lengths, padded_length), views_by_pass)
    else:
        padded_length = None
        passes = [_unpadded_pass(lengths[: len(views)], views) for views in views_by_pass]

    first_pass = passes[0]
    _, first_occurrences = np.unique(first_pass.view_rows.numpy(), return_index=True)
    given_order = torch.tensor(order).argsort()
    return PackedBatch(
        tokens=_joined([tokens[question] for question in order], padded_length),
        positions=_joined([range(length) for length in lengths], padded_length),
        features=torch.from_numpy(np.concatenate([image.features for image in images], dtype=np.float32)),
        boxes=torch.from_numpy(np.concatenate([image.boxes for image in images], dtype=np.float32)),
        passes=passes,
        first_tokens=first_pass.words.sources[:, 0][given_order],
        encoded_rows=torch.from_numpy(first_occurrences[:region_count]),
    )


def _unpadded_pass(lengths: list[int], views: list[View]) -> Pass:
    """Returns the pass of the active questions, which have these `lengths` and `views`. Equal views are shared."""
    distinct = list(dict.fromkeys(views))
    starts = dict(zip(distinct, accumulate(map(len, distinct), initial=0), strict=False))
    return Pass(
        words=Layout.of(lengths),
        live=sum(lengths),
        views=Layout.of([len(view) for view in distinct]),
        view_rows=_joined(distinct),
        regions=Layout.of([len(view) for view in views]),
        region_rows=_joined([range(starts[view], starts[view] + len(view)) for view in views]),
    )


def _static_passes(words: Layout, views_by_pass: list[list[View]]) -> list[Pass]:
    """Returns passes of two shapes: one for the first, and one for all the others."""
    first, *later = views_by_pass
    later_width = max(map(_bucket, later), default=0)
    return [_static_pass(words, first, _bucket(first)), *(_static_pass(words, views, later_width) for views in later)]


def _static_pass(words: Layout, active_views: list[View], width: int) -> Pass:
    """Returns a pass of all the questions, with each view padded to `width` regions.

    Questions that have finished are given the first view, and their output is thrown away.
    """
    question_count, padded_length = words.sources.shape
    finished_count = question_count - len(active_views)
    views = active_views + [active_views[0]] * finished_count
    layout = Layout.of([len(view) for view in views], width)
    return Pass(
        words=words,
        live=len(active_views) * padded_length,
        views=layout,
        view_rows=_joined(views, width),
        regions=layout,
        region_rows=layout.sources.flatten(),
    )


def _bucket(sequences: Sequence[Sequence[int]]) -> int:
    """Returns the smallest of `BUCKETS` that holds the longest sequence, or else that sequence's length."""
    longest = max(map(len, sequences))
    return next((size for size in BUCKETS if size >= longest), longest)


def _joined(sequences: Sequence[Sequence[int]], padded_to: int | None = None) -> Tensor:
    """Returns the sequences end to end. With `padded_to`, each is filled to that length with its first value."""
    values: list[int] = []
    for sequence in sequences:
        values.extend(sequence)
        if padded_to:
            values.extend([sequence[0]] * (padded_to - len(sequence)))
    return torch.tensor(values)
