"""The relation proposal network, which picks the ordered pairs of nodes that are worth classifying."""

import torch
from torch import Tensor, nn

LAYOUT_SIZE = 20
DUPLICATE_IOU = 0.7


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def take(values: Tensor, indices: Tensor) -> Tensor:
    """Rows `indices` [B, K] of each image's `values` [B, N, ...]."""
    return values[torch.arange(len(values), device=values.device)[:, None], indices]


def mirrored(boxes: Tensor) -> Tensor:
    x1, y1, x2, y2 = boxes.unbind(-1)
    return torch.stack([1 - x2, y1, 1 - x1, y2], -1)


def layouts(boxes: Tensor) -> Tensor:
    """How each box lies against each other one: [B, N, 4] to [B, N, N, LAYOUT_SIZE], of which the first is IoU."""
    first, second = torch.broadcast_tensors(boxes[:, :, None], boxes[:, None])
    size, other_size = ((box[..., 2:] - box[..., :2]).clamp(min=1e-3) for box in (first, second))
    shared = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2])
    overlap, area, other_area = (sides.clamp(min=0).prod(-1, keepdim=True) for sides in (shared, size, other_size))
    offset = (first[..., :2] + first[..., 2:] - second[..., :2] - second[..., 2:]) / 2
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
    """Relatedness is a dot product of two MLPs over the class distributions, plus a score of the boxes' layout."""

    def __init__(self, *, classes: int, width: int) -> None:
        super().__init__()
        self.subject, self.object = mlp(classes, width, width), mlp(classes, width, width)
        self.layout = mlp(LAYOUT_SIZE, 32, 1)

    def forward(self, probs: Tensor, layout: Tensor) -> Tensor:
        """`probs` [B, N, classes] to logits [B, N, N]."""
        subjects, objects = self.subject(probs), self.object(probs)
        return subjects @ objects.mT / subjects.shape[-1] ** 0.5 + self.layout(layout)[..., 0]


def best_pairs(relatedness: Tensor, is_pair: Tensor, iou: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The `count` best pairs of each image: subjects, objects, and which of them survive NMS, each [B, K].

    A pair gives way to a better one when both its subject and its object overlap that one's.
    """
    nodes = relatedness.shape[1]
    scores = relatedness.float().masked_fill(~is_pair, -torch.inf).flatten(1)
    order = scores.argsort(dim=1, descending=True, stable=True)[:, :count]
    subjects, objects, is_real = order // nodes, order % nodes, is_pair.flatten(1).gather(1, order)
    alike = iou > DUPLICATE_IOU
    beats = (take(take(alike, subjects).mT, subjects) & take(take(alike, objects).mT, objects)).triu(1)
    # Iterating to a fixed point gives exactly what greedy NMS does, in as many rounds as the longest chain.
    kept, before = is_real, None
    while before is None or not torch.equal(kept, before):
        kept, before = is_real & ~(beats & kept[:, :, None]).any(1), kept
    return subjects, objects, kept
