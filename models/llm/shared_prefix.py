"""Shared-prefix (Hydragen) attention: a batch's rows follow long prompts, each of which is held once.

The rows that share a prefix attend to it together. Their results for each level of prefixes and for their own tokens
are then mixed by the share of the softmax that each part holds.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface

from models.runtime.kernels import fused_attention

ATTENTION = "compvqa_shared_prefix"
PADDING = 1 << 30
"""The position of padding: later than every token, so none sees it."""
HIDDEN = -1e30


class Prefixes(NamedTuple):
    """G prefixes: each layer's keys and values [G, key heads, P, D], and the tokens' `positions` [G, P]."""

    layers: list[tuple[Tensor, Tensor]]
    positions: Tensor

    @classmethod
    def joined(cls, singles: list["Prefixes"]) -> "Prefixes":
        """It empties the `singles`, so that no layer is held twice."""
        layers = []
        while singles[0].layers:
            keys, values = (
                pad_sequence([rows[0].transpose(0, 1) for rows in part], True).transpose(1, 2).contiguous()
                for part in zip(*(single.layers.pop(0) for single in singles), strict=True)
            )
            layers.append((keys, values))
        return cls(layers, pad_sequence([single.positions[0] for single in singles], True, PADDING))


class _Grouping:
    """Row b is number `ranks[b]` of those that follow prefix `groups[b]`."""

    def __init__(self, groups: Tensor, count: int) -> None:
        self.groups, self.count = groups, count
        self.ranks = one_hot(groups, count).cumsum(0).gather(1, groups[:, None])[:, 0] - 1
        self.largest = int(self.ranks.max()) + 1
        self.is_in_order = groups.tolist() == [group for group in range(count) for _ in range(self.largest)]

    def by_group(self, rows: Tensor, fill: int = 0) -> Tensor:
        """[B, heads, Q, X] to [G, heads, largest * Q, X]."""
        if self.is_in_order:
            return rows.unflatten(0, (self.count, -1)).transpose(1, 2).flatten(2, 3)
        grouped = rows.new_full((self.count, rows.shape[1], self.largest, *rows.shape[2:]), fill)
        grouped[self.groups, :, self.ranks] = rows
        return grouped.flatten(2, 3)

    def by_row(self, grouped: Tensor) -> Tensor:
        parts = grouped.unflatten(2, (self.largest, -1))
        return parts.transpose(1, 2).flatten(0, 1) if self.is_in_order else parts[self.groups, :, self.ranks]


class Layout:
    """What one forward pass needs in every layer. Row b follows prefix `groups[b]` of each level.

    `positions` [B, S] are those of the rows' own tokens, of which the last `new` are the queries.
    """

    def __init__(self, levels: list[tuple[Prefixes, Tensor]], positions: Tensor, new: int) -> None:
        self.levels = [(prefixes, _Grouping(groups, len(prefixes.positions))) for prefixes, groups in levels]
        self.positions, self.new = positions, new
        self._masks: dict[int | None, list[Tensor | None]] = {}

    def masks(self, window: int | None, like: Tensor) -> list[Tensor | None]:
        """What to add to the scores of the queries `like` [B, key heads, Q, D], at each level and then in the rows.

        They are fp32, since `HIDDEN` is infinite in fp16, and a query that sees no key would then get NaN.
        """
        if window not in self._masks:
            asking = self.positions[:, -self.new :].repeat(1, like.shape[2] // self.new)[:, None, :, None]
            parts = [(grouping.by_group(asking, PADDING), prefixes.positions) for prefixes, grouping in self.levels]
            distances = (queries - keys[:, None, None] for queries, keys in (*parts, (asking, self.positions)))
            hidden = ((distance < 0) | (distance >= (window or 2 * PADDING)) for distance in distances)
            self._masks[window] = [mask.float() * HIDDEN if mask.any() else None for mask in hidden]
        return self._masks[window]


def _attend_to_part(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, cap: float | None) -> Any:
    """The attention to these keys alone, and the logarithm of their exponentiated scores' sum."""
    if query.is_cpu and not cap:
        return fused_attention(query, key.to(query.dtype), value.to(query.dtype), mask)
    # Keys share a large bias in some models, such as Qwen2.5. In 16 bits, the scores' differences would be lost.
    with torch.autocast(query.device.type, enabled=False):
        scores = query.float() @ key.float().mT
    scores = cap * (scores / cap).tanh() if cap else scores
    scores = scores if mask is None else scores + mask
    return scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1)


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
        raise NotImplementedError("attention sinks")
    layer: Any = module.layer_idx
    rows, heads, length, size = query.shape
    query = (query * (scaling or size**-0.5)).reshape(rows, key.shape[1], -1, size)
    *masks, own_mask = shared_prefix.masks(options.get("sliding_window"), query)
    attended, total = _attend_to_part(query, key, value, own_mask, cap := options.get("softcap"))
    for (prefixes, grouping), mask in zip(shared_prefix.levels, masks, strict=True):
        keys, values = prefixes.layers[layer]
        part, weight = (grouping.by_row(t) for t in _attend_to_part(grouping.by_group(query), keys, values, mask, cap))
        attended = attended.lerp(part, (weight - total).sigmoid()[..., None].to(part.dtype))
        total = total.logaddexp(weight)
    return attended.reshape(rows, heads, length, size).transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, _attend)
