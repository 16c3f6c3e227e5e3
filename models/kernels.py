"""Every private PyTorch call. Each stays only while a benchmark (see `benchmarks/kernels.py`) shows it to gain 1.5x.

PyTorch sends fp32 `linear` to Intel's MKL, which runs at half speed on AMD CPUs. It also ships oneDNN, which does not.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

MIN_WIDTH, MIN_ROWS = 512, 8
"""Below these sizes, oneDNN is no faster."""
IS_AMD = hasattr(torch.cpu, "get_capabilities") and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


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
        if func is linear and len(args[0]) >= MIN_ROWS:
            return _Linear.apply(*args)
        return func(*args, **kwargs or {})


def _gains_from_onednn(like: Tensor, width: int) -> bool:
    is_fp32_cpu = like.is_cpu and like.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    has_onednn = torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)
    return IS_AMD and is_fp32_cpu and has_onednn and width >= MIN_WIDTH


def fastest_linear(like: Tensor, width: int) -> AbstractContextManager[Any]:
    """A context for layers `width` wide, whose weights have the device and type of `like`."""
    return OneDnnLinear() if _gains_from_onednn(like, width) else nullcontext()


class PackedLinear(nn.Module):
    """A frozen linear layer whose weights are laid out for oneDNN once, as `torch.compile` would do it."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 64), layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return _product(inputs, self.weight, self.bias)


def pack_linears(model: nn.Module) -> None:
    """Replaces the wide linear layers of a model that will only ever run forwards."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and _gains_from_onednn(child.weight, child.in_features):
                setattr(parent, name, PackedLinear(child))


def fused_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """The CPU kernel behind `scaled_dot_product_attention`, unscaled, with the log-sum-exp that that one drops."""
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, attn_mask=mask, scale=1.0)
