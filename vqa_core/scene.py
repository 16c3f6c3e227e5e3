"""What is known about an image: a scene graph, or a detector's regions."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 as shares of the image's width and height."""


@dataclass(slots=True)
class SceneObject:
    """A node. `attributes` maps a value to its confidence; `relations` maps the index of another
    object to the confidence of each relation in which this one is the subject."""

    name: str
    box: Box
    confidence: float = 1.0
    attributes: dict[str, float] = field(default_factory=dict)
    relations: dict[int, dict[str, float]] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Scene:
    """A scene graph. In a true one, every confidence is 1.

    `attributes` belong to the whole image (`outdoors`, `cloudy`). `completeness` is the confidence
    that a fact which the graph leaves out is false.
    """

    objects: list[SceneObject]
    attributes: dict[str, float] = field(default_factory=dict)
    completeness: float = 1.0


@dataclass(slots=True)
class Regions:
    """A detector's output for one image: `boxes` [R, 4] scaled as `Box`, and `features` [R, D]."""

    boxes: NDArray[np.float32]
    features: NDArray[np.float32]
