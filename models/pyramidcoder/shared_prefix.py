"""Attention for a batch whose rows follow long prompts, each of which is held once."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, scaled_dot_product_attention
from transformers import AttentionInterface

from vqa_core.errors import InputError

ATTENTION = "compvqa_shared_prefix"
PADDING = 1 << 30
"""The position of padding: later than every token, so none sees it."""
LONG = 64
"""From this many new tokens a row, a passing copy of its prefix costs less than fused attention saves."""


class Prefixes(NamedTuple):
    """G prefixes: each layer's keys and values [G, key heads, P, D], and the tokens' `positions` [G, P]."""

    layers: list[tuple[Tensor, Tensor]]
    positions: Tensor


class Layout:
    """What one forward pass needs in every layer. Row b follows prefix `groups[b]` of each level.

    `positions` [B, S] are those of the rows' own tokens, of which the last `new` are being read.
    """

    def __init__(self, levels: list[tuple[Prefixes, Tensor]], positions: Tensor, new: int) -> None:
        self.levels, self.positions = levels, positions
        self.asking = positions[:, -new:]
        self.slots = []
        for prefixes, groups in levels:
            ranks = one_hot(groups, len(prefixes.positions)).cumsum(0).gather(1, groups[:, None])[:, 0] - 1
            self.slots.append((ranks, int(ranks.max()) + 1))
        self._masks: dict[int | None, list[Tensor | None]] = {}

    def masks(self, window: int | None) -> list[Tensor | None]:
        """What is hidden [B, 1, 1, T, keys], at each level and then in the rows. None hides nothing."""
        if window not in self._masks:
            self._masks[window] = []
            for keys in (*(prefixes.positions[groups] for prefixes, groups in self.levels), self.positions):
                distance = (self.asking[:, :, None] - keys[:, None])[:, None, None]
                hidden = (distance < 0) | (distance >= (window or 2 * PADDING))
                self._masks[window].append(hidden if hidden.any() else None)
        return self._masks[window]


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    shared_prefix: Layout,
    scaling: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """`query` is [B, heads, T, D], and the rows' own `key` and `value` [B, key heads, S, D]."""
    if options.get("s_aux") is not None:
        raise InputError("This LLM has attention sinks, which run only on a server. Use llm=served.")
    layer: Any = module.layer_idx
    layout, masks, cap = shared_prefix, shared_prefix.masks(options.get("sliding_window")), options.get("softcap")
    rows, heads, length, size = query.shape
    query = query * (scaling or size**-0.5)
    if length >= LONG and not cap:
        parts = [[held[groups] for held in prefixes.layers[layer]] for prefixes, groups in layout.levels]
        keys, values = zip(*parts, (key, value), strict=True)
        shown = [
            query.new_ones(rows, 1, length, part.shape[2], dtype=torch.bool) if mask is None else ~mask[:, 0]
            for mask, part in zip(masks, keys, strict=True)
        ]
        joined = torch.cat(keys, 2), torch.cat(values, 2), torch.cat(shown, 3)
        return scaled_dot_product_attention(query, *joined, scale=1.0, enable_gqa=True).transpose(
            1, 2
        ).contiguous(), None

    query = query.reshape(rows, key.shape[1], -1, size)
    scores = [
        _by_group(query, prefixes.layers[layer][0].mT, groups, *slots)
        for (prefixes, groups), slots in zip(layout.levels, layout.slots, strict=True)
    ]
    scores.append(query @ key.mT)
    for index, mask in enumerate(masks):
        scores[index] = cap * (scores[index] / cap).tanh() if cap else scores[index]
        if mask is not None:
            scores[index].unflatten(2, (-1, length)).masked_fill_(mask, -torch.inf)
    weights = torch.cat(scores, -1).softmax(-1, dtype=torch.float32).to(value.dtype)
    *shared, own = weights.split([part.shape[-1] for part in scores], -1)
    attended = own @ value
    for part, (prefixes, groups), slots in zip(shared, layout.levels, layout.slots, strict=True):
        attended += _by_group(part, prefixes.layers[layer][1], groups, *slots)
    return attended.reshape(rows, heads, length, size).transpose(1, 2).contiguous(), None


def _by_group(rows: Tensor, matrices: Tensor, groups: Tensor, ranks: Tensor, largest: int) -> Tensor:
    """`rows[b] @ matrices[groups[b]]` for `rows` [B, key heads, Q, X], as one product for each group and head."""
    count, heads, queries, _ = rows.shape
    if len(matrices) == 1:
        return (rows.transpose(0, 1).flatten(1, 2) @ matrices[0]).unflatten(1, (count, queries)).transpose(0, 1)
    stacked = rows.new_zeros(len(matrices), heads, largest, *rows.shape[2:])
    stacked[groups, :, ranks] = rows
    return (stacked.flatten(2, 3) @ matrices).unflatten(2, (largest, queries))[groups, :, ranks]


AttentionInterface.register(ATTENTION, _attend)
