"""From the graph heads' logits to Scenes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from models.scene_parser.graph import Graphs, Nodes
from models.scene_parser.vocabulary import SceneVocabulary
from vqa_core.scene import Scene, SceneObject, add_left_and_right

ATTRIBUTES_PER_NODE = 6
RELATIONS_PER_PAIR = 2
MIN_PROB = 0.02
"""Less likely attributes are left out, and so are a pair's relations after its first."""
Ranking = list[tuple[str, float]]
"""Words with their confidences, best first."""


class Boosts(NamedTuple):
    """The factors by which the odds of each kind of word are multiplied."""

    names: float
    attributes: float
    relations: float


def decode(
    nodes: Nodes,
    graphs: Graphs,
    vocabulary: SceneVocabulary,
    *,
    boosts: Boosts,
    by_rule: bool,
    given: Sequence[Scene] | None = None,
) -> list[Scene]:
    """Returns a Scene for each image, with the likeliest words for its nodes and its kept pairs.

    `by_rule` adds left and right from the boxes. The names in `given` pass through, also those outside the vocabulary.
    """
    names = _rank(graphs.classes.float().softmax(-1), vocabulary.names, 1, boosts.names)
    attribute_probs = graphs.attributes.float().sigmoid()
    attributes = _rank(attribute_probs, vocabulary.attributes, ATTRIBUTES_PER_NODE, boosts.attributes)
    relation_probs = graphs.relations.float().softmax(-1)
    relations = _rank(relation_probs, vocabulary.relations, RELATIONS_PER_PAIR, boosts.relations)
    edges = graphs.edges
    pairs = torch.stack([edges.subjects, edges.objects, edges.is_kept], -1).tolist()
    boxes = nodes.boxes.tolist()

    scenes = []
    for image, node_count in enumerate(nodes.is_node.sum(1).tolist()):
        objects = []
        for index in range(node_count):
            name, confidence = (given[image].objects[index].name, 1.0) if given else names[image][index][0]
            box = tuple(boxes[image][index])
            objects.append(SceneObject(name, box, confidence, _likely(attributes[image][index])))
        for (subject, target, is_kept), ranking in zip(pairs[image], relations[image], strict=True):
            if is_kept and ranking:
                objects[subject].relations[target] = dict(ranking[:1]) | _likely(ranking[1:])
        scene = Scene(objects, completeness=0.0)
        if by_rule:
            add_left_and_right(scene)
        scenes.append(scene)
    return scenes


def _rank(probs: Tensor, words: list[str], count: int, boost: float) -> list[list[Ranking]]:
    """Returns the `count` likeliest words for each row of `probs` [B, N, words], with their odds times `boost`.

    A column after the last word's, as for the background, is left out.
    """
    best, indices = probs[..., : len(words)].topk(min(count, len(words)))
    boosted = boost * best / (boost * best + 1 - best)

    def ranking(row_indices: list[int], confidences: list[float]) -> Ranking:
        return [(words[index], confidence) for index, confidence in zip(row_indices, confidences, strict=True)]

    images = zip(indices.tolist(), boosted.tolist(), strict=True)
    return [list(map(ranking, image_indices, confidences)) for image_indices, confidences in images]


def _likely(ranking: Ranking) -> dict[str, float]:
    return {word: confidence for word, confidence in ranking if confidence >= MIN_PROB}
