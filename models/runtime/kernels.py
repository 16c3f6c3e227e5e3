"""Faster ways to a linear layer and to attention on a CPU, with every private PyTorch call.

PyTorch sends fp32 `linear` and all fused attention to Intel's MKL, which runs at half speed on AMD CPUs. It also ships
oneDNN, which does not. Each kernel stays only while `python -m benchmarks` shows its gain.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, linear, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

MIN_WIDTH, MIN_ROWS = 512, 8
"""Below these sizes, oneDNN is no faster."""
MAX_SCORES = 1 << 20
"""So many attention scores stay in the CPU's cache."""
_CPU = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
IS_AMD = "AMD" in _CPU.get("cpu_name", "")
HAS_AVX512 = bool(_CPU.get("avx512_f"))
"""Without it, MKL already runs at an AMD CPU's peak, and oneDNN is the slower."""
HAS_BF16 = bool(_CPU.get("avx512_bf16"))
"""Whether this CPU multiplies bf16 natively, as AMD's do from Zen 4 and Intel's from Sapphire Rapids."""


def cpu_dtype(wanted: torch.dtype) -> torch.dtype:
    """For frozen weights. Any other type than a native bf16 would be slower than fp32."""
    return wanted if wanted == torch.bfloat16 and HAS_BF16 else torch.float32


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), needed, rows = context.saved_tensors, context.needs_input_grad, gradient.flatten(0, -2)
        return (
            _product(gradient, weight.T) if needed[0] else None,
            _product(rows.T, inputs.flatten(0, -2).contiguous().T) if needed[1] else None,
            rows.sum(0) if needed[2] else None,
        )


class OneDnnLinear(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and args[0].shape[:-1].numel() >= MIN_ROWS:
            return _Linear.apply(*args)
        return func(*args, **kwargs or {})


def _gains_from_onednn(like: Tensor, width: int) -> bool:
    in_fp32 = IS_AMD and HAS_AVX512 and not torch.is_autocast_enabled("cpu")
    gains = {torch.float32: in_fp32, torch.bfloat16: HAS_BF16}
    has_onednn = torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)
    return like.is_cpu and gains.get(like.dtype, False) and has_onednn and width >= MIN_WIDTH


def fastest_linear(like: Tensor, width: int) -> AbstractContextManager[Any]:
    """A context for layers `width` wide, whose weights have the device and type of `like`."""
    return OneDnnLinear() if like.dtype == torch.float32 and _gains_from_onednn(like, width) else nullcontext()


class PackedLinear(nn.Module):
    """A frozen linear layer whose weights are laid out for oneDNN once, as `torch.compile` would do it."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 64), layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return _product(inputs.to(self.weight.dtype), self.weight, self.bias)


def pack_linears(model: nn.Module) -> None:
    """Replaces the wide linear layers of a model that will only ever run forwards. Each is freed as it goes."""
    for name in [name for name, layer in model.named_modules() if type(layer) is nn.Linear]:
        layer: Any = model.get_submodule(name)
        if _gains_from_onednn(layer.weight, layer.in_features):
            model.set_submodule(name, PackedLinear(layer))
    if any(isinstance(layer, PackedLinear) for layer in model.modules()):
        for weights in model.parameters():  # those that are left would keep the whole of a mapped file in memory
            weights.data = weights.data.clone()


def _gains_from_products(query: Tensor) -> bool:
    is_bf16_cpu = query.is_cpu and query.dtype == torch.bfloat16
    return IS_AMD and HAS_BF16 and is_bf16_cpu and not torch.compiler.is_compiling()


def _blocks(query: Tensor, key: Tensor) -> Iterator[tuple[slice, slice]]:
    """Rows and heads whose scores fit the cache together."""
    rows, heads, count = query.shape[:3]
    step = max(MAX_SCORES // (count * key.shape[2]), 1)
    for row in range(0, rows, some := max(step // heads, 1)):
        yield from ((slice(row, row + some), slice(head, head + step)) for head in range(0, heads, step))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    scale: float | None = None,
) -> Tensor:
    """`scaled_dot_product_attention` of queries [B, heads, Q, D], as [B, Q, heads, D]. `mask` is true where they see.

    In bf16 the scores may be rounded, as in transformers' eager attention. That suits encoders, and not all LLMs.
    """
    if not _gains_from_products(query):
        return scaled_dot_product_attention(query, key, value, mask, dropout_p, scale=scale).transpose(1, 2)
    query = query * (scale or query.shape[-1] ** -0.5)
    bias = None if mask is None else torch.where(mask, 0.0, -torch.inf).to(query)

    def attend(rows: slice = slice(None), heads: slice = slice(None)) -> Tensor:
        scores = query[rows, heads] @ key[rows, heads].mT
        shares = (scores if bias is None else scores.add_(bias[rows])).softmax(-1)
        return dropout(shares, dropout_p) @ value[rows, heads]

    if query.requires_grad or len(blocks := list(_blocks(query, key))) == 1:
        return attend().transpose(1, 2)
    attended = query.new_empty(query.transpose(1, 2).shape)
    for block in blocks:
        attended.transpose(1, 2)[block] = attend(*block)
    return attended


@contextmanager
def _bf16_products() -> Iterator[None]:
    """fp32 products go through oneDNN's bf16 kernels, whose sums stay fp32. That is exact for operands from bf16."""
    settings = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, settings.fp32_precision = settings.fp32_precision, "bf16"
    try:
        with torch.autocast("cpu", enabled=False):
            yield
    finally:
        settings.fp32_precision = before


def fused_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Unscaled attention on a CPU with fp32 scores, and the log-sum-exp that `scaled_dot_product_attention` drops."""
    if not _gains_from_products(query):
        flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return flash(query, key, value, attn_mask=mask, scale=1.0)
    attended, totals = torch.empty_like(query), torch.empty(query.shape[:3])
    with _bf16_products():
        for block in _blocks(query, key):
            scores = query[block].float() @ key[block].float().mT
            shares = (scores if mask is None else scores.add_(mask[block[0]])).softmax(-1)
            attended[block] = shares.to(value.dtype) @ value[block]
            totals[block] = scores.amax(-1) - shares.amax(-1).log()
    return attended, totals
