"""The heads after the detector: relation proposals, the aGCN on features and on scores, and attributes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot

from models.scene_parser.agcn import Attention, Edges, GraphConvolution
from models.scene_parser.frequency import FrequencyPrior
from models.scene_parser.pairs import LAYOUT_SIZE, RelationProposals, best_pairs, box_sizes, layouts, mlp, take
from models.scene_parser.vocabulary import SceneVocabulary

PRIORS = ("bias", "alone", "none")
"""The frequency prior biases the network's logits, takes their place, or is not used."""
NOT_GIVEN = -1
"""In `Nodes.given`, the class of a node that the heads must name themselves."""


class Nodes(NamedTuple):
    """The regions of B images, padded to N.

    - `boxes` [B, N, 4] and `features` [B, N, D].
    - `scores` [B, N, classes + 1]: the detector's logits. The last class is the background, or a name outside the
      vocabulary.
    - `is_node` [B, N]: false at padding.
    - `given` [B, N] and `categories` [B, N, categories]: the classes that are known, as in PredCls, and their
      categories.
    """

    boxes: Tensor
    features: Tensor
    scores: Tensor
    is_node: Tensor
    given: Tensor
    categories: Tensor


class Targets(NamedTuple):
    """The gold labels: `classes` [B, N], `attributes` [B, N, attributes] of 0 and 1, and `relations` [B, N, N].

    The last relation is "none".
    """

    classes: Tensor
    attributes: Tensor
    relations: Tensor


class Graphs(NamedTuple):
    """The heads' logits.

    `classes` is [B, N, classes + 1], `attributes` [B, N, attributes], `relatedness` [B, N, N], and `relations`
    [B, K, relations + 1] for the pairs in `edges`.
    """

    classes: Tensor
    attributes: Tensor
    relatedness: Tensor
    relations: Tensor
    edges: Edges


