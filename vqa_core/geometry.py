"""What boxes alone say about objects."""

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 as shares of the image's width and height."""
SIDEWAYS = LEFT_OF, RIGHT_OF = "to the left of", "to the right of"
MIN_IOU = 0.5
"""From this overlap on, two boxes are on the same object."""


def left_of(boxes: NDArray[np.floating]) -> NDArray[np.bool_]:
    """GQA's own rule. For boxes [N, 4], entry [a, b] says that a is to the left of b."""
    x1, y1, x2, y2 = boxes.T
    centre, height = (x1 + x2) / 2, y2 - y1
    shared_height = np.minimum.outer(y2, y2) - np.maximum.outer(y1, y1)
    return (
        (shared_height > 0.55 * np.minimum.outer(height, height))
        & np.less.outer(x2, centre)
        & np.less.outer(centre, x1)
        & (x1[None] - x2[:, None] < 0.25)
    )


def iou(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.floating]:
    """Intersection over union of boxes [N, 4] and [M, 4], as [N, M]."""
    corner = np.maximum(first[:, None, :2], second[:, :2])
    shared = (np.minimum(first[:, None, 2:], second[:, 2:]) - corner).clip(min=0).prod(-1)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(-1) for boxes in (first, second)]
    return shared / (np.add.outer(*areas) - shared).clip(min=1e-12)


def centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def area(box: Box) -> float:
    return max(box[2] - box[0], 0.0) * max(box[3] - box[1], 0.0)


def measure(box: Box, name: str) -> float:
    width, height = box[2] - box[0], box[3] - box[1]
    sizes = {"width": width, "height": height, "length": max(width, height), "altitude": -centre(box)[1]}
    return sizes.get(name, area(box))


def _ramp(offset: float, span: float) -> float:
    """One half at offset 0, rising to 1 at `span` and falling to 0 at `-span`."""
    return min(max(0.5 + offset / (2 * span), 0.0), 1.0)


def position(box: Box, side: str) -> float:
    """How far a box is at the `left`, `right`, `top`, `bottom` or `middle` of the image, from 0 to 1."""
    x, y = centre(box)
    if side == "middle":
        return _ramp(0.2 - max(abs(x - 0.5), abs(y - 0.5)), 0.1)
    offsets = {"left": 0.5 - x, "right": x - 0.5, "top": 0.5 - y, "bottom": y - 0.5}
    return _ramp(offsets[side], 0.3) if side in offsets else 0.0


def _shared_sides(first: Box, second: Box) -> tuple[float, float]:
    """The width and height of the overlap. A negative one is a gap."""
    return (min(first[2], second[2]) - max(first[0], second[0]), min(first[3], second[3]) - max(first[1], second[1]))


def is_one_object(first: Box, second: Box) -> bool:
    """Whether two boxes of the same name are likely to be on one object: the smaller lies mostly in the larger."""
    width, height = _shared_sides(first, second)
    return min(width, height) > 0 and width * height > min(area(first), area(second)) / 2


def plausibility(layout: str, subject: Box, target: Box) -> float:
    """How well two boxes fit one of the lexicon's layouts of relations, from 0 to 1."""
    width, height = _shared_sides(subject, target)
    gap = max(-width, -height, 0.0)
    shared = max(width, 0.0) * max(height, 0.0)
    inside, around = shared / (area(subject) or 1.0), shared / (area(target) or 1.0)
    if min(inside, around) > 0.7:
        return 0.0  # two boxes on one object
    close, touching = max(1 - 2 * gap, 0.1), max(1 - 10 * gap, 0.05)
    (x, y), (target_x, target_y) = centre(subject), centre(target)
    apart = 1 - 0.7 * max(inside, around)
    level = 1.0 if height > 0 else 0.45
    match layout:
        case "to the left of":
            return _ramp(target_x - x, 0.05) * close * apart * level
        case "to the right of":
            return _ramp(x - target_x, 0.05) * close * apart * level
        case "above":
            return _ramp(target_y - y, 0.1) * close * (1.0 if width > 0 else 0.3)
        case "below":
            return _ramp(y - target_y, 0.1) * close * (1.0 if width > 0 else 0.3)
        case "behind":  # what is further away ends higher up in the picture
            return _ramp(target[3] - subject[3], 0.1) * close * (1 - 0.7 * inside)
        case "in front of":
            return _ramp(subject[3] - target[3], 0.1) * close * (1 - 0.7 * around)
        case "on":
            return max(_ramp(target_y - y, 0.1), inside) * touching * (1 - 0.7 * around)
        case "in":
            return max(inside, 0.1 * touching)
        case "with":
            return max(around, 0.1 * touching)
        case "holding":
            return touching * (1 - 0.7 * inside)
    return close * apart
