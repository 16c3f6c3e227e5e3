"""A batch's loss from parts that are differentiated one by one, so that memory holds one part's activations."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx

from models.vision.tunable import Loss


class _KnownGradients(torch.autograd.Function):
    """A value whose gradients with respect to some weights have been computed already."""

    @staticmethod
    def forward(context: FunctionCtx, value: Tensor, gradients: list[Tensor], *weights: Tensor) -> Tensor:
        context.save_for_backward(*gradients)
        return value.clone()

    @staticmethod
    def backward(context: FunctionCtx, factor: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * factor for gradient in context.saved_tensors)  # type: ignore[attr-defined]


def mean_loss(parts: Iterable[Loss], weights: Sequence[nn.Parameter], scale: float = 1.0) -> Tensor:
    """Returns the parts' loss averaged over all their tokens, or zero if there are no parts.

    To the trainer it is an ordinary loss, so DDP, accumulation and clipping work as ever. `scale` is that of fp16's
    gradient scaler, without which small gradients would vanish.
    """
    device = weights[0].device
    gradients = [torch.zeros_like(each) for each in weights]
    total = torch.zeros((), device=device)
    tokens = 0
    for part in parts:
        with torch.autocast(device.type, enabled=False):
            found = torch.autograd.grad(part.total * (scale / part.tokens), weights, allow_unused=True)
        for gradient, more in zip(gradients, found, strict=True):
            if more is not None:
                gradient.add_(more, alpha=part.tokens / scale)
        total += part.total.detach()
        tokens += part.tokens
    return _KnownGradients.apply(total, gradients, *weights) / max(tokens, 1)