class GraphHeads(nn.Module):
    """Graph R-CNN after its detector: names the nodes, gives them attributes, and relates the best `pairs` of them.

    With `by_category`, relations rest on the layout, the prior and the categories of the two names alone, and a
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
        classes = len(vocabulary.names) + 1
        relations = len(vocabulary.relations) + 1
        categories = len(vocabulary.categories)
        # torch warns of a layer with no outputs, and graphs need not have attributes.
        attributes = max(len(vocabulary.attributes), 1)
        self.pairs = pairs
        self.prior = prior
        self.by_category = by_category
        categories_of_classes = torch.from_numpy(vocabulary.categories_of([*vocabulary.names, ""]))
        self.register_buffer("categories", categories_of_classes, persistent=False)

        self.frequency = FrequencyPrior(classes, relations)
        self.prior_weights = nn.Parameter(torch.full((2,), 0.5))  # on the proposals, and on the relations
        self.drop = nn.Dropout(dropout)
        self.appearance = nn.Sequential(nn.LayerNorm(feature_size), self.drop, nn.Linear(feature_size, width))
        self.place = mlp(6, width, width)
        self.meaning = nn.Linear(classes, width, bias=False)
        self.kind = nn.Linear(categories, width)
        self.proposals = RelationProposals(classes=categories if by_category else classes + categories, width=width)
        self.ends = nn.Linear(width, 2 * width)
        self.layout = mlp(LAYOUT_SIZE, width, width)
        self.attention = nn.ModuleList(Attention(width) for _ in range(layers))
        self.on_features = nn.ModuleList(GraphConvolution(width, width) for _ in range(layers))
        self.on_scores = GraphConvolution(classes, relations)
        self.class_head = nn.Linear(width, classes)
        self.relation_head = nn.Linear(width, relations)
        self.attribute_head = mlp(width, width, attributes)
        nn.init.zeros_(self.class_head.weight)
        nn.init.constant_(self.attribute_head.get_parameter("2.bias"), -4.0)

    def forward(self, batch: Nodes, targets: Targets | None = None) -> Graphs:
        """Returns the logits of each image's graph. With `targets`, the gold pairs are proposed first."""
        probs = _class_probabilities(batch.scores.float(), batch.given)
        is_given = batch.given != NOT_GIVEN
        categories = torch.where(is_given[..., None], batch.categories, probs @ self.categories)
        is_pair = _all_pairs(batch.is_node)
        layout = layouts(batch.boxes)

        likeliest = torch.where(is_given, batch.given, batch.scores[..., :-1].argmax(-1))
        prior = self.frequency(likeliest, is_pair, targets.relations if targets else None)
        prior_weights = self.prior_weights * (1.0 if self.prior == "bias" else 0.0)

        # The relation proposal network.
        prior_log_odds = prior[..., :-1].logsumexp(-1).clamp(min=-30) - prior[..., -1]
        meanings = categories if self.by_category else torch.cat([probs, categories], -1)
        relatedness = self.proposals(meanings, layout) + prior_weights[0] * prior_log_odds
        ranking = prior_log_odds if self.prior == "alone" else relatedness
        if targets:
            ranking = torch.where(self._is_related(targets), ranking + 1e3, ranking)
        subjects, objects, is_kept = best_pairs(ranking.detach(), is_pair, layout[..., 0], self.pairs)
        edges = Edges(subjects, objects, is_kept, is_pair)

        # The aGCN on features.
        embedded_categories = self.kind(categories)
        embedded = self._embed_nodes(batch, probs, embedded_categories)
        attributes = self.attribute_head(self.drop(embedded))
        nodes = embedded_categories.relu() if self.by_category else embedded
        pairs = self._embed_pairs(nodes, layout, edges)
        for attend, convolve in zip(self.attention, self.on_features, strict=True):
            attention = attend(nodes, pairs, edges)
            to_nodes, to_pairs = convolve(nodes, pairs, edges, attention)
            nodes = (nodes + self.drop(to_nodes)).relu()
            pairs = (pairs + self.drop(to_pairs)).relu()

        # The classifiers, and the aGCN on their scores, which shares the last layer's attention.
        keeps_name = batch.scores.any(-1, keepdim=True) & self.by_category
        classes = batch.scores + self.class_head(self.drop(nodes + embedded)).masked_fill(keeps_name, 0)
        prior_of_pairs = at_pairs(prior, edges)
        relations = self.relation_head(self.drop(pairs)) + prior_weights[1] * prior_of_pairs
        probs = _class_probabilities(classes, batch.given)
        to_classes, to_relations = self.on_scores(probs, relations.softmax(-1), edges, attention)
        relations = prior_of_pairs if self.prior == "alone" else relations + to_relations
        classes = classes + to_classes.masked_fill(keeps_name, 0)
        return Graphs(classes, attributes, relatedness, relations, edges)

    def losses(self, batch: Nodes, targets: Targets) -> dict[str, Tensor]:
        """Returns the weighted mean losses of the classes, the proposals, the relations and the attributes."""
        graphs = self(batch, targets)
        edges = graphs.edges
        is_related = self._is_related(targets).float()
        class_losses = cross_entropy(graphs.classes.mT, targets.classes, reduction="none")
        proposal_losses = binary_cross_entropy_with_logits(graphs.relatedness, is_related, reduction="none")
        relation_losses = cross_entropy(graphs.relations.mT, at_pairs(targets.relations, edges), reduction="none")
        return {
            "classes": _mean_over(class_losses, batch.is_node & (batch.given == NOT_GIVEN)),
            "proposals": _mean_over(10 * proposal_losses, edges.is_pair),
            "relations": _mean_over(10 * relation_losses, edges.is_kept),
            "attributes": attribute_loss(graphs.attributes, targets.attributes),
        }

    def _is_related(self, targets: Targets) -> Tensor:
        """Returns which pairs [B, N, N] have a gold relation."""
        no_relation = self.relation_head.out_features - 1
        return targets.relations < no_relation

    def _embed_nodes(self, batch: Nodes, probs: Tensor, embedded_categories: Tensor) -> Tensor:
        """Returns [B, N, width] from each node's features, box, class `probs` [B, N, classes + 1] and categories."""
        geometry = torch.cat([batch.boxes, 4 * box_sizes(batch.boxes)], -1)
        visual = self.appearance(batch.features) + self.place(geometry)
        return (visual + self.meaning(probs) + embedded_categories).relu()

    def _embed_pairs(self, nodes: Tensor, layout: Tensor, edges: Edges) -> Tensor:
        """Returns [B, K, width] from each pair's two `nodes` [B, N, width] and its `layout` [B, N, N, LAYOUT_SIZE]."""
        as_subject, as_object = self.ends(self.drop(nodes)).chunk(2, -1)
        both_ends = take(as_subject, edges.subjects) + take(as_object, edges.objects)
        return (both_ends + self.layout(at_pairs(layout, edges))).relu()


def _class_probabilities(logits: Tensor, given: Tensor) -> Tensor:
    """Returns the softmax of `logits` [B, N, classes + 1], or certainty where a class is `given` [B, N]."""
    certain = one_hot(given.clamp(min=0), logits.shape[-1]).float()
    return torch.where((given != NOT_GIVEN)[..., None], certain, logits.softmax(-1))


def _all_pairs(is_node: Tensor) -> Tensor:
    """Returns [B, N, N], which is true for any two different nodes of `is_node` [B, N]."""
    is_itself = torch.eye(is_node.shape[1], dtype=torch.bool, device=is_node.device)
    return is_node[:, :, None] & is_node[:, None] & ~is_itself


def _mean_over(losses: Tensor, mask: Tensor) -> Tensor:
    """Returns the mean of the losses where `mask` is true, or zero if it is nowhere."""
    return (losses * mask).sum() / mask.sum().clamp(min=1)


def attribute_loss(logits: Tensor, gold: Tensor) -> Tensor:
    """Returns a quarter of the mean binary cross-entropy of an object, for `logits` and `gold` [..., attributes].

    Objects with no attribute are taken as not annotated, and left out.
    """
    per_object = binary_cross_entropy_with_logits(logits, gold, reduction="none").sum(-1)
    return _mean_over(per_object, gold.any(-1)) / 4


def at_pairs(values: Tensor, edges: Edges) -> Tensor:
    """Returns the `values` [B, N, N, ...] of the proposed pairs, as [B, K, ...]."""
    node_count = values.shape[1]
    return take(values.flatten(1, 2), edges.subjects * node_count + edges.objects)
