"""Which of several people wears, holds or otherwise has to do with a thing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from models.batching import Batched, together
from models.hybrid.opinion import probabilities_of_yes
from models.hybrid.things import NAME_SLOPE, belief
from models.vision.base import VisionModel
from models.vision.crop_matcher import CropMatcher
from models.vision.detectors import Detector
from models.vision.images import Crop
from vqa_core.executor.selection import Selection
from vqa_core.geometry import Box
from vqa_core.record import Mark, TraceStep

Array = NDArray[np.float64]
ASKED_WEIGHT = 0.33
BOXES_WEIGHT = 0.72
MATCHED_WEIGHT = 0.23
"""What the three sources' logits count for in the choice of a person. They were fitted on BLA's training sets."""
LEAST_SHARE = 0.03
"""Added to each person's share of the thing's boxes, since a detector may have boxed the wrong thing."""


class Ownership(NamedTuple):
    """For each person, the probability of the claim, and the steps that led there."""

    beliefs: list[float]
    steps: tuple[TraceStep, ...]


@dataclass
class OwnerFinder:
    """Asks the frozen models which person in one photo has a thing."""

    photo: Crop
    vision: VisionModel
    detector: Detector
    crop_matcher: CropMatcher | None

    def whose(self, people: Sequence[Box], relation: str, thing: Selection, boxes: Sequence[Box]) -> Batched[Ownership]:
        """Returns each person's probability of having the relation with the thing.

        The likeliest person gets the probability that anyone has the thing, and the others as much less as they are
        less likely. `boxes` are those of the `thing`'s objects, in its order.
        """
        named = thing.with_article()
        question = f"Does the person have {named}?" if relation == "has" else f"Is the person {relation} {named}?"
        crops = [self._crop_of(box) for box in people]
        asked = np.array((yield from probabilities_of_yes(self.vision, crops, question)))
        asked_logits = logit(asked.clip(1e-3, 1 - 1e-3))
        shares, found = yield from self._shares_of_boxes(np.array(people), thing, boxes)
        logits = ASKED_WEIGHT * asked_logits + BOXES_WEIGHT * np.log(shares + LEAST_SHARE)
        steps = [
            _step(f"ask the vision model of each person: {question}", people, asked),
            _step(f"see whose box holds {named}", people, shares),
        ]
        if self.crop_matcher and len(people) > 1:
            caption = f"a person {'with' if relation == 'has' else relation} {named}"
            matched = np.array((yield from together(self.crop_matcher.match(crop, caption) for crop in crops)))
            logits += MATCHED_WEIGHT * matched
            steps.append(_step(f"match each person with: {caption}", people, softmax(matched)))

        best = logits.argmax()
        # A detector misses much, so a box on the person speaks for the claim, and the lack of one says nothing.
        boxed = max(logit(min(found * shares[best], 0.99)), 0.0)
        anyone = expit(0.5 + 0.7 * asked_logits[best] + 0.7 * boxed)
        return Ownership((anyone * np.exp(logits - logits[best])).tolist(), tuple(steps))

    def _shares_of_boxes(self, people: Array, thing: Selection, boxes: Sequence[Box]) -> Batched[tuple[Array, float]]:
        """Returns each person's share of the thing, and the probability that the thing was found at all.

        A box goes to the people whose boxes hold it, and to the smaller of two that both do.
        """
        detections = yield from self.detector.candidates(self.photo, thing.description)
        if detections:
            places = np.array([box for box, _ in detections]) / (self.photo.image.pixels.size * 2)
            odds = np.array([score for _, score in detections]) ** 3
            found = belief(detections[0].confidence, self.detector.threshold, NAME_SLOPE)
        else:  # the detector knows the name, but not the whole description
            places = np.array(boxes).reshape(-1, 4)
            odds = np.array([float(each) for each in thing.odds.values()])
            found = float(max(thing.weights.values(), default=0.0))
        sides = np.minimum(people[:, None, 2:], places[:, 2:]) - np.maximum(people[:, None, :2], places[:, :2])
        inside = sides.clip(min=0).prod(-1) / _areas(places)
        holds = 0.3 * inside**3 / np.sqrt(_areas(people))[:, None]
        return (holds / (holds.sum(0) + 0.05)) @ odds / (odds.sum() or 1.0), found

    def _crop_of(self, box: Box) -> Crop:
        width, height = self.photo.image.pixels.size
        left, top = round(box[0] * width), round(box[1] * height)
        right, bottom = round(box[2] * width), round(box[3] * height)
        return Crop(self.photo.image, (left, top, max(right, left + 1), max(bottom, top + 1)))


def _areas(boxes: Array) -> Array:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1) + 1e-9


def _step(action: str, people: Sequence[Box], scores: Array) -> TraceStep:
    """Returns a step of the trace with a score, and a box, for each person."""
    marks = tuple(Mark("person", box, round(score, 3)) for box, score in zip(people, scores.tolist(), strict=True))
    return TraceStep(action, ", ".join(f"{score:.2f}" for score in scores), marks)
