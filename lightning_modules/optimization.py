"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Callable
from typing import NamedTuple

from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler


def linear_warmup_decay(optimizer: Optimizer, total_steps: float, warmup: float = 0.1) -> LambdaLR:
    """Raises the learning rate linearly over the first fraction `warmup` of the steps, then lowers it to zero."""
    rising = max(total_steps * warmup, 1)
    falling = max(total_steps - rising, 1)

    def factor(step: int) -> float:
        return min((step + 1) / rising, (total_steps - step) / falling)

    return LambdaLR(optimizer, factor)


def cosine_warmup_decay(optimizer: Optimizer, total_steps: float, warmup: float = 0.1) -> LambdaLR:
    """Warms up as `linear_warmup_decay` does, then lowers the learning rate to zero along half a cosine."""
    rising = max(total_steps * warmup, 1)
    falling = max(total_steps - rising, 1)

    def factor(step: int) -> float:
        angle = math.pi * max(step - rising, 0) / falling
        return min((step + 1) / rising, (1 + math.cos(angle)) / 2)

    return LambdaLR(optimizer, factor)


class Optimization(NamedTuple):
    """The factories of a training's optimiser and learning-rate schedule.

    `optimizer` is called with `params`, `lr`, `weight_decay` and `fused`, and `scheduler` with `optimizer` and
    `total_steps`. The schedule advances at every step.
    """

    optimizer: Callable[..., Optimizer] = AdamW
    scheduler: Callable[..., LRScheduler] = linear_warmup_decay
