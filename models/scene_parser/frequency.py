"""How often each relation joins two classes in the training graphs."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import one_hot

SMOOTHING = 10.0
"""How many pairs the broader estimate counts as."""


class FrequencyPrior(nn.Module):
    """The smoothed distribution of the relation between two classes.

    `counts` [classes, classes, relations] covers all ordered pairs, so the last relation is "none". `by_subject` and
    `by_object` [classes, relations] are its sums over the other end.
    """

    counts: Tensor
    by_subject: Tensor
    by_object: Tensor

    def __init__(self, classes: int, relations: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(classes, classes, relations))
        self.register_buffer("by_subject", torch.zeros(classes, relations))
        self.register_buffer("by_object", torch.zeros(classes, relations))

    def count(self, graphs: Iterable[tuple[NDArray[np.int64], NDArray[np.int64]]]) -> None:
        """Adds graphs to the counts. Each is its nodes' classes [N], and the relation of each ordered pair [N, N]."""
        counts = self.counts.numpy()
        for classes, relations in graphs:
            subjects, objects = np.nonzero(~np.eye(len(classes), dtype=bool))
            np.add.at(counts, (classes[subjects], classes[objects], relations[subjects, objects]), 1)
        self.by_subject = self.counts.sum(1)
        self.by_object = self.counts.sum(0)

    def forward(self, classes: Tensor, is_pair: Tensor, relations: Tensor | None = None) -> Tensor:
        """Returns log-probabilities [B, N, N, relations] for nodes of `classes` [B, N].

        In training, the images' own `relations` [B, N, N] are left out of the counts. Otherwise the prior would
        know the answers, and the network would learn to trust it too far.
        """
        by_pair = self.counts[classes[:, :, None], classes[:, None]]
        by_subject = self.by_subject[classes]
        by_object = self.by_object[classes]
        if relations is not None:
            own = one_hot(relations, by_pair.shape[-1]) * is_pair[..., None].float()
            same_class = (classes[:, :, None] == classes[:, None]).float()
            with torch.autocast(by_pair.device.type, enabled=False):
                own_by_pair = torch.einsum("bik,bklr,bjl->bijr", same_class, own, same_class)
                by_pair = (by_pair - own_by_pair).clamp(min=0)
                by_subject = (by_subject - same_class @ own.sum(2)).clamp(min=0)
                by_object = (by_object - same_class @ own.sum(1)).clamp(min=0)

        # Each estimate backs off to a broader one: the pair to its two ends, and each end to all pairs.
        overall = _normalized(self.by_subject.sum(0) + 1)
        given_subject = _normalized(by_subject + 10 * SMOOTHING * overall)
        given_object = _normalized(by_object + 10 * SMOOTHING * overall)
        if_independent = _normalized(given_subject[:, :, None] * given_object[:, None] / overall)
        return _normalized(by_pair + SMOOTHING * if_independent).log()


def _normalized(counts: Tensor) -> Tensor:
    """Scales counts so that they add up to 1 over the last axis."""
    return counts / counts.sum(-1, keepdim=True)
