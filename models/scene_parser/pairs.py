"""The relation proposal network, which picks the ordered pairs of nodes that are worth classifying."""

import torch
from torch import Tensor, nn

LAYOUT_SIZE = 20
DUPLICATE_IOU = 0.7


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def take(values: Tensor, indices: Tensor) -> Tensor:
    """Returns the rows `indices` [B, K] of each image's `values` [B, N, ...], as [B, K, ...]."""
    return values[torch.arange(len(values), device=values.device)[:, None], indices]


def mirrored(boxes: Tensor) -> Tensor:
    """Flips `boxes` [..., 4], which are fractions of the image's sides, from left to right."""
    x1, y1, x2, y2 = boxes.unbind(-1)
    return torch.stack([1 - x2, y1, 1 - x1, y2], -1)


def box_sizes(boxes: Tensor) -> Tensor:
    """Returns the width and height [..., 2] of `boxes` [..., 4]."""
    return boxes[..., 2:] - boxes[..., :2]


def layouts(boxes: Tensor) -> Tensor:
    """Returns features [B, N, N, LAYOUT_SIZE] of how each of `boxes` [B, N, 4] lies against each. The first is IoU."""
    first, second = torch.broadcast_tensors(boxes[:, :, None], boxes[:, None])
    size = box_sizes(first).clamp(min=1e-3)
    other_size = box_sizes(second).clamp(min=1e-3)
    # The intersection's width and height. A negative one is the gap between the boxes.
    shared = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2])
    overlap = shared.clamp(min=0).prod(-1, keepdim=True)
    area = size.prod(-1, keepdim=True)
    other_area = other_size.prod(-1, keepdim=True)
    offset = (first[..., :2] + first[..., 2:] - second[..., :2] - second[..., 2:]) / 2  # between the centres
    parts = [
        overlap / (area + other_area - overlap),
        overlap / area,
        overlap / other_area,
        (overlap > 0).float(),
        (shared / torch.minimum(size, other_size)).tanh(),
        (10 * shared.clamp(max=0)).exp(),
        (offset / (size + other_size)).tanh(),
        (5 * (first - second)).tanh(),
        (size / other_size).log() / 3,
        size.log() / 3 + 1,
        other_size.log() / 3 + 1,
    ]
    return torch.cat(parts, -1)


class RelationProposals(nn.Module):
    """Scores how likely each ordered pair of nodes is to be related.

    That is a dot product of two MLPs over the class distributions, plus a score of the boxes' layout.
    """

    def __init__(self, *, classes: int, width: int) -> None:
        super().__init__()
        self.subject = mlp(classes, width, width)
        self.object = mlp(classes, width, width)
        self.layout = mlp(LAYOUT_SIZE, 32, 1)

    def forward(self, probs: Tensor, layout: Tensor) -> Tensor:
        """Returns logits [B, N, N] for `probs` [B, N, classes] and `layout` [B, N, N, LAYOUT_SIZE]."""
        subjects = self.subject(probs)
        objects = self.object(probs)
        by_class = subjects @ objects.mT / subjects.shape[-1] ** 0.5
        return by_class + self.layout(layout)[..., 0]


def best_pairs(relatedness: Tensor, is_pair: Tensor, iou: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the `count` best pairs of each image: subjects, objects, and which of them survive NMS, each [B, K].

    `relatedness`, `is_pair` and `iou` are [B, N, N]. A pair gives way to a better one when both its subject and its
    object overlap that one's.
    """
    node_count = relatedness.shape[1]
    scores = relatedness.float().masked_fill(~is_pair, -torch.inf).flatten(1)
    order = scores.argsort(dim=1, descending=True, stable=True)[:, :count]
    subjects = order // node_count
    objects = order % node_count
    is_real = is_pair.flatten(1).gather(1, order)

    is_duplicate = iou > DUPLICATE_IOU
    same_subject = take(take(is_duplicate, subjects).mT, subjects)
    same_object = take(take(is_duplicate, objects).mT, objects)
    suppresses = (same_subject & same_object).triu(1)
    # Iterating to a fixed point gives exactly what greedy NMS does, in as many rounds as the longest chain.
    is_kept = is_real
    while True:
        is_suppressed = (suppresses & is_kept[:, :, None]).any(1)
        survives = is_real & ~is_suppressed
        if torch.equal(survives, is_kept):
            return subjects, objects, is_kept
        is_kept = survives
