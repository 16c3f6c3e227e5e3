"""The executor's spatial rules and `hybrid`'s attribute predicate, as functions for generated programs.

As in `api`, their docstrings go into the prompt.
"""

from collections.abc import Sequence

from models.batching import Batched, together
from models.hybrid.attributes import by_detector
from models.pyramidcoder.api import FUNCTIONS, CropHandle, Text, VisionAPI, shifted
from models.vision.detectors import Detector
from models.vision.images import Crop
from vqa_core.errors import ProgramError
from vqa_core.executor.spatial import RULES
from vqa_core.geometry import Box, is_one_object
from vqa_core.language.english import LEXICON
from vqa_core.scene import SceneObject


class PredicateAPI(VisionAPI):
    """The API with two predicates. Each goes by a phrase's best box, as `get_pos` does, and fails without one."""

    names = (*FUNCTIONS, "has_relation", "has_attribute")

    def has_relation(self, image: CropHandle, subject: Text, relation: Text, target: Text) -> Batched[bool]:
        """Returns whether one object is "left of", "right of", "above", "below", "near", "far from", "larger than",
        "smaller than", "taller than", "wider than" or "narrower than" another."""
        wording = relation.strip().lower()
        rule = RULES.get(next(iter(LEXICON.heads("geometry", wording)), wording))
        if rule is None:
            raise ProgramError(f"has_relation has no rule for '{relation}'")
        action = f"has_relation({subject!r}, {relation!r}, {target!r})"
        crop = self._crop_of(image)
        subjects, targets = yield from together(self._find(crop, phrase) for phrase in (subject, target))
        if not subjects:
            raise self._not_found(action, subject)

        left, top, right, bottom = crop.box
        size = right - left, bottom - top
        place = _as_shares(subjects[0], size)
        others = [box for box in targets if not is_one_object(_as_shares(box, size), place)]
        if not others:
            raise self._not_found(action, target)
        probability = rule(place, _as_shares(others[0], size))
        return self._verdict(action, probability, [shifted(box, crop.box) for box in (subjects[0], others[0])])

    def has_attribute(self, image: CropHandle, phrase: Text, attribute: Text) -> Batched[bool]:
        """Returns whether an object has an attribute, such as "red", "wooden" or "open"."""
        action = f"has_attribute({phrase!r}, {attribute!r})"
        crop = self._crop_of(image)
        boxes = yield from self._find(crop, phrase)
        if not boxes:
            raise self._not_found(action, phrase)
        probability = yield from self._by_detector(crop, boxes[0], phrase, attribute)
        if probability is None:
            answer = yield from self.query(image, f"Is the {phrase} {attribute}?")
            return answer == "yes"
        return self._verdict(action, probability, [shifted(boxes[0], crop.box)])

    def _by_detector(self, crop: Crop, box: Sequence[int], phrase: str, attribute: str) -> Batched[float | None]:
        """Returns the probability of the attribute, or None from gold graphs and from a detector that cannot tell."""
        if not isinstance(self.finder, Detector):
            return None
        # The scorer multiplies a box by the whole image's size, and then compares it with boxes in the crop's pixels.
        thing = SceneObject(phrase, _as_shares(box, self.image.pixels.size))
        is_color = "color" in LEXICON.heads("attributes", attribute)
        (probability,) = yield from by_detector(self.finder, crop, [thing], attribute, is_color)
        return probability

    def _verdict(self, action: str, probability: float, boxes: list[Box]) -> bool:
        """Returns whether a predicate holds, and counts how surely toward the program's confidence."""
        holds = probability > 0.5
        self.confidence *= max(probability, 1 - probability)
        self._note(action, "yes" if holds else "no", boxes)
        return holds


def _as_shares(box: Sequence[int], size: tuple[int, int]) -> Box:
    width, height = size
    return box[0] / width, box[1] / height, box[2] / width, box[3] / height
