"""The attentional graph convolution, over a node for each object and one for each proposed pair."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.scene_parser.pairs import take


class Edges(NamedTuple):
    """The K proposed pairs of each image's N nodes.

    `subjects` and `objects` [B, K] are the pairs' nodes, and `is_kept` [B, K] marks the pairs that survived NMS.
    `is_pair` [B, N, N] is true for any two different nodes that are not padding.
    """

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
    """Returns a softmax over the neighbours on the last axis. A node without neighbours attends to nothing."""
    weights = torch.where(is_neighbour, scores, -1e4).softmax(-1)
    return weights.masked_fill(~is_neighbour, 0)


class Attention(nn.Module):
    """A two-layer MLP on the two nodes of each edge, then a softmax over a node's neighbours of one kind."""

    def __init__(self, width: int, hidden: int = 32) -> None:
        super().__init__()
        # The first layer is split by input, so that it runs once for each node and not for each edge.
        self.target = nn.Linear(width, hidden)
        self.source = nn.Linear(width, hidden, bias=False)
        self.score = nn.Sequential(nn.ReLU(), nn.Linear(hidden, 1, bias=False), nn.Flatten(-2))

    def forward(self, nodes: Tensor, pairs: Tensor, edges: Edges) -> AttentionWeights:
        """Returns the attention weights for the features of `nodes` [B, N, width] and `pairs` [B, K, width]."""
        node_targets = self.target(nodes)
        node_sources = self.source(nodes)
        pair_targets = self.target(pairs)
        pair_sources = self.source(pairs)
        node_indices = torch.arange(nodes.shape[1], device=nodes.device)[:, None]

        def attention_to_pairs(end: Tensor) -> Tensor:
            """Returns each node's attention [B, N, K] to the kept pairs whose `end` [B, K] it is."""
            scores = self.score(take(node_targets, end) + pair_sources)
            is_own_pair = (end[:, None] == node_indices) & edges.is_kept[:, None]
            return _softmax_over(scores[:, None], is_own_pair)

        as_subject = attention_to_pairs(edges.subjects)
        as_object = attention_to_pairs(edges.objects)
        node_scores = self.score(node_targets[:, :, None] + node_sources[:, None])
        others = _softmax_over(node_scores, edges.is_pair)
        subject_scores = self.score(pair_targets + take(node_sources, edges.subjects))
        object_scores = self.score(pair_targets + take(node_sources, edges.objects))
        ends = torch.stack([subject_scores, object_scores], -1).softmax(-1)
        return AttentionWeights(others, as_subject, as_object, ends)


class GraphConvolution(nn.Module):
    """Passes messages between nodes and pairs, through one matrix for each kind of edge. The matrices start at zero."""

    def __init__(self, node_size: int, pair_size: int) -> None:
        super().__init__()
        self.to_nodes = nn.Linear(node_size + 2 * pair_size, node_size, bias=False)
        self.to_pairs = nn.Linear(node_size, 2 * pair_size, bias=False)
        for layer in (self.to_nodes, self.to_pairs):
            nn.init.zeros_(layer.weight)

    def forward(self, nodes: Tensor, pairs: Tensor, edges: Edges, weights: AttentionWeights) -> tuple[Tensor, Tensor]:
        """Returns the messages to `nodes` [B, N, node_size] and to `pairs` [B, K, pair_size], in those shapes."""
        neighbours = [weights.others @ nodes, weights.as_subject @ pairs, weights.as_object @ pairs]
        from_subject, from_object = self.to_pairs(nodes).chunk(2, -1)
        from_ends = torch.stack([take(from_subject, edges.subjects), take(from_object, edges.objects)], -1)
        to_nodes = self.to_nodes(torch.cat(neighbours, -1))
        to_pairs = (from_ends * weights.ends[:, :, None]).sum(-1)
        return to_nodes, to_pairs
