"""The predicates: the probability of each name, attribute and relation of a scene's objects.

A fact that the graph lists has the graph's confidence. One that it leaves out is guessed, and the
guess counts in proportion to the graph's incompleteness. So on a gold graph guesses only rank near
misses, and never make anything true. A subclass may take any predicate from another scorer.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from math import fsum

import numpy as np

from vqa_core import geometry
from vqa_core.executor.box_relations import BoxRelations, built_in_relations
from vqa_core.executor.matching import DISTANT, ENTAILED, RELATED, Matcher
from vqa_core.executor.selection import Determiner, Selection, Weights, best_of
from vqa_core.language.lexicon import SCENE_CATEGORIES
from vqa_core.record import TraceStep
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


SURE = 1.05
"""Stands for 1 in odds, so that a certain object has finite ones."""
SIZE_PREFERENCE = 0.25
"""Among equal matches the larger is meant: on an uncertain scene, the odds grow with this power of the area."""


class Evidence:
    """The predicates for one run of a program.

    Of the things that the program takes for granted, it notes the weight of the `weakest_granted`, and the
    `absence` of those that are `missing`. It also notes the `unknown_relations`, which no scorer has a meaning for.
    """

    def __init__(self, scene: Scene, matcher: Matcher, box_relations: BoxRelations | None = None) -> None:
        self.scene = scene
        self.objects = scene.objects
        self.match = matcher
        self.lexicon = matcher.lexicon
        self.box_relations = box_relations or built_in_relations()
        self.doubt = max(1 - scene.completeness, NEAR_MISS)
        self.weakest_granted = 1.0
        self.missing: dict[str, float] = {}
        self.unknown_relations: list[str] = []

    def node(self, index: int) -> SceneObject:
        """Returns the object at an index, or the whole scene as one object."""
        return self._whole_scene if index == WHOLE_SCENE else self.objects[index]

    def select(self, name: str) -> Selection:
        """Returns the objects of a name. If just one of them is meant, each is that one in proportion to its odds."""
        weights = {WHOLE_SCENE: 1.0} if name == "scene" else self.named(name)
        power = self.sharpness(name)
        odds = {index: (weight / (SURE - weight)) ** power * self._salience(index) for index, weight in weights.items()}
        return Selection(name, weights, odds)

    def sharpness(self, name: str) -> float:
        """Returns the exponent of a name's odds. The higher it is, the more surely the best match is the one meant."""
        return 1.0

    def _salience(self, index: int) -> float:
        """Returns a factor that favours larger objects, as far as the scene is in doubt."""
        return (geometry.area(self.node(index).box) + 1e-4) ** (SIZE_PREFERENCE * self.doubt)

    def take_for_granted(self, selection: Selection, determiner: Determiner = Determiner.THE) -> Selection:
        """Gives a selection a determiner, if it has none. An incomplete graph's best match is trusted."""
        if selection.determiner is not Determiner.SOME:
            return selection
        best = best_of(selection.weights)
        self.weakest_granted = min(self.weakest_granted, best)
        absence = self.absence(selection)
        if absence:
            self.missing[selection.description] = absence
            return replace(selection, determiner=determiner, standing=0.0)
        standing = best / max(best, self.scene.completeness) if best > 0 else 0.0
        return replace(selection, determiner=determiner, standing=standing)

    def absence(self, selection: Selection) -> float:
        """Returns the probability that nothing fits a description, or 0 if something in the scene comes near it."""
        best = best_of(selection.weights)
        return 1 - best if best <= DISTANT else 0.0

    def account_of_missing(self) -> list[TraceStep]:
        """Returns a step of the trace for each thing that was taken for granted and not found."""
        steps = []
        for thing in self.missing:
            last_word = thing.rpartition(" ")[2]
            verb = "was" if self.lexicon.singular(last_word) == last_word else "were"
            steps.append(TraceStep(f"look for the {thing}", f"no {thing} {verb} found"))
        return steps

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
        """Returns each value's share of the objects that imply one of them."""
        voters: dict[str, list[float]] = {value: [] for value in values}
        for node in self.objects:
            for value in self.match.implications(node.name):
                if value in voters:
                    voters[value].append(node.confidence)
        votes = {value: fsum(confidences) for value, confidences in voters.items()}
        total = fsum(votes.values())
        return {value: ENTAILED * count / total for value, count in votes.items() if count}

    def named(self, name: str) -> Weights:
        """Returns the probability that each object has the name, for those that may."""
        match = self.match.name_fit(name)
        fits = [match(node.name) for node in self.objects]
        return {index: fit * self.objects[index].confidence for index, fit in enumerate(fits) if fit}

    def values(self, index: int, kind: str) -> Scores:
        """Returns what an object, or the scene, has of one type: its colours, its name, its side of the image."""
        node = self.node(index)
        if kind in POSITIONS:
            return {side: geometry.position(node.box, side) for side in POSITIONS[kind]}
        if index == WHOLE_SCENE and kind in SCENE_CATEGORIES:
            return self._places(SCENE_CATEGORIES[kind])
        if kind in ("name", "type", *SCENE_CATEGORIES):
            return {node.name: self.match.precision(node.name)}
        typed = self.match.typed(kind)
        if not typed:
            return dict(node.attributes)
        listed = {value: typed[value] * weight for value, weight in node.attributes.items() if value in typed}
        return self.match.implied(kind, node.name) | listed

    def _places(self, category: str) -> Scores:
        """Returns the objects that can name the whole scene, the larger the likelier, and the places that others
        suggest.
        """
        implied = [name for name in self.lexicon.entries["implies"] if category in self.lexicon.categories(name)]
        places = {name: RELATED * share for name, share in self._suggested(implied).items()}
        for node in self.objects:
            if category in self.lexicon.categories(node.name):
                score = node.confidence * self.match.precision(node.name) * (1 + min(geometry.area(node.box), 1.0)) / 2
                places[node.name] = max(places.get(node.name, 0.0), score)
        return places

    def has(self, index: int, kind: str, value: str) -> float:
        """Returns the belief that an object has a value. `kind` may be empty."""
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
        """Returns the belief that two objects have a value of one type in common."""
        ours, theirs = self.values(first, kind), self.values(second, kind)
        if kind == "type":
            return float(self.match.noun(self.node(first).name).lemma == self.match.noun(self.node(second).name).lemma)
        common = max((min(weight, theirs[value]) for value, weight in ours.items() if value in theirs), default=0.0)
        return max(common, self.doubt * (CONTRADICTED if ours and theirs else UNKNOWN))

    def linked(self, selection: Selection, relation: str, role: str, other: Selection) -> Weights:
        """Returns the probability that each selected object has a relation with `other`, under that one's determiner.
        `role` says whether it is the subject (`s`) or the object (`o`).
        """
        beliefs = self.related(list(selection.weights), relation, role, list(other.weights))
        return {index: other.narrowed(row).truth() for index, row in beliefs.items()}

    def related(
        self, ours: Sequence[int], relation: str, role: str, theirs: Sequence[int], trust_in_rules: float = 1.0
    ) -> dict[int, Weights]:
        """Returns, for each of `ours`, the probability that it has the `role` in a relation with each of `theirs`.

        A rule is exact, but GQA's questions mean its own edges, which are fewer: those lower `trust_in_rules`.
        """
        if relation.startswith("same "):
            kind = relation.removeprefix("same ")
            return {a: {b: self.shares(a, b, kind) if a != b else 0.0 for b in theirs} for a in ours}
        beliefs = self.from_boxes(ours, relation, role, theirs)
        trust = trust_in_rules if self.match.rule(relation) else self.doubt
        for a, row in beliefs.items():
            for b, belief in row.items():
                subject, target = (a, b) if role == "s" else (b, a)
                row[b] = self._with_edges(trust * belief, subject, relation, target) if a != b else 0.0
        return beliefs

    def from_boxes(self, ours: Sequence[int], relation: str, role: str, theirs: Sequence[int]) -> dict[int, Weights]:
        """Returns what the boxes alone say of a relation: by its rule, or else by the learned scorer."""
        rule = self.match.rule(relation)
        if rule:
            oriented = rule if role == "s" else lambda a, b: rule(b, a)
            return {a: {b: oriented(self.node(a).box, self.node(b).box) for b in theirs} for a in ours}
        if self.lexicon.heads("relations", self.match.relation_text(relation).relation):
            return self.typicality(ours, relation, role, theirs)
        if not any(relation in edges for node in self.objects for edges in node.relations.values()):
            self.unknown_relations.append(relation)
        return {a: dict.fromkeys(theirs, UNKNOWN) for a in ours}

    def typicality(self, ours: Sequence[int], relation: str, role: str, theirs: Sequence[int]) -> dict[int, Weights]:
        """Returns the learned scorer's probability: how much each pair of boxes looks like those that have the
        relation.
        """
        text = self.match.relation_text(relation)
        text = text if role == "s" else text._replace(is_swapped=not text.is_swapped)
        boxes = (np.array([self.node(index).box for index in each]).reshape(-1, 4) for each in (ours, theirs))
        rows = self.box_relations.probabilities(text, *boxes).tolist()
        return {a: dict(zip(theirs, row, strict=True)) for a, row in zip(ours, rows, strict=True)}

    def _with_edges(self, belief: float, subject: int, relation: str, target: int) -> float:
        """Raises a belief to what the graph's edges between the two say, whichever way they point."""
        for direction, (start, end) in enumerate([(subject, target), (target, subject)]):
            for label, confidence in self.node(start).relations.get(end, {}).items():
                belief = max(belief, self.match.relation(relation, label)[direction] * confidence)
        return belief
