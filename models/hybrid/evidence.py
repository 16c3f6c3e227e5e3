"""The executor's predicates on a photo. Each is scored by a frozen model when the program first needs it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from models.batching import Batched
from models.hybrid.attributes import by_detector
from models.hybrid.opinion import probabilities_of_yes
from models.hybrid.own_scorers import OwnScorers
from models.hybrid.ownership import OwnerFinder
from models.hybrid.senses import ATTRIBUTE, NAME, RELATION, Senses
from models.hybrid.things import in_words, is_person, phrases_for
from models.vision.base import VisionModel
from models.vision.crop_matcher import CropMatcher
from models.vision.detectors import Detector
from models.vision.images import Crop
from vqa_core.executor.box_relations import pair_features
from vqa_core.executor.evidence import POSITIONS, UNKNOWN, WHOLE_SCENE, Evidence, Scores
from vqa_core.executor.matching import Matcher
from vqa_core.executor.selection import Selection, Weights, best_of
from vqa_core.geometry import Box
from vqa_core.record import TraceStep
from vqa_core.scene import Scene, SceneObject

FOUND = 0.5
GRANTED_ODDS = 300.0
"""The odds that a thing which a question takes for granted is there, before any model has looked."""
MOST_PEOPLE = 5
"""How many people the vision model is shown, one at a time, for one fact."""


class NotScoredYet(Exception):
    """Interrupts a run of the executor, which is repeated once `scoring` has given the result for `key`."""

    def __init__(self, key: Hashable, scoring: Batched[Any]) -> None:
        self.key = key
        self.scoring = scoring


@dataclass
class Sight:
    """What is known of one photo for one question.

    `things` are the objects found for each name of the program. `values` are the attributes that an open question
    may have for an answer. `scored` has the models' results so far.
    """

    crop: Crop
    vision: VisionModel
    detector: Detector
    own: OwnScorers
    senses: Senses
    things: dict[str, list[SceneObject]]
    values: Sequence[str] = ()
    crop_matcher: CropMatcher | None = None
    scored: dict[Hashable, Any] = field(default_factory=dict)


def _odds(probability: float) -> float:
    return (probability + 1e-4) / (1 - probability + 1e-4)


class PhotoEvidence(Evidence):
    """The predicates of one photo, as the frozen models score them.

    For the trace, `consulted` has, for each call of `linked`, what the models were asked there.
    """

    def __init__(self, sight: Sight, matcher: Matcher) -> None:
        names = [name for name, things in sight.things.items() for _ in things]
        objects = [thing for things in sight.things.values() for thing in things]
        super().__init__(Scene(objects, completeness=0.0), matcher)
        self.sight = sight
        self.sought_as = dict(enumerate(names))
        self._denials: list[TraceStep] = []
        self.consulted: list[tuple[TraceStep, ...]] = []

    def _scored[T](self, key: Hashable, scoring: Callable[[], Batched[T]]) -> T:
        """Returns a model's result for `key`, or interrupts the run so that `scoring` can get it."""
        if key not in self.sight.scored:
            raise NotScoredYet(key, scoring())
        return self.sight.scored[key]

    def sharpness(self, name: str) -> float:
        """Returns the exponent of a name's odds.

        A detector is sure of every person, and its small preferences among them mean little.
        """
        return 0.75 if is_person(name, self.lexicon) else 1.5

    def named(self, name: str) -> Weights:
        return {index: self.objects[index].confidence for index, sought in self.sought_as.items() if sought == name}

    def has(self, index: int, kind: str, value: str) -> float:
        """Returns the probability that an object has a value. An attribute is scored on the photo, where it can be."""
        is_attribute = index != WHOLE_SCENE and kind not in ("name", *POSITIONS)
        belief = self._attribute(index, value) if is_attribute else None
        return super().has(index, kind, value) if belief is None else belief

    def values(self, index: int, kind: str) -> Scores:
        """Returns an object's values of one kind with their probabilities. Attributes are scored on the photo."""
        if index == WHOLE_SCENE or kind in ("name", "type", *POSITIONS):
            return super().values(index, kind)
        beliefs = {value: self._attribute(index, value) for value in self.sight.values}
        return super().values(index, kind) | {value: belief for value, belief in beliefs.items() if belief is not None}

    def _attribute(self, index: int, value: str) -> float | None:
        """Returns the probability that object `index` has an attribute, by a user's scorer or else by the detector.

        The detector is not asked if the object's name implies the value. Then, or if the detector cannot tell, the
        result is None, and the caller goes by the name.
        """
        thing = self.objects[index]
        own = self.sight.own.attribute(self.sight.crop.image.pixels, thing, value)
        if own is not None or value in self.match.implications(thing.name):
            return own
        name = self.sought_as[index]
        beliefs = self._scored((ATTRIBUTE, name, value), partial(self._score_attribute, name, value))
        return beliefs[list(self.named(name)).index(index)]

    def _score_attribute(self, name: str, value: str) -> Batched[Sequence[float | None]]:
        """Returns the probability that each thing of a name has the value, in the sense that training gave it."""
        sight = self.sight
        things = sight.things[name]
        is_color = "color" in self.lexicon.heads("attributes", value)
        beliefs = yield from by_detector(sight.detector, sight.crop, things, value, is_color)
        if not sight.senses.knows(ATTRIBUTE, value):
            return beliefs
        features = yield from sight.detector.features(sight.crop, [thing.box for thing in things])
        return sight.senses.adjust(ATTRIBUTE, value, [UNKNOWN if each is None else each for each in beliefs], features)

    def absence(self, selection: Selection) -> float:
        """Returns the probability that a thing which is taken for granted is not there, or 0 if it may be.

        A detector overlooks many things, so the vision model must also say that this one is not there.
        """
        found = best_of(selection.weights)
        words = [in_words(word) for word in selection.description.split()]
        name = words[-1]
        if found >= FOUND or not phrases_for(name, self.lexicon):
            return 0.0
        is_plural = self.lexicon.singular(name) != name
        thing = Selection(" ".join(words), {}, {}).with_article()
        question = f"{'Are' if is_plural else 'Is'} there {thing}?"
        (seen,) = self._scored(question, partial(probabilities_of_yes, self.sight.vision, [self.sight.crop], question))
        is_absent = seen < 0.5 and _odds(found) * _odds(seen) * GRANTED_ODDS < 1
        if is_absent:
            self._denials.append(TraceStep(f"ask the vision model: {question}", f"no ({1 - seen:.2f})"))
        return 1 - seen if is_absent else 0.0

    def account_of_missing(self) -> list[TraceStep]:
        return [*super().account_of_missing(), *dict.fromkeys(self._denials)]

    def from_boxes(self, ours: Sequence[int], relation: str, role: str, theirs: Sequence[int]) -> dict[int, Weights]:
        """Returns a relation's probabilities by a user's scorer, by its rule, or by the learned scorer. That one is
        trusted only for the relations that it has examples of.
        """
        own = self._own_relations(ours, relation, role, theirs)
        if own is not None:
            return own
        if self.match.rule(relation):
            return super().from_boxes(ours, relation, role, theirs)
        is_learned = self.match.relation_text(relation).relation in self.box_relations.learned
        if not is_learned and not self.sight.senses.knows(RELATION, relation):
            self.unknown_relations.append(relation)
        return self.typicality(ours, relation, role, theirs)

    def typicality(self, ours: Sequence[int], relation: str, role: str, theirs: Sequence[int]) -> dict[int, Weights]:
        beliefs = super().typicality(ours, relation, role, theirs)
        pairs = list(product(ours, theirs))
        if pairs and self.sight.senses.knows(RELATION, relation):
            boxes = np.array([[self.node(a).box, self.node(b).box] for a, b in pairs]).transpose(1, 0, 2)
            features = pair_features(*(boxes if role == "s" else boxes[::-1]))
            taught = self.sight.senses.adjust(RELATION, relation, [beliefs[a][b] for a, b in pairs], features)
            for (a, b), belief in zip(pairs, taught, strict=True):
                beliefs[a][b] = belief
        return beliefs

    def _own_relations(
        self, ours: Sequence[int], relation: str, role: str, theirs: Sequence[int]
    ) -> dict[int, Weights] | None:
        """Returns the probabilities that a user's scorers give, or None unless they have one for every pair."""
        beliefs: dict[int, Weights] = {a: {} for a in ours}
        for a, b in product(ours, theirs):
            subject, target = (self.node(a), self.node(b)) if role == "s" else (self.node(b), self.node(a))
            belief = self.sight.own.relation(self.sight.crop.image.pixels, subject, relation, target)
            if belief is None:
                return None
            beliefs[a][b] = belief
        return beliefs if ours and theirs else None

    def linked(self, selection: Selection, relation: str, role: str, other: Selection) -> Weights:
        """Returns the probability that each selected object has the relation with `other`.

        What a person wears, holds or does with a thing is looked into person by person.
        """
        ours, theirs = list(selection.weights), list(other.weights)
        is_of_a_person = role == "s" and self._are_people(ours) and not self._are_people(theirs)
        needs_a_look = is_of_a_person and not self.match.is_spatial(relation) and not relation.startswith("same ")
        is_taught = self.sight.senses.knows(RELATION, relation) or self.sight.senses.knows(NAME, other.description)
        if not needs_a_look or is_taught or self._own_relations(ours, relation, role, theirs) is not None:
            self.consulted.append(())
            return super().linked(selection, relation, role, other)

        people = ours[:MOST_PEOPLE]
        finder = OwnerFinder(self.sight.crop, self.sight.vision, self.sight.detector, self.sight.crop_matcher)
        scoring = partial(finder.whose, self._boxes(people), relation, other, self._boxes(theirs))
        ownership = self._scored((relation, other.with_article(), *people), scoring)
        self.consulted.append(ownership.steps)
        beliefs = dict(zip(people, ownership.beliefs, strict=True))
        return {index: other.standing * beliefs.get(index, 0.0) for index in ours}

    def _boxes(self, indices: Sequence[int]) -> list[Box]:
        return [self.node(index).box for index in indices]

    def _are_people(self, indices: Sequence[int]) -> bool:
        return bool(indices) and is_person(self.sought_as.get(indices[0], "scene"), self.lexicon)
