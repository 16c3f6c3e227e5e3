"""The built-in scorer of attributes: a cup is red as far as its box fits `red cup` better than `cup`."""

import numpy as np

from models.batching import Batched, together
from models.hybrid.things import belief, scores_at
from models.vision.detectors import Detector
from models.vision.images import Crop
from vqa_core.scene import SceneObject

COLOR_SLOPE = 3.0
OTHER_SLOPE = 1.5
"""The odds are the ratio of the two scores to these powers, which are rounded fits to gold graphs of GQA's train."""


def by_detector(
    detector: Detector, crop: Crop, things: list[SceneObject], value: str, is_color: bool
) -> Batched[list[float | None]]:
    """Returns the probability that each thing has the value, or None where the detector cannot tell."""
    names = list(dict.fromkeys(thing.name for thing in things))
    phrases = [*names, *(f"{value} {name}" for name in names)]
    found = yield from together(detector.candidates(crop, phrase) for phrase in phrases)
    boxes = np.array([thing.box for thing in things]).reshape(-1, 4) * (crop.image.pixels.size * 2)
    scores = {phrase: scores_at(boxes, detections) for phrase, detections in zip(phrases, found, strict=True)}

    beliefs: list[float | None] = []
    for index, thing in enumerate(things):
        plain = scores[thing.name][index]
        described = scores[f"{value} {thing.name}"][index]
        can_tell = plain and described and described != plain  # a detector of fixed classes ignores the value
        beliefs.append(belief(described, plain, COLOR_SLOPE if is_color else OTHER_SLOPE) if can_tell else None)
    return beliefs
