"""Between a detector's regions and the nodes of a scene graph."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vqa_core.geometry import MIN_IOU, iou
from vqa_core.scene import Scene, SceneObject, add_left_and_right

Label = tuple[str, float]
"""A detector's best class for a region, and its score."""


def _confidence(score: float) -> float:
    """Turns a detector's score into a confidence of at least one half.

    A score is a share among hundreds of near-synonyms, so even a weak winner is more likely true than not.
    """
    return (1 + score) / 2


def scene_from_regions(boxes: NDArray[np.float32], names: Sequence[Label], attributes: Sequence[Label]) -> Scene:
    """Returns a scene with a node for each region, in order, and with GQA's left and right as its only edges."""
    objects = []
    for box, (name, score), (attribute, attribute_score) in zip(boxes.tolist(), names, attributes, strict=True):
        objects.append(SceneObject(name, tuple(box), _confidence(score), {attribute: _confidence(attribute_score)}))
    scene = Scene(objects, completeness=0.0)
    add_left_and_right(scene)
    return scene


def best_overlaps(boxes: NDArray[np.floating], others: NDArray[np.floating]) -> NDArray[np.int64]:
    """Returns, for each box, the index of the other that it overlaps most, or -1 if none overlaps it enough."""
    if not len(others):
        return np.full(len(boxes), -1)
    overlaps = iou(boxes, others)
    return np.where(overlaps.max(1) >= MIN_IOU, overlaps.argmax(1), -1)


def match_regions(nodes: Sequence[SceneObject], boxes: NDArray[np.float32]) -> list[int]:
    """Returns the indices of the regions that best overlap some nodes. A node that none overlaps enough has none."""
    if not nodes:
        return []
    regions = best_overlaps(np.array([node.box for node in nodes]), boxes)
    return sorted(set(regions.tolist()) - {-1})
