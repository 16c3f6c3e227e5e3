"""The executor's predicates on a photo. Each is scored by a frozen model when the program first needs it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from math import exp, log
from typing import Any, TypeVar

import numpy as np

from models.batching import Batched, together
from models.hybrid.attributes import by_detector
from models.hybrid.own_scorers import OwnScorers
from models.hybrid.senses import ATTRIBUTE, RELATION, Senses
from models.hybrid.things import in_words, is_person, phrases_for
from models.hybrid.weighing import logit
from models.vision.base import VisionModel
from models.vision.detectors import Detector
from models.vision.images import Crop
from vqa_core.errors import ProgramError
from vqa_core.executor.box_relations import pair_features
from vqa_core.executor.evidence import POSITIONS, UNKNOWN, WHOLE_SCENE, Evidence, Scores
from vqa_core.executor.matching import Matcher
from vqa_core.executor.selection import Selection, Weights, best_of, times
from vqa_core.geometry import Box
from vqa_core.record import Mark, TraceStep
from vqa_core.scene import Scene, SceneObject
from vqa_core.wording import YES_NO

T = TypeVar("T")
FOUND = 0.5
GRANTED_ODDS = 300.0
"""The odds that a thing which a question takes for granted is there, before any model has looked."""
MOST_PEOPLE = 5
"""How many people the vision model is shown, one at a time, for one fact."""
BOX_WEIGHT = 1.0
VISION_WEIGHT = 1.0
SHARP = 1.33
EPS = 0.02
ANY = (1.0, 0.7, 0.0)
NORM = 1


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
    scored: dict[Hashable, Any] = field(default_factory=dict)


def _odds(probability: float) -> float:
    return (probability + 1e-4) / (1 - probability + 1e-4)


class PhotoEvidence(Evidence):
    """For the trace, `consulted` has what the vision model was asked in each call of `linked`, or None."""

    sharpness = 1.5

    def __init__(self, sight: Sight, matcher: Matcher) -> None:
        names = [name for name, things in sight.things.items() for _ in things]
        objects = [thing for things in sight.things.values() for thing in things]
        super().__init__(Scene(objects, completeness=0.0), matcher)
        self.sight = sight
        self.sought_as = dict(enumerate(names))
        self._denials: list[TraceStep] = []
        self.consulted: list[TraceStep | None] = []

    def _scored(self, key: Hashable, scoring: Callable[[], Batched[T]]) -> T:
        if key not in self.sight.scored:
            raise NotScoredYet(key, scoring())
        return self.sight.scored[key]

    def named(self, name: str) -> Weights:
        return {index: self.objects[index].confidence for index, sought in self.sought_as.items() if sought == name}

    def has(self, index: int, kind: str, value: str) -> float:
        is_attribute = index != WHOLE_SCENE and kind not in ("name", *POSITIONS)
        belief = self._attribute(index, value) if is_attribute else None
        return super().has(index, kind, value) if belief is None else belief

    def values(self, index: int, kind: str) -> Scores:
        if index == WHOLE_SCENE or kind in ("name", "type", *POSITIONS):
            return super().values(index, kind)
        beliefs = {value: self._attribute(index, value) for value in self.sight.values}
        return super().values(index, kind) | {value: belief for value, belief in beliefs.items() if belief is not None}

    def _attribute(self, index: int, value: str) -> float | None:
        """By a user's scorer, by what the name implies, or by the detector."""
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
        """A detector overlooks many things, so the vision model must also say that this one is not there."""
        found = best_of(selection.weights)
        *_, name = words = [in_words(word) for word in selection.description.split()]
        if found >= FOUND or not phrases_for(name, self.lexicon):
            return 0.0
        is_plural = self.lexicon.singular(name) != name
        thing = Selection(" ".join(words), {}, {}).with_article()
        question = f"{'Are' if is_plural else 'Is'} there {thing}?"
        (seen,) = self._scored(question, partial(self._ask, question, [self.sight.crop]))
        is_absent = seen < 0.5 and _odds(found) * _odds(seen) * GRANTED_ODDS < 1
        if is_absent:
            self._denials.append(TraceStep(f"ask the vision model: {question}", f"no ({1 - seen:.2f})"))
        return 1 - seen if is_absent else 0.0

    def account_of_missing(self) -> list[TraceStep]:
        return [*super().account_of_missing(), *dict.fromkeys(self._denials)]

    def _ask(self, question: str, crops: list[Crop]) -> Batched[list[float]]:
        """Returns the vision model's probability of yes for each crop."""
        picks = yield from together(self.sight.vision.choose(crop, question, YES_NO) for crop in crops)
        for pick in picks:
            if pick.fault:
                raise ProgramError(pick.fault)
        return [pick.probs[0] for pick in picks]

    def from_boxes(self, ours: Sequence[int], relation: str, role: str, theirs: Sequence[int]) -> dict[int, Weights]:
        """By a user's scorer, by a rule, or by the learned scorer if it has learned this very relation."""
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
        """None unless the user's scorers have an opinion of every pair."""
        beliefs: dict[int, Weights] = {a: {} for a in ours}
        for a, b in product(ours, theirs):
            subject, target = (self.node(a), self.node(b)) if role == "s" else (self.node(b), self.node(a))
            belief = self.sight.own.relation(self.sight.crop.image.pixels, subject, relation, target)
            if belief is None:
                return None
            beliefs[a][b] = belief
        return beliefs if ours and theirs else None

    def linked(self, selection: Selection, relation: str, role: str, other: Selection) -> Weights:
        """What a person wears, holds or does is asked of the vision model, person by person."""
        ours, theirs = list(selection.weights), list(other.weights)
        is_of_a_person = role == "s" and self._are_people(ours) and not self._are_people(theirs)
        needs_a_look = is_of_a_person and not self.match.is_spatial(relation) and not relation.startswith("same ")
        if not needs_a_look or self._own_relations(ours, relation, role, theirs) is not None:
            self.consulted.append(None)
            return super().linked(selection, relation, role, other)
        return dict.fromkeys(ours, 0.0) | self._whose(ours[:MOST_PEOPLE], relation, other)

    def _are_people(self, indices: Sequence[int]) -> bool:
        return bool(indices) and is_person(self.sought_as.get(indices[0], "scene"), self.lexicon)

    def _whose(self, people: list[int], relation: str, other: Selection) -> Weights:
        thing = other.with_article()
        question = f"Does the person have {thing}?" if relation == "has" else f"Is the person {relation} {thing}?"
        crops = [self._crop_of(self.objects[index].box) for index in people]
        seen = self._scored((question, *people), partial(self._ask, question, crops))
        marks = tuple(Mark("yes", self.objects[i].box, round(p, 3)) for i, p in zip(people, seen, strict=True))
        listed = ", ".join(f"{p:.2f}" for p in seen)
        self.consulted.append(TraceStep(f"ask the vision model of each person: {question}", listed, marks))

        typical = self.typicality(people, relation, "s", list(other.weights))
        where = {j: p**SHARP for j, p in other.referents().items()}
        total = sum(where.values()) or 1.0
        if NORM:
            odds = {i: {j: p / (1.01 - p) if NORM == 2 else p for j, p in row.items()} for i, row in typical.items()}
            sums = {j: sum(odds[i][j] for i in people) + 0.05 for j in where}
            shares = {i: {j: odds[i][j] / sums[j] for j in where} for i in people}
        else:
            shares = typical
        boxes = {i: sum(times(where, shares[i]).values()) / total for i in people}
        z = {i: BOX_WEIGHT * log(boxes[i] + EPS) + VISION_WEIGHT * logit(p) for i, p in zip(people, seen, strict=True)}
        top = max(z, key=z.__getitem__)
        anyone = ANY[0] + ANY[1] * logit(seen[people.index(top)]) + ANY[2] * logit(best_of(other.weights))
        return {i: other.standing * exp(z[i] - z[top]) / (1 + exp(-anyone)) for i in people}

    def _crop_of(self, box: Box) -> Crop:
        image = self.sight.crop.image
        width, height = image.pixels.size
        left, top = round(box[0] * width), round(box[1] * height)
        return Crop(image, (left, top, max(round(box[2] * width), left + 1), max(round(box[3] * height), top + 1)))
