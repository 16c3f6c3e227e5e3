"""Sequences of several lengths, laid end to end. Only attention ever sees padding."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Layout(NamedTuple):
    """How N rows form B sequences of at most L rows each.

    `sources` [B, L] is the row at each place, and `places` [N] the inverse, or None when N is B * L.
    `mask` [B, 1, 1, L] is true at real rows, or None when all are.
    """

    sources: Tensor
    places: Tensor | None
    mask: Tensor | None

    @classmethod
    def of(cls, lengths: Sequence[int], padded_to: int | None = None) -> "Layout":
        """Returns the layout of sequences of these lengths.

        With `padded_to`, each sequence takes that many rows, padding included, so that shapes stay the same.
        """
        is_real = torch.arange(padded_to or max(lengths)) < torch.tensor(lengths)[:, None]
        mask = is_real[:, None, None]
        every_place = torch.arange(is_real.numel()).view_as(is_real)
        if padded_to:
            return cls(every_place, None, mask)
        if min(lengths) == max(lengths):
            return cls(every_place, None, None)
        sources = (is_real.flatten().cumsum(0) - 1).view_as(is_real)
        places = is_real.flatten().nonzero()[:, 0]
        return cls(sources, places, mask)

    @property
    def rows(self) -> int:
        """N, the number of packed rows."""
        return (self.sources if self.places is None else self.places).numel()

    def pad(self, rows: Tensor) -> Tensor:
        """Spreads packed rows [N, H] over [B, L, H]. Padding repeats a real row, and the mask hides it."""
        if self.places is not None:
            rows = rows.index_select(0, self.sources.flatten())
        return rows.view(*self.sources.shape, -1)

    def unpad(self, padded: Tensor) -> Tensor:
        """Packs [B, L, H] back into rows [N, H]."""
        rows = padded.flatten(0, 1)
        return rows if self.places is None else rows.index_select(0, self.places)

    def to(self, device: torch.device) -> "Layout":
        places = None if self.places is None else self.places.to(device)
        mask = None if self.mask is None else self.mask.to(device)
        return Layout(self.sources.to(device), places, mask)
