"""The attention of a stock vision transformer, through the quickest kernel."""

from typing import Any

from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from models.runtime.kernels import attention

ATTENTION = "compvqa_vision"
_STOCK = AttentionInterface()["sdpa"]


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any) -> Any:
    if attention_mask is not None or options.get("is_causal", getattr(module, "is_causal", True)):
        return _STOCK(module, query, key, value, attention_mask, **options)
    return attention(query, key, value, scale=options.get("scaling")), None


def use_fastest_attention(model: Any) -> Any:
    """For the vision tower of `model`, on a CPU."""
    tower = getattr(model.config, "vision_config", None)
    if model.device.type == "cpu" and tower and tower._attn_implementation == "sdpa":
        model.set_attn_implementation({"vision_config": ATTENTION})
    return model


AttentionInterface.register(ATTENTION, _attend)
AttentionMaskInterface.register(ATTENTION, AttentionMaskInterface()["sdpa"])
