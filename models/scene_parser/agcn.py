"""The attentional graph convolution, over a node for each object and one for each proposed pair."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.scene_parser.pairs import take


class Edges(NamedTuple):
    """Pair k of an image joins `subjects[k]` and `objects[k]`. `is_kept` is [B, K] and `is_pair` [B, N, N]."""

    subjects: Tensor
    objects: Tensor
    is_kept: Tensor
    is_pair: Tensor


class AttentionWeights(NamedTuple):
    """An object's attention to the other objects [B, N, N], and to the pairs of which it is the subject and the
    object [B, N, K]; a pair's attention to its two ends [B, K, 2]."""

    others: Tensor
    as_subject: Tensor
    as_object: Tensor
    ends: Tensor


def _softmax_over(scores: Tensor, is_neighbour: Tensor) -> Tensor:
    """A node without neighbours attends to nothing."""
    return torch.where(is_neighbour, scores, -1e4).softmax(-1) * is_neighbour


class Attention(nn.Module):
    """A two-layer MLP on the two nodes of each edge, then a softmax over a node's neighbours of one kind."""

    def __init__(self, width: int, hidden: int = 32) -> None:
        super().__init__()
        # The first layer is split by input, so that it runs once for each node and not for each edge.
        self.target, self.source = nn.Linear(width, hidden), nn.Linear(width, hidden, bias=False)
        self.score = nn.Sequential(nn.ReLU(), nn.Linear(hidden, 1, bias=False), nn.Flatten(-2))

    def forward(self, nodes: Tensor, pairs: Tensor, edges: Edges) -> AttentionWeights:
        node_targets, node_sources = self.target(nodes), self.source(nodes)
        pair_targets, pair_sources = self.target(pairs), self.source(pairs)
        places = torch.arange(nodes.shape[1], device=nodes.device)[:, None]
        ends = edges.subjects, edges.objects
        as_subject, as_object = (
            _softmax_over(
                self.score(take(node_targets, end) + pair_sources)[:, None],
                (end[:, None] == places) & edges.is_kept[:, None],
            )
            for end in ends
        )
        others = _softmax_over(self.score(node_targets[:, :, None] + node_sources[:, None]), edges.is_pair)
        to_ends = torch.stack([self.score(pair_targets + take(node_sources, end)) for end in ends], -1)
        return AttentionWeights(others, as_subject, as_object, to_ends.softmax(-1))


class GraphConvolution(nn.Module):
    """What each node receives from its neighbours, through one matrix for each kind of edge. It starts at zero."""

    def __init__(self, node_size: int, pair_size: int) -> None:
        super().__init__()
        self.to_nodes = nn.Linear(node_size + 2 * pair_size, node_size, bias=False)
        self.to_pairs = nn.Linear(node_size, 2 * pair_size, bias=False)
        for layer in (self.to_nodes, self.to_pairs):
            nn.init.zeros_(layer.weight)

    def forward(self, nodes: Tensor, pairs: Tensor, edges: Edges, weights: AttentionWeights) -> tuple[Tensor, Tensor]:
        heard = [weights.others @ nodes, weights.as_subject @ pairs, weights.as_object @ pairs]
        from_subject, from_object = self.to_pairs(nodes).chunk(2, -1)
        ends = torch.stack([take(from_subject, edges.subjects), take(from_object, edges.objects)], -1)
        return self.to_nodes(torch.cat(heard, -1)), (ends * weights.ends[:, :, None]).sum(-1)
