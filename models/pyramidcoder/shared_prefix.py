"""Attention for a batch whose rows all follow one long prompt, of which a single copy is kept."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from vqa_core.errors import InputError

ATTENTION = "compvqa_shared_prefix"
Prefix = list[tuple[Tensor, Tensor]]
"""Each layer's keys and values for the shared prompt, [key heads, P, D]."""


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    shared_prefix: Prefix,
    visible: Tensor,
    scaling: float,
    **options: Any,
) -> tuple[Tensor, None]:
    """`query` is [B, heads, T, D], the rows' own `key` and `value` [B, key heads, S, D], `visible` [B, T, S]."""
    layer: Any = module.layer_idx
    if options.get("sliding_window") or options.get("softcap"):
        raise InputError("This LLM uses sliding-window or capped attention, which is not supported. Choose another.")
    rows, heads, length, size = query.shape
    # Key heads come first, so that one matrix product per key head serves the whole batch.
    query = (query * scaling).reshape(rows, key.shape[1], -1, size).transpose(0, 1).contiguous()
    scores = (query @ key.transpose(0, 1).mT).unflatten(2, (-1, length))
    scores = scores.masked_fill(~visible[:, None], -torch.inf).flatten(2, 3)
    if shared_prefix:
        prefix_key, prefix_value = shared_prefix[layer]
        scores = torch.cat([scores, (query.flatten(1, 2) @ prefix_key.mT).unflatten(1, (rows, -1))], -1)
    weights = scores.softmax(-1, dtype=torch.float32).to(value.dtype)
    own = key.shape[2]
    attended = weights[..., :own] @ value.transpose(0, 1)
    if shared_prefix:
        attended += (weights[..., own:].flatten(1, 2) @ prefix_value).view_as(attended)
    return attended.transpose(0, 1).reshape(rows, heads, length, size).transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, _attend)
