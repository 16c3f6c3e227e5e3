"""Equation 10 as a plain loop over transformers' `LxmertModel`: the benchmarks' baseline and the tests' reference."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from models.lxmert.recurrent import RecurrentLxmert
from vqa_core.scene import Regions


def _additive(mask: Tensor) -> Tensor:
    return torch.where(mask, 0.0, -1e9)[:, None, None]


def stock_forward(
    model: RecurrentLxmert,
    tokens: Sequence[Sequence[int]],
    regions: Sequence[Regions],
    selections: Sequence[Sequence[Sequence[int]]],
) -> Tensor:
    """One call per step on the questions still active, padded to their longest, with unselected regions masked.

    Only the weights of `model` are used. Every image has the same number of regions.
    """
    lxmert, device = model.lxmert, model.nothing_found.device
    ids = pad_sequence([torch.tensor(row) for row in tokens], batch_first=True).to(device)
    features = torch.stack([torch.from_numpy(image.features) for image in regions]).to(device)
    boxes = torch.stack([torch.from_numpy(image.boxes) for image in regions]).to(device)
    state = lxmert(ids, features, boxes, attention_mask=ids > 0).language_output
    for step in range(max(map(len, selections))):
        active = [q for q, steps in enumerate(selections) if step < len(steps)]
        longest = max(len(tokens[q]) for q in active)
        selected = torch.zeros(len(active), features.shape[1], dtype=torch.bool)
        step_features, step_boxes = features[active], boxes[active]
        for row, q in enumerate(active):
            selected[row, list(selections[q][step]) or 0] = True
            if not selections[q][step]:
                step_features[row, 0] = model.nothing_found[0]
                step_boxes[row, 0] = torch.tensor([0.0, 0.0, 1.0, 1.0])
        _, (language, _), _ = lxmert.encoder(
            state[active, :longest],
            _additive(ids[active, :longest] > 0),
            step_features,
            step_boxes,
            _additive(selected.to(device)),
        )
        state = state.clone()
        state[active, :longest] = language[-1]
    return model.answer_head(lxmert.pooler(state))
