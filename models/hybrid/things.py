"""The scorer of names: from a detector's boxes to distinct things, each with the probability that it has a name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models.batching import Batched, together
from models.hybrid.senses import NAME, Senses
from models.vision.base import Detection
from models.vision.detectors import Detector
from models.vision.images import Crop
from vqa_core.executor.matching import ANYTHING
from vqa_core.geometry import MIN_IOU, iou
from vqa_core.language.lexicon import Lexicon
from vqa_core.scene import SceneObject

NAME_SLOPE = 2.0
"""A box's odds are its score over the detector's threshold, to this power."""
LEAST_SHARE_OF_BEST = 0.12
MOST_THINGS = 20
MOST_MEMBERS = 16
NESTED = 0.85
"""A box lies in another when this share of it does."""
ANY_OBJECT = "object"
PEOPLE = ("person", "man", "woman", "child")
_SOUGHT_AS = {"he": "man", "she": "woman", "they": "person", "people": "person"}

Array = NDArray[np.float64]


def belief(score: float, par: float, slope: float) -> float:
    """Turns a score into a probability that is one half at `par`."""
    return float(score**slope / (score**slope + par**slope + 1e-30))


def in_words(name: str) -> str:
    """Returns a name as models know it: `man` for GQA's `he`."""
    return _SOUGHT_AS.get(name, name)


def is_person(name: str, lexicon: Lexicon) -> bool:
    return "person" in {lexicon.lemma(in_words(name)), *lexicon.categories(name.rpartition(" ")[2])}


def phrases_for(name: str, lexicon: Lexicon) -> list[str]:
    """Returns the phrases to detect for a name. A category is expanded into its members, which are easier to find."""
    if name in (*ANYTHING, "scene"):
        return []
    lemma = lexicon.lemma(in_words(name))
    if lemma == "person":
        return list(PEOPLE)
    is_broad = lemma in lexicon.listed("answers", "vague")
    members = lexicon.listed("categories", lemma)[:MOST_MEMBERS] if is_broad else []
    return [in_words(name), *members]


def rivals_of(name: str, lexicon: Lexicon) -> list[str]:
    """Returns the names that a detector may mistake for this one."""
    lemma = lexicon.lemma(in_words(name))
    groups = (lexicon.listed("rivals", head) for head in lexicon.heads("rivals", lemma))
    return [rival for rival in dict.fromkeys(chain(*groups)) if rival != lemma]


def _boxes(detections: Sequence[Detection]) -> Array:
    return np.array([box for box, _ in detections], float).reshape(-1, 4)


def _places(things: Sequence[SceneObject]) -> Array:
    return np.array([thing.box for thing in things], float).reshape(-1, 4)


def scores_at(boxes: Array, detections: Sequence[Detection]) -> Array:
    """Returns, for each of the boxes [N, 4], the best score among the detections that lie on it."""
    scores = np.array([score for _, score in detections])
    return ((iou(boxes, _boxes(detections)) >= MIN_IOU) * scores).max(1, initial=0.0)


def distinct(detections: Iterable[Detection]) -> list[Detection]:
    """Keeps one box for each thing, best first. A detector also boxes a thing twice, a part of it, and a group."""
    ranked = sorted(detections, key=lambda each: -each.confidence)
    ranked = [each for each in ranked if each.confidence >= LEAST_SHARE_OF_BEST * ranked[0].confidence > 0]
    boxes = _boxes(ranked)
    scores = np.array([score for _, score in ranked])
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1).clip(min=1e-9)
    overlap = iou(boxes, boxes)
    share_inside = overlap / (1 + overlap) * np.add.outer(areas, areas) / areas[:, None]
    nesting = np.maximum(share_inside, share_inside.T)

    def is_group(index: int) -> bool:
        """Whether it holds two separate boxes, which are not much fainter or smaller than it is."""
        is_member = (share_inside[:, index] > 0.8) & (scores >= scores[index] / 2) & (areas > 0.15 * areas[index])
        return any(nesting[pair] < 0.4 for pair in combinations(np.flatnonzero(is_member), 2))

    def is_part(index: int, other: int) -> bool:
        """Whether one of two boxes is only a part of the other's thing.

        Of two nested boxes, one is no part of the other if it is about as sure and as tall, and off to one side.
        """
        widths, heights = (boxes[[index, other], 2:] - boxes[[index, other], :2]).T
        offset = abs(boxes[index, ::2].mean() - boxes[other, ::2].mean())
        is_alike = scores[index] >= 0.8 * scores[other] and heights.min() >= 0.6 * heights.max()
        return bool(nesting[index, other] >= NESTED and not (is_alike and offset >= 0.2 * widths.max()))

    kept: list[int] = []
    for index in range(len(ranked)):
        is_repeat = (overlap[index, kept] >= MIN_IOU).any() or any(is_part(index, other) for other in kept)
        if len(kept) < MOST_THINGS and not is_repeat and not is_group(index):
            kept.append(index)
    return [ranked[index] for index in kept]


