"""The scene parser's words, and a true graph in their indices."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vqa_core.geometry import SIDEWAYS
from vqa_core.scene import Scene


def _commonest(counts: Counter[str], size: int) -> list[str]:
    return sorted(counts, key=lambda word: (-counts[word], word))[:size]


class Vocabulary:
    """The index after the last name stands for any other name, and that after the last relation for none."""

    def __init__(self, *, names: list[str], attributes: list[str], relations: list[str]) -> None:
        self.names, self.attributes, self.relations = names, attributes, relations
        self._names, self._attributes, self._relations = (
            {word: index for index, word in enumerate(words)} for words in (names, attributes, relations)
        )

    @classmethod
    def of(cls, scenes: Iterable[Scene], *, names: int, attributes: int, relations: int, sideways: bool) -> Self:
        """The commonest words of each kind. Left and right are among the relations only with `sideways`."""
        seen: dict[str, Counter[str]] = {"names": Counter(), "attributes": Counter(), "relations": Counter()}
        for scene in scenes:
            for node in scene.objects:
                seen["names"][node.name] += 1
                seen["attributes"].update(node.attributes.keys())
                edges = (relation for found in node.relations.values() for relation in found)
                seen["relations"].update(relation for relation in edges if sideways or relation not in SIDEWAYS)
        sizes = {"names": names, "attributes": attributes, "relations": relations}
        return cls(**{kind: _commonest(seen[kind], size) for kind, size in sizes.items()})

    def words(self) -> dict[str, Any]:
        return {"names": self.names, "attributes": self.attributes, "relations": self.relations}

    def classes_of(self, names: Sequence[str]) -> NDArray[np.int64]:
        return np.array([self._names.get(name, len(self.names)) for name in names], np.int64)

    def attributes_of(self, scene: Scene) -> NDArray[np.float32]:
        """[N, attributes] of 0 and 1."""
        marks = np.zeros((len(scene.objects), max(len(self.attributes), 1)), np.float32)
        for row, node in zip(marks, scene.objects, strict=True):
            row[[self._attributes[value] for value in node.attributes if value in self._attributes]] = 1
        return marks

    def relations_of(self, scene: Scene) -> NDArray[np.int64]:
        """[N, N]. Of a pair's relations, the commonest."""
        none = len(self.relations)
        table = np.full((len(scene.objects),) * 2, none)
        for subject, node in enumerate(scene.objects):
            for target, relations in node.relations.items():
                table[subject, target] = min(self._relations.get(relation, none) for relation in relations)
        return table
