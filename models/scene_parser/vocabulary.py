"""The scene parser's words, and a gold graph in their indices."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vqa_core.geometry import SIDEWAYS
from vqa_core.language.lexicon import Lexicon, built_in_entries
from vqa_core.scene import Scene


def _commonest(counts: Counter[str], size: int) -> list[str]:
    return sorted(counts, key=lambda word: (-counts[word], word))[:size]


class SceneVocabulary:
    """The index after the last name stands for any other name, and that after the last relation for none.

    `categories` list the names that they cover, also those outside the vocabulary. They let the heads carry over to
    a rare name what they learned of its kind.
    """

    def __init__(
        self, *, names: list[str], attributes: list[str], relations: list[str], categories: dict[str, list[str]]
    ) -> None:
        self.names, self.attributes, self.relations, self.categories = names, attributes, relations, categories
        self._categories: dict[str, list[int]] = defaultdict(list)
        for index, members in enumerate(categories.values()):
            for name in members:
                self._categories[name].append(index)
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
        words = {kind: _commonest(seen[kind], size) for kind, size in sizes.items()}
        lexicon, categories = Lexicon(built_in_entries()), defaultdict(list)
        for name in sorted({*words["names"], *lexicon.names, *map(lexicon.plural, lexicon.names)}):
            for category in sorted(
                {lexicon.lemma(name), *lexicon.categories(name)} & lexicon.entries["categories"].keys()
            ):
                categories[category].append(name)
        return cls(**words, categories=dict(categories))

    def words(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "attributes": self.attributes,
            "relations": self.relations,
            "categories": self.categories,
        }

    def classes_of(self, names: Sequence[str]) -> NDArray[np.int64]:
        return np.array([self._names.get(name, len(self.names)) for name in names], np.int64)

    def categories_of(self, names: Sequence[str]) -> NDArray[np.float32]:
        """[N, categories] of 0 and 1."""
        marks = np.zeros((len(names), len(self.categories)), np.float32)
        for row, name in zip(marks, names, strict=True):
            row[self._categories.get(name, [])] = 1
        return marks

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