@dataclass
class ThingFinder:
    """Finds the things of a name in one photo. A thing's confidence is one half at the detector's threshold."""

    detector: Detector
    crop: Crop
    senses: Senses

    def named(self, name: str, lexicon: Lexicon) -> Batched[list[SceneObject]]:
        """Returns the things of a name. A box that fits a rival name better falls under the threshold, by their ratio.

        Any kind of person is sought among the boxes of all people, which are found far more reliably. A detector often
        takes a man for a woman, so there a box only loses by the ratio.
        """
        phrases = phrases_for(name, lexicon)
        sought = [*phrases, *PEOPLE] if is_person(name, lexicon) else phrases
        rivals = rivals_of(name, lexicon)
        found = yield from self._candidates([*sought, *rivals])
        boxes = _boxes(distinct(chain(*(found[phrase] for phrase in sought))))
        if not len(boxes):
            return (yield from self._as_taught(name, []))
        fits = np.array([scores_at(boxes, found[phrase]) for phrase in phrases])
        best = fits.max(0)
        best_rival = np.max([best, *(scores_at(boxes, found[rival]) for rival in rivals)], axis=0)
        ratios = best / best_rival.clip(min=1e-9)
        ceiling = np.inf if is_person(name, lexicon) else self.detector.threshold
        scores = np.where(ratios < 1, best.clip(max=ceiling) * ratios, best)
        things = [self._thing(phrases[row], *each) for row, *each in zip(fits.argmax(0), boxes, scores, strict=True)]
        return (yield from self._as_taught(name, things))

    def among(self, names: Mapping[str, float]) -> Batched[list[SceneObject]]:
        """Returns the things that have any of several names. A box gets the one with the best product of fit and
        weight.
        """
        found = yield from self._candidates(names)
        by_name = {name: [self._thing(name, *each) for each in distinct(found[name])] for name in names}
        taught = yield from together(self._as_taught(name, things) for name, things in by_name.items())
        things = list(chain(*taught))
        things.sort(key=lambda thing: -thing.confidence * names[thing.name])
        is_same = iou(_places(things), _places(things)) >= MIN_IOU
        kept: list[int] = []
        for index in range(len(things)):
            if not is_same[index, kept].any():
                kept.append(index)
        return [things[index] for index in kept[:MOST_THINGS]]

    def _as_taught(self, name: str, things: list[SceneObject]) -> Batched[list[SceneObject]]:
        """Scores the things anew if training gave their name a sense. Any object may then turn out to have it."""
        if not self.senses.knows(NAME, name):
            return things
        objects = distinct((yield from self.detector.candidates(self.crop, ANY_OBJECT)))
        others = [self._thing(name, box, 0.0) for box, _ in objects]
        is_known = iou(_places(others), _places(things)) >= MIN_IOU
        things = [*things, *(other for other, row in zip(others, is_known, strict=True) if not row.any())]
        if not things:
            return []
        features = yield from self.detector.features(self.crop, [thing.box for thing in things])
        confidences = self.senses.adjust(NAME, name, [thing.confidence for thing in things], features)
        things = [replace(thing, confidence=each) for thing, each in zip(things, confidences, strict=True)]
        return sorted(things, key=lambda thing: -thing.confidence)

    def _candidates(self, phrases: Iterable[str]) -> Batched[dict[str, list[Detection]]]:
        """Returns the detector's boxes for each phrase."""
        unique = list(dict.fromkeys(phrases))
        found = yield from together(self.detector.candidates(self.crop, phrase) for phrase in unique)
        return dict(zip(unique, found, strict=True))

    def _thing(self, name: str, pixels: ArrayLike, score: float) -> SceneObject:
        """Returns a thing for a box in pixels and its detector's score."""
        box = tuple((np.asarray(pixels) / (self.crop.image.pixels.size * 2)).tolist())
        return SceneObject(name, box, belief(score, self.detector.threshold, NAME_SLOPE))
