"""Relations whose meaning is geometry, as exact rules on two boxes.

Each rule gives a probability, since a box is only roughly placed. A rule and its opposite sum to one.
"""

from collections.abc import Callable
from math import hypot, log, tanh

from vqa_core.geometry import LEFT_OF, RIGHT_OF, Box, centre, measure, shared_sides

Rule = Callable[[Box, Box], float]

PLACE_ERROR = 0.07
"""How far off a box's centre typically is, as a share of the image's side."""
SIZE_ERROR = 0.1
"""How far off the log of a box's size typically is."""
NEAR_GAP = 0.2
"""Boxes with a smaller gap between them are near, and the others far."""
_TINY = 1e-6


def _surely_positive(margin: float, error: float) -> float:
    """Returns the logistic function of `margin / error`."""
    return (1 + tanh(margin / error / 2)) / 2


def left_of(subject: Box, target: Box) -> float:
    return _surely_positive(centre(target)[0] - centre(subject)[0], PLACE_ERROR)


def above(subject: Box, target: Box) -> float:
    return _surely_positive(centre(target)[1] - centre(subject)[1], PLACE_ERROR)


def near(subject: Box, target: Box) -> float:
    width, height = shared_sides(subject, target)
    gap = hypot(min(width, 0.0), min(height, 0.0))
    return _surely_positive(NEAR_GAP - gap, PLACE_ERROR)


def _exceeding_in(size: str) -> Rule:
    """Returns the rule that the subject has more of a size, such as `area`, than the target."""

    def exceeds(subject: Box, target: Box) -> float:
        ratio = max(measure(subject, size), _TINY) / max(measure(target, size), _TINY)
        return _surely_positive(log(ratio), SIZE_ERROR)

    return exceeds


def _opposite(rule: Rule) -> Rule:
    return lambda subject, target: 1 - rule(subject, target)


RULES: dict[str, Rule] = {
    LEFT_OF: left_of,
    RIGHT_OF: _opposite(left_of),
    "above": above,
    "below": _opposite(above),
    "near": near,
    "far from": _opposite(near),
    "larger than": _exceeding_in("area"),
    "smaller than": _opposite(_exceeding_in("area")),
    "taller than": _exceeding_in("height"),
    "wider than": _exceeding_in("width"),
    "narrower than": _opposite(_exceeding_in("width")),
}
"""The lexicon's table `geometry` lists the other wordings of each."""
