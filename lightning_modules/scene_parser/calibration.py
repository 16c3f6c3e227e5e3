"""How far a scene parser's odds are raised, so that its graphs hold as many facts as gold ones."""

from collections.abc import Sequence

from vqa_core.scene import Scene


def calibrated_boosts(scenes: Sequence[Scene], gold_scenes: Sequence[Scene], left_out: Sequence[str]) -> list[float]:
    """Factors for the odds of names, attributes and relations, under which as many pass one half as are gold.

    A right label shares its probability with its synonyms and with "no label", and the executor takes one half
    for true. Odds are never lowered.
    """
    boosts = []
    for ours, gold in zip(_confidences(scenes, left_out), _confidences(gold_scenes, left_out), strict=True):
        best = sorted(ours, reverse=True)[: len(gold)]
        boosts.append(max(1 / max(best[-1], 0.02) - 1, 1.0) if best else 1.0)
    return boosts


def _confidences(scenes: Sequence[Scene], left_out: Sequence[str]) -> list[list[float]]:
    """Those of the names, of the attributes, and of the relations."""
    nodes = [node for scene in scenes for node in scene.objects]
    edges = [edge for node in nodes for edge in node.relations.values()]
    return [
        [node.confidence for node in nodes],
        [confidence for node in nodes for confidence in node.attributes.values()],
        [confidence for edge in edges for name, confidence in edge.items() if name not in left_out],
    ]
