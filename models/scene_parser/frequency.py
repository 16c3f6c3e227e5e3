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
    """`counts` [classes, classes, relations] covers all ordered pairs: the last relation is "none"."""

    counts: Tensor
    by_subject: Tensor
    by_object: Tensor

    def __init__(self, classes: int, relations: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(classes, classes, relations))
        self.register_buffer("by_subject", torch.zeros(classes, relations))
        self.register_buffer("by_object", torch.zeros(classes, relations))

    def count(self, graphs: Iterable[tuple[NDArray[np.int64], NDArray[np.int64]]]) -> None:
        """Each graph is its nodes' classes [N], and the relation of each ordered pair [N, N]."""
        counts = self.counts.numpy()
        for classes, relations in graphs:
            subjects, objects = np.nonzero(~np.eye(len(classes), dtype=bool))
            np.add.at(counts, (classes[subjects], classes[objects], relations[subjects, objects]), 1)
        self.by_subject, self.by_object = self.counts.sum(1), self.counts.sum(0)

    def forward(self, classes: Tensor, is_pair: Tensor, relations: Tensor | None = None) -> Tensor:
        """Log-probabilities [B, N, N, relations] for nodes of `classes` [B, N].

        In training, the images' own `relations` [B, N, N] are left out of the counts. Otherwise the prior would
        know the answers, and the network would learn to trust it too far.
        """
        both = self.counts[classes[:, :, None], classes[:, None]]
        by_subject, by_object = self.by_subject[classes], self.by_object[classes]
        if relations is not None:
            own = one_hot(relations, both.shape[-1]) * is_pair[..., None].float()
            alike = (classes[:, :, None] == classes[:, None]).float()
            with torch.autocast(both.device.type, enabled=False):
                both = (both - torch.einsum("bik,bklr,bjl->bijr", alike, own, alike)).clamp(min=0)
                by_subject = (by_subject - alike @ own.sum(2)).clamp(min=0)
                by_object = (by_object - alike @ own.sum(1)).clamp(min=0)
        overall = _shares(self.by_subject.sum(0) + 1)
        subjects, objects = (_shares(seen + 10 * SMOOTHING * overall) for seen in (by_subject, by_object))
        return _shares(both + SMOOTHING * _shares(subjects[:, :, None] * objects[:, None] / overall)).log()


def _shares(counts: Tensor) -> Tensor:
    return counts / counts.sum(-1, keepdim=True)
