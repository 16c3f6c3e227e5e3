"""What is known about an image: a scene graph, or a detector's regions."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from vqa_core.geometry import LEFT_OF, RIGHT_OF, Box, gqa_left_edges


@dataclass(slots=True)
class SceneObject:
    """A node of a scene graph. Only a gold graph's nodes have an `id`.

    `attributes` maps a value to its confidence. `relations` maps the index of another object to the confidence of each
    relation in which this one is the subject.
    """

    name: str
    box: Box
    confidence: float = 1.0
    attributes: dict[str, float] = field(default_factory=dict)
    relations: dict[int, dict[str, float]] = field(default_factory=dict)
    id: str | None = None


@dataclass(slots=True, eq=False)
class Scene:
    """A scene graph. In a gold one, every confidence is 1.

    `attributes` belong to the whole image (`outdoors`, `cloudy`). `completeness` is the confidence
    that a fact which the graph leaves out is false. `size` is the width and height in pixels, where it is known.
    """

    objects: list[SceneObject]
    attributes: dict[str, float] = field(default_factory=dict)
    completeness: float = 1.0
    size: tuple[float, float] | None = None

    def names(self) -> list[str]:
        return [node.name for node in self.objects]

    def boxes(self) -> NDArray[np.float64]:
        """Returns the objects' boxes as [N, 4]."""
        return np.array([node.box for node in self.objects], float).reshape(-1, 4)

    def likely(self, least: float) -> "Scene":
        """Returns a scene of the objects, attributes and relations that have at least this confidence."""

        def kept(facts: dict[str, float]) -> dict[str, float]:
            return {word: round(confidence, 3) for word, confidence in facts.items() if confidence >= least}

        indices = [index for index, node in enumerate(self.objects) if node.confidence >= least]
        new_index = {old: new for new, old in enumerate(indices)}
        objects = []
        for index in indices:
            node = self.objects[index]
            edges = {new_index[other]: kept(facts) for other, facts in node.relations.items() if other in new_index}
            edges = {other: facts for other, facts in edges.items() if facts}
            objects.append(SceneObject(node.name, node.box, round(node.confidence, 3), kept(node.attributes), edges))
        return Scene(objects, kept(self.attributes), self.completeness, self.size)


def add_left_and_right(scene: Scene) -> None:
    """Adds the edges that GQA's rule gives for the boxes."""
    for left, right in np.argwhere(gqa_left_edges(scene.boxes())).tolist():
        scene.objects[left].relations.setdefault(right, {})[LEFT_OF] = 1.0
        scene.objects[right].relations.setdefault(left, {})[RIGHT_OF] = 1.0


@dataclass(slots=True, frozen=True)
class Regions:
    """A detector's output for one image: `boxes` [R, 4] scaled as `Box`, and `features` [R, D]."""

    boxes: NDArray[np.float32]
    features: NDArray[np.float32]
