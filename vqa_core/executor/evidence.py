"""How strongly a scene supports each fact about its objects, from 0 to 1.

A fact that the graph lists has the graph's confidence. One that it leaves out is guessed, and the
guess counts in proportion to the graph's incompleteness. So on a gold graph guesses only rank near
misses, and never make anything true.
"""

from collections.abc import Iterable
from functools import cached_property
from math import fsum

from vqa_core import geometry
from vqa_core.executor.matching import ENTAILED, RELATED, Matcher
from vqa_core.lexicon import SCENE_CATEGORIES
from vqa_core.scene import Scene, SceneObject

Scores = dict[str, float]
WHOLE_SCENE = -1
"""The index of what `select: scene` selects."""

NEAR_MISS = 0.05
"""The weight that a guess keeps on a complete graph."""
UNKNOWN, CONTRADICTED = 0.5, 0.15
"""Guesses for an unlisted attribute, without and with a rival value of its type on the object."""
POSITIONS = {"hposition": ("left", "right"), "vposition": ("top", "bottom")}
COMPARED_TYPES = ("color", "material", "shape")


class Evidence:
    def __init__(self, scene: Scene, matcher: Matcher) -> None:
        self.scene, self.match, self.lexicon = scene, matcher, matcher.lexicon
        self.objects = scene.objects
        self.doubt = max(1 - scene.completeness, NEAR_MISS)

    def node(self, index: int) -> SceneObject:
        return self._whole_scene if index == WHOLE_SCENE else self.objects[index]

    def salience(self, index: int) -> float:
        """Among equal matches the larger is meant. On a gold graph, size never outweighs a better match."""
        size = geometry.area(self.node(index).box)
        return 1 + self.doubt / 2 * (size**0.5 if size < 1 else 1.0)

    @cached_property
    def _whole_scene(self) -> SceneObject:
        """The image as one object. Its weather is also the sky's, and its objects suggest its location."""
        attributes: Scores = {}
        for node in self.objects:
            if node.name == "sky":
                attributes |= node.attributes
        locations = self.lexicon.listed("attributes", "location")
        if self.scene.attributes.keys().isdisjoint(locations):
            attributes |= self._suggested(locations)
        return SceneObject("scene", (0.0, 0.0, 1.0, 1.0), attributes=attributes | self.scene.attributes)

    def _suggested(self, values: Iterable[str]) -> Scores:
        """Each value's share of the objects that imply one of them."""
        voters: dict[str, list[float]] = {value: [] for value in values}
        for node in self.objects:
            for value in self.match.implications(node.name):
                if value in voters:
                    voters[value].append(node.confidence)
        votes = {value: fsum(confidences) for value, confidences in voters.items()}
        total = fsum(votes.values())
        return {value: ENTAILED * count / total for value, count in votes.items() if count}

    def named(self, name: str) -> dict[int, float]:
        """The objects that a name may refer to."""
        match = self.match.name_fit(name)
        return {index: fit * node.confidence for index, node in enumerate(self.objects) if (fit := match(node.name))}

    def values(self, index: int, kind: str) -> Scores:
        """What an object, or the scene, has of one type: its colours, its name, its side of the image."""
        node = self.node(index)
        if kind in POSITIONS:
            return {side: geometry.position(node.box, side) for side in POSITIONS[kind]}
        if index == WHOLE_SCENE and kind in SCENE_CATEGORIES:
            return self._places(SCENE_CATEGORIES[kind])
        if kind in ("name", "type", *SCENE_CATEGORIES):
            return {node.name: self.match.precision(node.name)}
        if not (typed := self.match.typed(kind)):
            return dict(node.attributes)
        listed = {value: typed[value] * weight for value, weight in node.attributes.items() if value in typed}
        return self.match.implied(kind, node.name) | listed

    def _places(self, category: str) -> Scores:
        """The objects that can name the whole scene, the larger the likelier, and the places that others suggest."""
        implied = [name for name in self.lexicon.entries["implies"] if category in self.lexicon.categories(name)]
        places = {name: RELATED * share for name, share in self._suggested(implied).items()}
        for node in self.objects:
            if category in self.lexicon.categories(node.name):
                score = node.confidence * self.match.precision(node.name) * (1 + min(geometry.area(node.box), 1.0)) / 2
                places[node.name] = max(places.get(node.name, 0.0), score)
        return places

    def has(self, index: int, kind: str, value: str) -> float:
        """The belief that an object has a value. `kind` may be empty."""
        node = self.node(index)
        if kind in POSITIONS:
            return geometry.position(node.box, value)
        if index == WHOLE_SCENE and kind in SCENE_CATEGORIES:
            suggested = self._places(SCENE_CATEGORIES[kind]).get(value, 0.0)
            return max([suggested, *self.named(value).values()])
        if kind == "name" or kind in SCENE_CATEGORIES:
            return self.match.name(value, node.name)
        listed = max([0.0] + [self.match.attribute(value, label) * c for label, c in node.attributes.items()])
        if listed >= 0.5:
            return listed
        has_rival = not self.match.rivals(kind, value).isdisjoint(node.attributes)
        if not has_rival and value in self.match.implications(node.name):
            return ENTAILED
        return max(listed, self.doubt * (CONTRADICTED if has_rival else UNKNOWN))

    def shares(self, first: int, second: int, kind: str) -> float:
        """The belief that two objects have a value of one type in common."""
        ours, theirs = self.values(first, kind), self.values(second, kind)
        if kind == "type":
            return float(self.match.noun(self.node(first).name).lemma == self.match.noun(self.node(second).name).lemma)
        common = max((min(weight, theirs[value]) for value, weight in ours.items() if value in theirs), default=0.0)
        return max(common, self.doubt * (CONTRADICTED if ours and theirs else UNKNOWN))

    def related(self, anchor: int, relation: str, role: str, others: Iterable[int]) -> list[float]:
        """The belief that each of `others` is the subject (`s`) or the object (`o`) of a relation with `anchor`."""
        if relation.startswith("same "):
            kind = relation.removeprefix("same ")
            return [self.shares(index, anchor, kind) if index != anchor else 0.0 for index in others]
        ours, layout, guess = self.node(anchor), self.match.layout(relation), self.doubt * ENTAILED
        outward, inward = (0, 1) if role == "o" else (1, 0)
        beliefs = []
        for index in others:
            other = self.objects[index]
            subject, target = (ours, other) if role == "o" else (other, ours)
            belief = guess * geometry.plausibility(layout, subject.box, target.box)
            if index in ours.relations:
                belief = self._with_edges(belief, relation, ours.relations[index], outward)
            if anchor in other.relations:
                belief = self._with_edges(belief, relation, other.relations[anchor], inward)
            beliefs.append(belief if index != anchor else 0.0)
        return beliefs

    def _with_edges(self, belief: float, relation: str, edges: Scores, direction: int) -> float:
        """`direction` is 0 for edges that point as the question does, and 1 for those that point back."""
        for label, confidence in edges.items():
            if (listed := self.match.relation(relation, label)[direction] * confidence) > belief:
                belief = listed
        return belief
