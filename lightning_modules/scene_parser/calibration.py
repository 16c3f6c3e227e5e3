"""How far a scene parser's odds are raised, so that its graphs hold as many facts as gold ones."""

from collections.abc import Sequence

from models.scene_parser.decoding import Boosts
from vqa_core.scene import Scene

MIN_CONFIDENCE = 0.02
"""No fact that is less likely than this is raised to one half."""


def calibrated_boosts(scenes: Sequence[Scene], gold_scenes: Sequence[Scene], left_out: Sequence[str]) -> Boosts:
    """Returns factors for the odds under which as many names, attributes and relations pass one half as are gold.

    A right label shares its probability with its synonyms and with "no label", and the executor takes one half
    for true. Odds are never lowered. The relations in `left_out` are not counted.
    """
    return Boosts(
        names=_boost(_names(scenes), len(_names(gold_scenes))),
        attributes=_boost(_attributes(scenes), len(_attributes(gold_scenes))),
        relations=_boost(_relations(scenes, left_out), len(_relations(gold_scenes, left_out))),
    )


def _boost(confidences: list[float], gold_count: int) -> float:
    """Returns the factor for the odds that takes the last of the best `gold_count` confidences to one half."""
    best = sorted(confidences, reverse=True)[:gold_count]
    if not best:
        return 1.0
    last = max(best[-1], MIN_CONFIDENCE)
    return max(1 / last - 1, 1.0)


def _names(scenes: Sequence[Scene]) -> list[float]:
    """Returns the confidence of every object's name."""
    return [node.confidence for scene in scenes for node in scene.objects]


def _attributes(scenes: Sequence[Scene]) -> list[float]:
    """Returns the confidence of every attribute."""
    return [confidence for scene in scenes for node in scene.objects for confidence in node.attributes.values()]


def _relations(scenes: Sequence[Scene], left_out: Sequence[str]) -> list[float]:
    """Returns the confidence of every relation that is not `left_out`."""
    edges = [edge for scene in scenes for node in scene.objects for edge in node.relations.values()]
    return [confidence for edge in edges for name, confidence in edge.items() if name not in left_out]
