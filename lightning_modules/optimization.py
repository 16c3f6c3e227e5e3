"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR


def linear_warmup_decay(optimizer: Optimizer, total_steps: float, warmup: float = 0.1) -> LambdaLR:
    """Up over the first share `warmup` of the steps, then down to zero."""
    rising = max(total_steps * warmup, 1)
    falling = max(total_steps - rising, 1)
    return LambdaLR(optimizer, lambda step: min((step + 1) / rising, (total_steps - step) / falling))


def cosine_warmup_decay(optimizer: Optimizer, total_steps: float, warmup: float = 0.1) -> LambdaLR:
    rising = max(total_steps * warmup, 1)
    falling = max(total_steps - rising, 1)

    def factor(step: int) -> float:
        return min((step + 1) / rising, (1 + math.cos(math.pi * max(step - rising, 0) / falling)) / 2)

    return LambdaLR(optimizer, factor)


class Optimization(NamedTuple):
    """`optimizer` is called with `params`, `lr`, `weight_decay` and `fused`, and `scheduler` with `optimizer` and
    `total_steps`. The schedule advances at every step."""

    optimizer: Callable[..., Optimizer] = AdamW
    scheduler: Callable[..., Any] = linear_warmup_decay
