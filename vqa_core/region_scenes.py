"""Between a detector's regions and the nodes of a scene graph."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vqa_core.geometry import LEFT_OF, RIGHT_OF, iou, left_of
from vqa_core.scene import Scene, SceneObject

Label = tuple[str, float]
"""A detector's best class for a region, and its score."""

MIN_IOU = 0.5


def _confidence(score: float) -> float:
    """A score is a share among hundreds of near-synonyms. The winner is taken as more likely true than not."""
    return (1 + score) / 2


def scene_from_regions(boxes: NDArray[np.float32], names: Sequence[Label], attributes: Sequence[Label]) -> Scene:
    """A node for each region, in order, and GQA's left and right as the only edges."""
    objects = [
        SceneObject(name, (x1, y1, x2, y2), _confidence(score), {attribute: _confidence(attribute_score)})
        for (x1, y1, x2, y2), (name, score), (attribute, attribute_score) in zip(
            boxes.tolist(), names, attributes, strict=True
        )
    ]
    for left, right in np.argwhere(left_of(boxes)).tolist():
        objects[left].relations[right] = {LEFT_OF: 1.0}
        objects[right].relations[left] = {RIGHT_OF: 1.0}
    return Scene(objects, completeness=0.0)


def match_regions(nodes: Sequence[SceneObject], boxes: NDArray[np.float32]) -> list[int]:
    """The regions that best overlap some nodes. A node that none overlaps enough has no region."""
    if not nodes or not len(boxes):
        return []
    overlaps = iou(np.array([node.box for node in nodes]), boxes)
    return sorted(set(overlaps.argmax(1)[overlaps.max(1) >= MIN_IOU].tolist()))
