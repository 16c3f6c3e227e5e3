"""Equation 10 as a loop over transformers' LXMERT layers: the benchmarks' baseline and the tests' reference."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import LxmertEncoder

from models.lxmert.recurrent import RecurrentLxmert
from vqa_core.scene import Regions


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    return torch.where(mask, 0.0, -1e4)[:, None, None].to(like)


def _encode_regions(encoder: LxmertEncoder, features: Tensor, boxes: Tensor, mask: Tensor | None) -> Tensor:
    regions = encoder.visn_fc(features, boxes)
    for layer in encoder.r_layers:
        regions = layer(regions, mask)[0]
    return regions


def _read(
    encoder: LxmertEncoder, words: Tensor, word_mask: Tensor, regions: Tensor, region_mask: Tensor | None
) -> Tensor:
    for layer in encoder.layer:
        words = layer(words, word_mask)[0]
    for layer in encoder.x_layers:
        words, regions = layer(words, word_mask, regions, region_mask)[:2]
    return words


def stock_forward(
    model: RecurrentLxmert,
    tokens: Sequence[Sequence[int]],
    regions: Sequence[Regions],
    selections: Sequence[Sequence[Sequence[int]]],
) -> Tensor:
    """Returns the answers' logits, [questions, answers].

    An image's regions are encoded once. Each step has the questions still active and the regions that it selected,
    both padded to their longest. Only the weights of `model` are used.
    Every image has the same number of regions.
    """
    lxmert = model.lxmert
    like = model.nothing_found
    images = {id(image): image for image in regions}
    shown = [list(images).index(id(image)) for image in regions]
    ids = pad_sequence([torch.tensor(row) for row in tokens], batch_first=True).to(like.device)
    features = torch.stack([torch.from_numpy(image.features) for image in images.values()]).to(like)
    boxes = torch.stack([torch.from_numpy(image.boxes) for image in images.values()]).to(like)
    encoded = _encode_regions(lxmert.encoder, features, boxes, None)[shown]
    state = _read(
        lxmert.encoder, lxmert.embeddings(ids, torch.zeros_like(ids)), _additive(ids > 0, like), encoded, None
    )
    nothing = features.shape[1]
    features = torch.cat([features, like.expand(len(images), 1, -1)], 1)
    boxes = torch.cat([boxes, like.new_tensor([0, 0, 1, 1]).expand(len(images), 1, -1)], 1)
    for step in range(max(map(len, selections))):
        active = [q for q, steps in enumerate(selections) if step < len(steps)]
        longest = max(len(tokens[q]) for q in active)
        found = pad_sequence([torch.tensor(selections[q][step] or [nothing]) for q in active], True, -1)
        places = torch.tensor([[shown[q]] for q in active]), found
        mask = _additive(found >= 0, like)
        encoded = _encode_regions(lxmert.encoder, features[places], boxes[places], mask)
        words = _read(
            lxmert.encoder, state[active, :longest], _additive(ids[active, :longest] > 0, like), encoded, mask
        )
        state = state.clone()
        state[active, :longest] = words
    return model.answer_head(lxmert.pooler(state))
