"""Faster ways to a linear layer and to attention on a CPU, with every private PyTorch call.

PyTorch sends fp32 `linear` and all fused attention to Intel's MKL, which runs at half speed on AMD CPUs that have
AVX-512. It also ships oneDNN, which does not. Each kernel runs only on the kind of CPU where it was measured to gain.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, linear, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

MIN_WIDTH = 512
MIN_ROWS = 8
"""With a narrower layer or fewer rows than these, oneDNN is no faster."""
MAX_SCORES = 1 << 20
"""So many attention scores stay in the CPU's cache."""
_CPU = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
IS_AMD = "AMD" in _CPU.get("cpu_name", "")
HAS_AVX512 = bool(_CPU.get("avx512_f"))
"""Without it, MKL already runs at an AMD CPU's peak, and oneDNN is the slower."""
HAS_BF16 = bool(_CPU.get("avx512_bf16"))
"""Whether this CPU multiplies bf16 natively, as AMD's do from Zen 4 and Intel's from Sapphire Rapids."""


def cpu_dtype(wanted: torch.dtype) -> torch.dtype:
    """Returns the type for frozen weights on this CPU: bf16 if that is wanted and native, and else fp32.

    Any other type would be slower than fp32.
    """
    return wanted if wanted == torch.bfloat16 and HAS_BF16 else torch.float32


def fastest_linear(like: Tensor, width: int) -> AbstractContextManager[object]:
    """Returns a context in which fp32 linear layers go through oneDNN, gradients included, if that is faster.

    The layers are `width` wide, and their weights have the device and type of `like`.
    """
    if like.dtype == torch.float32 and _gains_from_onednn(like, width):
        return OneDnnLinear()
    return nullcontext()


def pack_linears(model: nn.Module) -> None:
    """Replaces with a `PackedLinear` each layer that gains from it, in a model that will only ever run forwards."""
    names = [name for name, layer in model.named_modules() if type(layer) is nn.Linear]
    for name in names:  # by name, so that each layer is freed once it is replaced
        layer = model.get_submodule(name)
        if isinstance(layer, nn.Linear) and _gains_from_onednn(layer.weight, layer.in_features):
            model.set_submodule(name, PackedLinear(layer))
    if any(isinstance(layer, PackedLinear) for layer in model.modules()):
        for weights in model.parameters():  # those that are left would keep the whole of a mapped file in memory
            weights.data = weights.data.clone()


class PackedLinear(nn.Module):
    """A frozen linear layer whose weights are laid out for oneDNN once, as `torch.compile` would do it."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 64)
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return _onednn_linear(inputs.to(self.weight.dtype), self.weight, self.bias)


class OneDnnLinear(TorchFunctionMode):
    """A context that sends each call of `linear` with at least `MIN_ROWS` rows to oneDNN."""

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        if func is linear and args[0].shape[:-1].numel() >= MIN_ROWS:
            return _DifferentiableLinear.apply(*args)
        return func(*args, **kwargs or {})


class _DifferentiableLinear(torch.autograd.Function):
    """oneDNN's linear layer, with the backward pass that it lacks."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        needs_inputs, needs_weight, needs_bias = context.needs_input_grad
        rows = gradient.flatten(0, -2)
        return (
            _onednn_linear(gradient, weight.T) if needs_inputs else None,
            _onednn_linear(rows.T, inputs.flatten(0, -2).contiguous().T) if needs_weight else None,
            rows.sum(0) if needs_bias else None,
        )


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")


def _gains_from_onednn(like: Tensor, width: int) -> bool:
    """Tells whether oneDNN is faster for a layer `width` wide, whose weights have the device and type of `like`."""
    has_onednn = torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)
    if not (like.is_cpu and IS_AMD and has_onednn and width >= MIN_WIDTH):
        return False
    if like.dtype == torch.float32:
        return HAS_AVX512 and not torch.is_autocast_enabled("cpu")
    return like.dtype == torch.bfloat16 and HAS_BF16


class _Block(NamedTuple):
    """Some sequences and heads, whose attention scores fit the CPU's cache together."""

    sequences: slice
    heads: slice


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    scale: float | None = None,
) -> Tensor:
    """Returns `scaled_dot_product_attention` of queries [B, heads, Q, D], as [B, Q, heads, D].

    `mask` is true where a query sees a key. In bf16 the scores may be rounded, as in transformers' eager attention.
    That suits encoders, and not all LLMs.
    """
    if not _gains_from_products(query):
        return scaled_dot_product_attention(query, key, value, mask, dropout_p, scale=scale).transpose(1, 2)
    query = query * (scale or query.shape[-1] ** -0.5)
    bias = None if mask is None else torch.where(mask, 0.0, -torch.inf).to(query)

    def attend(block: _Block) -> Tensor:
        scores = query[block] @ key[block].mT
        if bias is not None:
            scores.add_(bias[block.sequences])
        return dropout(scores.softmax(-1), dropout_p) @ value[block]

    blocks = _blocks(query, key)
    if query.requires_grad or len(blocks) == 1:
        return attend(_Block(slice(None), slice(None))).transpose(1, 2)
    attended = query.new_empty(query.transpose(1, 2).shape)
    for block in blocks:
        attended.transpose(1, 2)[block] = attend(block)
    return attended


def fused_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns the unscaled attention [B, heads, Q, D] on a CPU, and the log-sum-exp [B, heads, Q] of its fp32 scores.

    `scaled_dot_product_attention` drops the second. `mask` is added to the scores.
    """
    if not _gains_from_products(query):
        flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return flash(query, key, value, attn_mask=mask, scale=1.0)
    attended = torch.empty_like(query)
    log_sums = torch.empty(query.shape[:3])
    with _bf16_products():
        for block in _blocks(query, key):
            scores = query[block].float() @ key[block].float().mT
            if mask is not None:
                scores.add_(mask[block.sequences])
            shares = scores.softmax(-1)
            attended[block] = shares.to(value.dtype) @ value[block]
            log_sums[block] = scores.amax(-1) - shares.amax(-1).log()
    return attended, log_sums


def _gains_from_products(query: Tensor) -> bool:
    """Tells whether plain matrix products, which go through oneDNN in bf16, beat PyTorch's fused attention."""
    is_bf16_cpu = query.is_cpu and query.dtype == torch.bfloat16
    return IS_AMD and HAS_BF16 and is_bf16_cpu and not torch.compiler.is_compiling()


def _blocks(query: Tensor, key: Tensor) -> list[_Block]:
    """Splits an attention into blocks of at most `MAX_SCORES` scores, or else of one head."""
    sequences, heads, queries = query.shape[:3]
    heads_per_block = max(MAX_SCORES // (queries * key.shape[2]), 1)
    sequences_per_block = max(heads_per_block // heads, 1)
    return [
        _Block(slice(sequence, sequence + sequences_per_block), slice(head, head + heads_per_block))
        for sequence in range(0, sequences, sequences_per_block)
        for head in range(0, heads, heads_per_block)
    ]


@contextmanager
def _bf16_products() -> Iterator[None]:
    """Sends fp32 products through oneDNN's bf16 kernels, whose sums stay fp32. That is exact for operands from bf16."""
    settings = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = settings.fp32_precision
    settings.fp32_precision = "bf16"
    try:
        with torch.autocast("cpu", enabled=False):
            yield
    finally:
        settings.fp32_precision = before
