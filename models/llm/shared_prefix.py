"""Shared-prefix (Hydragen) attention: a batch's rows follow long prompts, each of which is held once.

The rows that share a prefix attend to it together. Their results for each level of prefixes and for their own tokens
are then mixed by the share of the softmax that each part holds.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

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
        """Pads single prefixes into one batch. It empties them, so that no layer is held twice."""
        layers = []
        while singles[0].layers:
            keys, values = zip(*(single.layers.pop(0) for single in singles), strict=True)
            layers.append((_padded_batch(keys), _padded_batch(values)))
        positions = pad_sequence([single.positions[0] for single in singles], batch_first=True, padding_value=PADDING)
        return cls(layers, positions)

    def first(self, length: int) -> "Prefixes":
        """Returns a view of each prefix's first tokens."""
        layers = [(keys[:, :, :length], values[:, :, :length]) for keys, values in self.layers]
        return Prefixes(layers, self.positions[:, :length])


def _padded_batch(singles: Sequence[Tensor]) -> Tensor:
    """Joins tensors [1, heads, P, D] of several lengths P."""
    by_token = [single[0].transpose(0, 1) for single in singles]
    return pad_sequence(by_token, batch_first=True).transpose(1, 2).contiguous()


class Level(NamedTuple):
    """Prefixes that stand at one depth of the prompts. Row b of the batch follows prefix `groups[b]`."""

    prefixes: Prefixes
    groups: Tensor

    def select(self, rows: Tensor) -> "Level":
        """Returns the level for these rows. Unused prefixes go once they are a quarter, since that copies the rest."""
        groups = self.groups[rows]
        used, renumbered = groups.unique(return_inverse=True)
        if len(used) > 0.75 * len(self.prefixes.positions):
            return Level(self.prefixes, groups)
        layers = [(keys[used], values[used]) for keys, values in self.prefixes.layers]
        return Level(Prefixes(layers, self.prefixes.positions[used]), renumbered)


class _Grouping:
    """Rearranges rows by the prefix that they follow. Row b is number `ranks[b]` of group `groups[b]`."""

    def __init__(self, level: Level) -> None:
        self.groups = level.groups
        self.count = len(level.prefixes.positions)
        self.ranks = one_hot(self.groups, self.count).cumsum(0).gather(1, self.groups[:, None])[:, 0] - 1
        self.largest = int(self.ranks.max()) + 1
        self.is_in_order = self.groups.tolist() == [group for group in range(self.count) for _ in range(self.largest)]

    def by_group(self, rows: Tensor, fill: int = 0) -> Tensor:
        """Turns [B, heads, Q, X] into [G, heads, largest * Q, X], with `fill` where a group has fewer rows."""
        if self.is_in_order:
            return rows.unflatten(0, (self.count, -1)).transpose(1, 2).flatten(2, 3)
        grouped = rows.new_full((self.count, rows.shape[1], self.largest, *rows.shape[2:]), fill)
        grouped[self.groups, :, self.ranks] = rows
        return grouped.flatten(2, 3)

    def by_row(self, grouped: Tensor) -> Tensor:
        """Undoes `by_group`."""
        parts = grouped.unflatten(2, (self.largest, -1))
        return parts.transpose(1, 2).flatten(0, 1) if self.is_in_order else parts[self.groups, :, self.ranks]


class AttentionPlan:
    """What every layer of one forward pass needs: the prefixes that each row follows, and the masks.

    `positions` [B, S] are those of the rows' own tokens, of which the last `new` are the queries.
    """

    def __init__(self, levels: list[Level], positions: Tensor, new: int) -> None:
        self.levels = [(level.prefixes, _Grouping(level)) for level in levels]
        self.positions = positions
        self.new = new
        self._masks: dict[int | None, list[Tensor | None]] = {}

    def masks(self, window: int | None, query: Tensor) -> list[Tensor | None]:
        """Returns what to add to the scores of `query` [B, key heads, Q, D], at each level and then in the rows."""
        if window not in self._masks:
            heads_per_key = query.shape[2] // self.new
            asking = self.positions[:, -self.new :].repeat(1, heads_per_key)[:, None, :, None]
            masks = [
                _mask(grouping.by_group(asking, PADDING), prefixes.positions, window)
                for prefixes, grouping in self.levels
            ]
            self._masks[window] = [*masks, _mask(asking, self.positions, window)]
        return self._masks[window]


def _mask(query_positions: Tensor, key_positions: Tensor, window: int | None) -> Tensor | None:
    """Returns an additive mask of the keys that come later or lie outside the window, or None if there are none.

    It is fp32, since `HIDDEN` is infinite in fp16, and a query that sees no key would then get NaN.
    """
    distances = query_positions - key_positions[:, None, None]
    is_hidden = distances < 0
    if window:
        is_hidden |= distances >= window
    return torch.where(is_hidden, HIDDEN, 0.0) if is_hidden.any() else None


def _attend_to_part(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, cap: float | None
) -> tuple[Tensor, Tensor]:
    """Returns the attention to these keys alone, and the log-sum-exp of their scores. `cap` is Gemma's soft cap."""
    if query.is_cpu and not cap:
        return fused_attention(query, key.to(query.dtype), value.to(query.dtype), mask)
    # Keys share a large bias in some models, such as Qwen2.5. In 16 bits, the scores' differences would be lost.
    with torch.autocast(query.device.type, enabled=False):
        scores = query.float() @ key.float().mT
    if cap:
        scores = cap * (scores / cap).tanh()
    if mask is not None:
        scores = scores + mask
    return scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1)


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    shared_prefix: AttentionPlan,
    scaling: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """Attends as transformers' interface asks. `query` is [B, heads, T, D], and the rows' own `key` and `value` are
    [B, key heads, S, D]."""
    if options.get("s_aux") is not None:
        raise NotImplementedError("attention sinks")
    cap = options.get("softcap")
    rows, heads, length, size = query.shape
    query = (query * (scaling or size**-0.5)).reshape(rows, key.shape[1], -1, size)
    *masks, own_mask = shared_prefix.masks(options.get("sliding_window"), query)
    attended, log_total = _attend_to_part(query, key, value, own_mask, cap)
    for (prefixes, grouping), mask in zip(shared_prefix.levels, masks, strict=True):
        keys, values = prefixes.layers[cast(int, module.layer_idx)]
        part, log_sum = map(grouping.by_row, _attend_to_part(grouping.by_group(query), keys, values, mask, cap))
        share = (log_sum - log_total).sigmoid()
        attended = attended.lerp(part, share[..., None].to(part.dtype))
        log_total = log_total.logaddexp(log_sum)
    return attended.reshape(rows, heads, length, size).transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, _attend)
