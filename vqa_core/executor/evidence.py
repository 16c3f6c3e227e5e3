"""How strongly a scene supports each fact about its objects, from 0 to 1.

A fact that the graph lists has the graph's confidence. One that it leaves out is guessed, and the
guess counts in proportion to the graph's incompleteness. So on a true graph guesses only rank near
misses, and never make anything true.
"""

from collections.abc import Iterable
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
DOING = ("activity", "pose", "sportactivity")
"""The types that "What is he doing?" may ask for."""
COMPARED_TYPES = ("color", "material", "shape")


class Evidence:
    def __init__(self, scene: Scene, matcher: Matcher) -> None:
        self.scene, self.match, self.lexicon = scene, matcher, matcher.lexicon
        self.objects = scene.objects
        self.doubt = max(1 - scene.completeness, NEAR_MISS)

    def node(self, index: int) -> SceneObject:
        return self._whole_scene() if index == WHOLE_SCENE else self.objects[index]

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
        votes = {value: fsum(n.confidence for n in self.objects if self._implies(n, value)) for value in values}
        total = fsum(votes.values())
        return {value: ENTAILED * count / total for value, count in votes.items() if count}

    def _implies(self, node: SceneObject, value: str) -> bool:
        return self.match.is_among(node.name, "implies", value)

    def named(self, name: str) -> dict[int, float]:
        """The objects that a name may refer to."""
        match = self.match.name
        return {
            index: fit * node.confidence for index, node in enumerate(self.objects) if (fit := match(name, node.name))
        }

    def values(self, index: int, kind: str) -> Scores:
        """What an object, or the scene, has of one type: its colours, its name, its side of the image."""
        node = self.node(index)
        if kind in POSITIONS:
            return {side: geometry.position(node.box, side) for side in POSITIONS[kind]}
        if index == WHOLE_SCENE and kind in SCENE_CATEGORIES:
            return self._places(SCENE_CATEGORIES[kind])
        if kind in ("name", "type", *SCENE_CATEGORIES):
            return {node.name: self._precision(node.name)}
        of_kind = self.lexicon.listed("attributes", kind)
        if not of_kind:
            return dict(node.attributes)
        values = {value: ENTAILED for value in self.lexicon.entries["implies"] if value in of_kind}
        values = {value: weight for value, weight in values.items() if self._implies(node, value)}
        if kind in DOING:
            doing = {value for other in DOING for value in self.lexicon.listed("attributes", other)}
            values |= {value: RELATED * weight for value, weight in node.attributes.items() if value in doing}
        return values | {value: weight for value, weight in node.attributes.items() if value in of_kind}

    def _precision(self, name: str) -> float:
        """Asked what something is, `broccoli` is a better answer than `food`."""
        return RELATED if self.lexicon.lemma(name) in self.lexicon.listed("answers", "vague") else 1.0

    def _places(self, category: str) -> Scores:
        """The objects that can name the whole scene, the larger the likelier, and the places that others suggest."""
        implied = [name for name in self.lexicon.entries["implies"] if category in self.lexicon.categories(name)]
        places = {name: RELATED * share for name, share in self._suggested(implied).items()}
        for node in self.objects:
            if category in self.lexicon.categories(node.name):
                score = node.confidence * self._precision(node.name) * (1 + min(geometry.area(node.box), 1.0)) / 2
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
        listed = max((self.match.attribute(value, label) * c for label, c in node.attributes.items()), default=0.0)
        if listed >= 0.5:
            return listed
        kinds = (kind,) if kind else self.lexicon.heads("attributes", value)
        rivals = {rival for each in kinds for rival in self.lexicon.listed("attributes", each)}
        has_rival = not rivals.isdisjoint(node.attributes)
        if not has_rival and self._implies(node, value):
            return ENTAILED
        return max(listed, self.doubt * (CONTRADICTED if has_rival else UNKNOWN))

    def shares(self, first: int, second: int, kind: str) -> float:
        """The belief that two objects have a value of one type in common."""
        ours, theirs = self.values(first, kind), self.values(second, kind)
        if kind == "type":
            return float(self.lexicon.lemma(self.node(first).name) == self.lexicon.lemma(self.node(second).name))
        common = max((min(weight, theirs[value]) for value, weight in ours.items() if value in theirs), default=0.0)
        return max(common, self.doubt * (CONTRADICTED if ours and theirs else UNKNOWN))

    def related(self, subject: int, relation: str, target: int) -> float:
        """The belief that `subject` stands in a relation to `target`."""
        if subject == target:
            return 0.0
        if relation.startswith("same "):
            return self.shares(subject, target, relation.removeprefix("same "))
        first, second = self.node(subject), self.node(target)
        belief = self.doubt * ENTAILED * geometry.plausibility(self.match.layout(relation), first.box, second.box)
        for direction, edges in enumerate((first.relations.get(target), second.relations.get(subject))):
            for label, confidence in (edges or {}).items():
                belief = max(belief, self.match.relation(relation, label)[direction] * confidence)
        return belief
