"""What boxes alone say about objects.

The executor asks about millions of boxes, so `if` stands in for `min` and `max`, which take several times as long.
"""

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 as shares of the image's width and height."""
LEFT_OF = "to the left of"
RIGHT_OF = "to the right of"
SIDEWAYS = (LEFT_OF, RIGHT_OF)
MIN_IOU = 0.5
"""From this overlap on, two boxes are on the same object."""


def gqa_left_edges(boxes: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Applies GQA's rule to boxes [N, 4]. Entry [a, b] of the result says that a is to the left of b."""
    x1, y1, x2, y2 = boxes.T
    centre = (x1 + x2) / 2
    height = y2 - y1
    shared_height = np.minimum.outer(y2, y2) - np.maximum.outer(y1, y1)
    return (
        (shared_height > 0.55 * np.minimum.outer(height, height))
        & np.less.outer(x2, centre)
        & np.less.outer(centre, x1)
        & (x1[None] - x2[:, None] < 0.25)
    )


def iou(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.floating]:
    """Returns the intersection over union of boxes [N, 4] and [M, 4], as [N, M]."""
    corner = np.maximum(first[:, None, :2], second[:, :2])
    shared = (np.minimum(first[:, None, 2:], second[:, 2:]) - corner).clip(min=0).prod(-1)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(-1) for boxes in (first, second)]
    return shared / (np.add.outer(*areas) - shared).clip(min=1e-12)


def centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def area(box: Box) -> float:
    x1, y1, x2, y2 = box
    return (x2 - x1) * (y2 - y1) if x2 > x1 and y2 > y1 else 0.0


def measure(box: Box, name: str) -> float:
    """Returns a box's `width`, `height`, `length`, `altitude`, `rightness` or `closeness`, and else its area.

    What ends lower in the picture is taken to be closer.
    """
    width = box[2] - box[0]
    height = box[3] - box[1]
    x, y = centre(box)
    sizes = {"width": width, "height": height, "length": max(width, height)}
    places = {"altitude": -y, "rightness": x, "closeness": box[3]}
    return (sizes | places).get(name, area(box))


def _ramp(offset: float, span: float) -> float:
    """Returns one half at offset 0, rising to 1 at `span` and falling to 0 at `-span`."""
    if offset <= -span:
        return 0.0
    if offset >= span:
        return 1.0
    return 0.5 + offset / (2 * span)


def position(box: Box, side: str) -> float:
    """Returns how far a box is at the `left`, `right`, `top`, `bottom` or `middle` of the image, from 0 to 1."""
    x, y = centre(box)
    if side == "middle":
        return _ramp(0.2 - max(abs(x - 0.5), abs(y - 0.5)), 0.1)
    offsets = {"left": 0.5 - x, "right": x - 0.5, "top": 0.5 - y, "bottom": y - 0.5}
    return _ramp(offsets[side], 0.3) if side in offsets else 0.0


def shared_sides(first: Box, second: Box) -> tuple[float, float]:
    """Returns the width and height of two boxes' overlap. A negative one is a gap."""
    x1, y1, x2, y2 = first
    u1, v1, u2, v2 = second
    width = (x2 if x2 < u2 else u2) - (x1 if x1 > u1 else u1)
    height = (y2 if y2 < v2 else v2) - (y1 if y1 > v1 else v1)
    return width, height


def shared_area(first: Box, second: Box) -> float:
    width, height = shared_sides(first, second)
    return width * height if width > 0 and height > 0 else 0.0


def is_one_object(first: Box, second: Box) -> bool:
    """Whether two boxes of the same name are likely to be on one object: the smaller lies mostly in the larger."""
    return shared_area(first, second) > min(area(first), area(second)) / 2
