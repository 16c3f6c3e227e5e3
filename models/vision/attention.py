"""The attention of a stock vision transformer, through the quickest kernel."""

from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from models.runtime.kernels import attention

ATTENTION = "compvqa_vision"
_STOCK = AttentionInterface()["sdpa"]


def use_fastest_attention(model: PreTrainedModel) -> PreTrainedModel:
    """Switches the image encoder of a model on a CPU to our attention kernel, and returns the model."""
    encoder = getattr(model.config, "vision_config", None)
    if model.device.type == "cpu" and encoder and encoder._attn_implementation == "sdpa":
        model.set_attn_implementation({"vision_config": ATTENTION})
    return model


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    **options: object,
) -> tuple[Tensor, None]:
    """Attends as transformers' `sdpa` does, and leaves masked or causal attention to that."""
    is_causal = options.get("is_causal", getattr(module, "is_causal", True))
    if attention_mask is not None or is_causal:
        return _STOCK(module, query, key, value, attention_mask, scaling=scaling, **options)
    return attention(query, key, value, scale=scaling), None


AttentionInterface.register(ATTENTION, _attend)
AttentionMaskInterface.register(ATTENTION, AttentionMaskInterface()["sdpa"])
