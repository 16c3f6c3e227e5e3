"""The heads after the detector: relation proposals, the aGCN on features and on scores, and attributes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot

from models.scene_parser.agcn import Attention, Edges, GraphConvolution
from models.scene_parser.frequency import FrequencyPrior
from models.scene_parser.pairs import LAYOUT_SIZE, RelationProposals, best_pairs, layouts, mlp, take
from models.scene_parser.vocabulary import SceneVocabulary

PRIORS = ("bias", "alone", "none")
NOT_GIVEN = -1


class Nodes(NamedTuple):
    """A padded batch: `boxes` [B, N, 4], `features` [B, N, D], the detector's `scores` [B, N, classes + 1],
    `is_node` [B, N], and as in PredCls, the classes that are `given` [B, N] with their `categories` [B, N, categories].

    The last class is the background, or a name outside the vocabulary.
    """

    boxes: Tensor
    features: Tensor
    scores: Tensor
    is_node: Tensor
    given: Tensor
    categories: Tensor


class Targets(NamedTuple):
    """`classes` [B, N], `attributes` [B, N, attributes] of 0 and 1, and `relations` [B, N, N], "none" last."""

    classes: Tensor
    attributes: Tensor
    relations: Tensor


class Graphs(NamedTuple):
    """Logits: `classes` [B, N, classes + 1], `attributes` [B, N, attributes], `relatedness` [B, N, N], and
    `relations` [B, K, relations + 1] for the pairs in `edges`."""

    classes: Tensor
    attributes: Tensor
    relatedness: Tensor
    relations: Tensor
    edges: Edges


class GraphHeads(nn.Module):
    """With `by_category`, relations rest on the layout, the prior and the categories of the two names alone, and a
    name that the detector gave stays. That is for small training sets, which the heads would otherwise learn by heart.
    """

    categories: Tensor

    def __init__(
        self,
        *,
        feature_size: int,
        vocabulary: SceneVocabulary,
        width: int,
        layers: int,
        pairs: int,
        dropout: float,
        prior: str,
        by_category: bool,
    ) -> None:
        super().__init__()
        classes, relations = len(vocabulary.names) + 1, len(vocabulary.relations) + 1
        attributes, kinds = len(vocabulary.attributes), len(vocabulary.categories)
        self.register_buffer("categories", torch.from_numpy(vocabulary.categories_of([*vocabulary.names, ""])), False)
        self.pairs, self.prior, self.by_category = pairs, prior, by_category
        self.frequency = FrequencyPrior(classes, relations)
        self.prior_weights = nn.Parameter(torch.full((2,), 0.5))
        self.drop = nn.Dropout(dropout)
        self.appearance = nn.Sequential(nn.LayerNorm(feature_size), self.drop, nn.Linear(feature_size, width))
        self.place, self.meaning = mlp(6, width, width), nn.Linear(classes, width, bias=False)
        self.kind = nn.Linear(kinds, width)
        self.proposals = RelationProposals(classes=kinds if by_category else classes + kinds, width=width)
        self.ends, self.layout = nn.Linear(width, 2 * width), mlp(LAYOUT_SIZE, width, width)
        self.attention = nn.ModuleList(Attention(width) for _ in range(layers))
        self.on_features = nn.ModuleList(GraphConvolution(width, width) for _ in range(layers))
        self.on_scores = GraphConvolution(classes, relations)
        self.class_head, self.relation_head = nn.Linear(width, classes), nn.Linear(width, relations)
        # torch warns of a layer with no outputs, and graphs need not have attributes.
        self.attribute_head = mlp(width, width, max(attributes, 1))
        nn.init.zeros_(self.class_head.weight)
        nn.init.constant_(self.attribute_head.get_parameter("2.bias"), -4.0)

    def forward(self, batch: Nodes, targets: Targets | None = None) -> Graphs:
        """With `targets`, the gold pairs are proposed first."""
        is_given = (batch.given != NOT_GIVEN)[..., None]
        given = one_hot(batch.given.clamp(min=0), batch.scores.shape[-1]).float()
        probs = torch.where(is_given, given, batch.scores.float().softmax(-1))
        categories = torch.where(is_given, batch.categories, probs @ self.categories)
        itself = torch.eye(probs.shape[1], dtype=torch.bool, device=probs.device)
        is_pair = batch.is_node[:, :, None] & batch.is_node[:, None] & ~itself
        layout = layouts(batch.boxes)

        likeliest = torch.where(is_given[..., 0], batch.given, batch.scores[..., :-1].argmax(-1))
        prior = self.frequency(likeliest, is_pair, targets.relations if targets else None)
        prior_odds = prior[..., :-1].logsumexp(-1).clamp(min=-30) - prior[..., -1]
        weights = self.prior_weights * (self.prior == "bias")
        meanings = categories if self.by_category else torch.cat([probs, categories], -1)
        relatedness = self.proposals(meanings, layout) + weights[0] * prior_odds
        ranking = prior_odds if self.prior == "alone" else relatedness
        if targets:
            ranking = ranking + 1e3 * (targets.relations < prior.shape[-1] - 1)
        edges = Edges(*best_pairs(ranking.detach(), is_pair, layout[..., 0], self.pairs), is_pair)

        sizes = batch.boxes[..., 2:] - batch.boxes[..., :2]
        kinds = self.kind(categories)
        looks = self.appearance(batch.features) + self.place(torch.cat([batch.boxes, 4 * sizes], -1))
        looks = (looks + self.meaning(probs) + kinds).relu()
        attributes = self.attribute_head(self.drop(looks))
        nodes = kinds.relu() if self.by_category else looks
        subjects, objects = self.ends(self.drop(nodes)).chunk(2, -1)
        pairs = take(subjects, edges.subjects) + take(objects, edges.objects) + self.layout(at_pairs(layout, edges))
        pairs = pairs.relu()
        for attend, convolve in zip(self.attention, self.on_features, strict=True):
            attention = attend(nodes, pairs, edges)
            to_nodes, to_pairs = convolve(nodes, pairs, edges, attention)
            nodes, pairs = (nodes + self.drop(to_nodes)).relu(), (pairs + self.drop(to_pairs)).relu()

        is_open = ~(batch.scores.any(-1, keepdim=True) & self.by_category)
        classes = batch.scores + is_open * self.class_head(self.drop(nodes + looks))
        relations = self.relation_head(self.drop(pairs)) + weights[1] * at_pairs(prior, edges)
        probs = torch.where(is_given, given, classes.softmax(-1))
        to_classes, to_relations = self.on_scores(probs, relations.softmax(-1), edges, attention)
        relations = at_pairs(prior, edges) if self.prior == "alone" else relations + to_relations
        return Graphs(classes + is_open * to_classes, attributes, relatedness, relations, edges)

    def losses(self, batch: Nodes, targets: Targets) -> dict[str, Tensor]:
        graphs = self(batch, targets)
        edges, is_related = graphs.edges, targets.relations < graphs.relations.shape[-1] - 1
        binary = binary_cross_entropy_with_logits
        per_item = {
            "classes": (
                cross_entropy(graphs.classes.mT, targets.classes, reduction="none"),
                batch.is_node & (batch.given == NOT_GIVEN),
            ),
            "proposals": (10 * binary(graphs.relatedness, is_related.float(), reduction="none"), edges.is_pair),
            "relations": (
                10 * cross_entropy(graphs.relations.mT, at_pairs(targets.relations, edges), reduction="none"),
                edges.is_kept,
            ),
        }
        losses = {name: _mean_over(*pair) for name, pair in per_item.items()}
        return losses | {"attributes": attribute_loss(graphs.attributes, targets.attributes)}


def _mean_over(losses: Tensor, counts: Tensor) -> Tensor:
    """With nothing to average over, it is zero."""
    return (losses * counts).sum() / counts.sum().clamp(min=1)


def attribute_loss(logits: Tensor, gold: Tensor) -> Tensor:
    """Objects with no attribute are taken as not annotated."""
    return _mean_over(binary_cross_entropy_with_logits(logits, gold, reduction="none").sum(-1), gold.any(-1)) / 4


def at_pairs(values: Tensor, edges: Edges) -> Tensor:
    """[B, N, N, ...] to [B, K, ...]."""
    return take(values.flatten(1, 2), edges.subjects * values.shape[1] + edges.objects)
