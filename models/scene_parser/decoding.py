"""From the graph heads' logits to Scenes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from models.scene_parser.graph import Graphs, Nodes
from models.scene_parser.vocabulary import SceneVocabulary
from vqa_core.scene import Scene, SceneObject, add_left_and_right

KEPT_ATTRIBUTES, KEPT_RELATIONS = 6, 2
"""For each node, and for each proposed pair."""
MIN_PROB = 0.02
"""Less likely attributes are left out, and so are a pair's relations after its first."""


def _best(probs: Tensor, words: list[str], count: int, boost: float) -> list[list[list[tuple[str, float]]]]:
    """[B, N, words] to each row's likeliest words with their confidences. `boost` multiplies the odds."""
    values, indices = probs[..., : len(words)].topk(min(count, len(words)))
    values = boost * values / (boost * values + 1 - values)
    return [
        [[(words[index], value) for index, value in zip(*row, strict=True)] for row in zip(*image, strict=True)]
        for image in zip(indices.tolist(), values.tolist(), strict=True)
    ]


def decode(
    nodes: Nodes,
    graphs: Graphs,
    vocabulary: SceneVocabulary,
    *,
    boosts: Sequence[float],
    by_rule: bool,
    given: Sequence[Scene] | None = None,
) -> list[Scene]:
    """`boosts` multiply the odds of names, attributes and relations. `by_rule` adds left and right from the boxes.

    The names in `given` pass through, also those outside the vocabulary.
    """
    names = _best(graphs.classes.float().softmax(-1), vocabulary.names, 1, boosts[0])
    attributes = _best(graphs.attributes.float().sigmoid(), vocabulary.attributes, KEPT_ATTRIBUTES, boosts[1])
    relations = _best(graphs.relations.float().softmax(-1), vocabulary.relations, KEPT_RELATIONS, boosts[2])
    edges = torch.stack(graphs.edges[:3], -1).tolist()
    scenes = []
    for image, (boxes, count) in enumerate(zip(nodes.boxes.tolist(), nodes.is_node.sum(1).tolist(), strict=True)):
        objects = []
        for index, box in enumerate(boxes[:count]):
            name, confidence = (given[image].objects[index].name, 1.0) if given else names[image][index][0]
            likely = {word: prob for word, prob in attributes[image][index] if prob >= MIN_PROB}
            objects.append(SceneObject(name, tuple(box), confidence, likely))
        for (subject, target, is_kept), best in zip(edges[image], relations[image], strict=True):
            if is_kept and best:
                objects[subject].relations[target] = dict(best[:1] + [b for b in best[1:] if b[1] >= MIN_PROB])
        scenes.append(Scene(objects, completeness=0.0))
        if by_rule:
            add_left_and_right(scenes[-1])
    return scenes
