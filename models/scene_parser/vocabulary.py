"""The scene parser's words, and a gold graph in their indices."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from vqa_core.geometry import SIDEWAYS
from vqa_core.language.lexicon import Lexicon, built_in_entries
from vqa_core.scene import Scene


class SceneWords(TypedDict):
    """A `SceneVocabulary` as the plain data that a checkpoint stores."""

    names: list[str]
    attributes: list[str]
    relations: list[str]
    categories: dict[str, list[str]]


def _commonest(counts: Counter[str], size: int) -> list[str]:
    """Returns the `size` commonest words. Ties go by the alphabet."""
    return sorted(counts, key=lambda word: (-counts[word], word))[:size]


def _indices(words: list[str]) -> dict[str, int]:
    return {word: index for index, word in enumerate(words)}


def _members_by_category(names: list[str]) -> dict[str, list[str]]:
    """Returns the names that each of the built-in lexicon's categories covers, among these and the lexicon's own."""
    lexicon = Lexicon(built_in_entries())
    members = defaultdict(list)
    for name in sorted({*names, *lexicon.names, *map(lexicon.plural, lexicon.names)}):
        covering = {lexicon.lemma(name), *lexicon.categories(name)} & lexicon.entries["categories"].keys()
        for category in sorted(covering):
            members[category].append(name)
    return dict(members)


class SceneVocabulary:
    """The names, attributes and relations that a scene parser knows, in the order of its outputs.

    The index after the last name stands for any other name, and that after the last relation for none.

    `categories` list the names that they cover, also those outside the vocabulary. They let the heads carry over to
    a rare name what they learned of its kind.
    """

    def __init__(
        self, *, names: list[str], attributes: list[str], relations: list[str], categories: dict[str, list[str]]
    ) -> None:
        self.names = names
        self.attributes = attributes
        self.relations = relations
        self.categories = categories
        self._names = _indices(names)
        self._attributes = _indices(attributes)
        self._relations = _indices(relations)
        self._categories: dict[str, list[int]] = defaultdict(list)
        for index, members in enumerate(categories.values()):
            for name in members:
                self._categories[name].append(index)

    @classmethod
    def of(cls, scenes: Iterable[Scene], *, names: int, attributes: int, relations: int, sideways: bool) -> Self:
        """Returns the scenes' commonest words, at most so many of each kind.

        Left and right are among the relations only with `sideways`.
        """
        name_counts: Counter[str] = Counter()
        attribute_counts: Counter[str] = Counter()
        relation_counts: Counter[str] = Counter()
        for scene in scenes:
            for node in scene.objects:
                name_counts[node.name] += 1
                attribute_counts.update(node.attributes.keys())
                relation_counts.update(chain.from_iterable(node.relations.values()))
        if not sideways:
            for relation in SIDEWAYS:
                del relation_counts[relation]
        kept_names = _commonest(name_counts, names)
        return cls(
            names=kept_names,
            attributes=_commonest(attribute_counts, attributes),
            relations=_commonest(relation_counts, relations),
            categories=_members_by_category(kept_names),
        )

    def words(self) -> SceneWords:
        """Returns the constructor's arguments."""
        return {
            "names": self.names,
            "attributes": self.attributes,
            "relations": self.relations,
            "categories": self.categories,
        }

    def classes_of(self, names: Sequence[str]) -> NDArray[np.int64]:
        """Returns each name's index [N]."""
        return np.array([self._names.get(name, len(self.names)) for name in names], np.int64)

    def categories_of(self, names: Sequence[str]) -> NDArray[np.float32]:
        """Returns [N, categories], which is 1 where a category covers a name."""
        marks = np.zeros((len(names), len(self.categories)), np.float32)
        for row, name in zip(marks, names, strict=True):
            row[self._categories.get(name, [])] = 1
        return marks

    def attributes_of(self, scene: Scene) -> NDArray[np.float32]:
        """Returns [N, attributes], which is 1 where an object has an attribute. It has one column at least."""
        marks = np.zeros((len(scene.objects), max(len(self.attributes), 1)), np.float32)
        for row, node in zip(marks, scene.objects, strict=True):
            row[[self._attributes[value] for value in node.attributes if value in self._attributes]] = 1
        return marks

    def relations_of(self, scene: Scene) -> NDArray[np.int64]:
        """Returns the index [N, N] of each ordered pair's relation. Of several, it is the commonest."""
        none = len(self.relations)
        table = np.full((len(scene.objects), len(scene.objects)), none)
        for subject, node in enumerate(scene.objects):
            for target, relations in node.relations.items():
                table[subject, target] = min(self._relations.get(relation, none) for relation in relations)
        return table
