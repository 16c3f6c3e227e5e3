"""What detectors share, and two of them: DETR and GroundingDINO."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor
from transformers import (
    AutoImageProcessor,
    AutoModelForObjectDetection,
    AutoModelForZeroShotObjectDetection,
    AutoProcessor,
    BaseImageProcessor,
    PreTrainedModel,
    ProcessorMixin,
)

from models.batching import Batched, call, done
from models.runtime.hub import load_pretrained
from models.vision.base import CROPS_PER_BATCH, Detection, Encoded, ImageModel, VisionRequest
from models.vision.images import Crop
from vqa_core.executor.matching import Matcher
from vqa_core.geometry import Box
from vqa_core.language.lexicon import Lexicon, built_in_entries

LEAST_SCORE = 0.01
"""A weaker box is not even a candidate."""


class Detector(ImageModel):
    """Finds the boxes of a phrase. A subclass writes `detect`, and may write `encode`.

    A box counts as found from a score of `threshold` on.
    """

    schema: Any = list[Detection]

    def __init__(self, name: str, threshold: float, **options: Any) -> None:
        super().__init__(name, **options)
        self.threshold = threshold

    def find(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        """Returns the phrase's boxes that reach the threshold, best first."""
        candidates = yield from self.candidates(crop, phrase)
        return [found for found in candidates if found.confidence >= self.threshold]

    def candidates(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        """Returns the phrase's boxes, best first, with those under the threshold."""
        return call(self.work, VisionRequest(crop, phrase))

    def detect(self, image: Encoded, phrase: str) -> list[Detection]:
        """Returns the phrase's boxes in pixels, weak ones too. `image` is a PIL image, or what `encode` made of it."""
        raise NotImplementedError

    def compute(self, requests: list[VisionRequest]) -> Iterable[Any]:
        results = {}
        for image, indices in self.by_crop(requests):
            for index in indices:
                found = self.detect(image, requests[index].text)
                plain = [Detection([float(side) for side in box], float(score)) for box, score in found]
                results[index] = _best_first(plain)
        return [results[index] for index in range(len(requests))]

    @property
    def feature_size(self) -> int:
        """The length of a box's `features`, or 0 for a detector that has none."""
        return 0

    def features(self, crop: Crop, boxes: Sequence[Box]) -> Batched[NDArray[np.float32]]:
        """Returns [boxes, feature_size] features of unit length, on which training learns what a word looks like.

        The boxes are shares of the crop's sides.
        """
        return done(np.zeros((len(boxes), 0), np.float32))


class DetrDetector(Detector):
    """DETR, which finds only its own classes. A phrase means the classes that it names or falls under."""

    schema = list[tuple[str, Detection]]
    matcher = Matcher(Lexicon(built_in_entries()))

    @cached_property
    def parts(self) -> tuple[PreTrainedModel, BaseImageProcessor]:
        """The model and its processor, loaded at the first use."""
        return self.load(AutoModelForObjectDetection), load_pretrained(AutoImageProcessor, self.name)

    def candidates(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        endings = self._endings(phrase)
        labelled = yield from call(self.work, VisionRequest(crop))
        return [found for label, found in labelled if any(self._are_related(ending, label) for ending in endings)]

    def _endings(self, phrase: str) -> list[str]:
        """Returns the phrase and its shorter endings, down to the longest that is a known name: a hot dog is no dog."""
        lexicon = self.matcher.lexicon
        words = phrase.lower().split()
        endings = []
        for start in range(len(words)):
            ending = " ".join(words[start:])
            endings.append(ending)
            if lexicon.lemma(ending) in lexicon.names:
                break
        return endings

    def _are_related(self, name: str, label: str) -> bool:
        """Tells whether either of the two is a name for the other."""
        return max(self.matcher.name(name, label), self.matcher.name(label, name)) >= 0.5

    def compute(self, requests: list[VisionRequest]) -> Iterator[list[tuple[str, Detection]]]:
        """Yields each crop's boxes with their classes, best first.

        Crops go one at a time, since padding to a batch's size would change what is found.
        """
        model, processor = self.parts
        for request in requests:
            image = request.crop.pixels()
            outputs = model(**processor(images=image, return_tensors="pt").to(self.device, self.dtype))
            (found,) = processor.post_process_object_detection(outputs, LEAST_SCORE, [(image.height, image.width)])
            labels = [model.config.id2label[label] for label in found["labels"].tolist()]
            yield sorted(zip(labels, _detections(found), strict=True), key=lambda pair: -pair[1].confidence)


class GroundingDetector(Detector):
    """GroundingDINO, which finds any phrase. It reads the crop and the phrase together."""

    @cached_property
    def parts(self) -> tuple[PreTrainedModel, ProcessorMixin]:
        """The model and its processor, loaded at the first use."""
        return self.load(AutoModelForZeroShotObjectDetection), load_pretrained(AutoProcessor, self.name)

    def candidates(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        return call(self.work, VisionRequest(crop, phrase.lower().rstrip(". ") + "."))

    def compute(self, requests: list[VisionRequest]) -> list[list[Detection]]:
        results: dict[int, list[Detection]] = {}
        for image, indices in self.by_crop(requests):
            for batch in batched(indices, CROPS_PER_BATCH):
                found = self._detect_all(image, [requests[index].text for index in batch])
                results.update(zip(batch, found, strict=True))
        return [results[index] for index in range(len(requests))]

    def _detect_all(self, image: Image, phrases: list[str]) -> list[list[Detection]]:
        """Returns each phrase's boxes, best first, from one batch that has a copy of the image for each."""
        model, processor = self.parts
        copies = [image] * len(phrases)
        sizes = [(image.height, image.width)] * len(phrases)
        inputs = processor(images=copies, text=phrases, padding=True, truncation=True, return_tensors="pt")
        outputs = model(**inputs.to(self.device, self.dtype))
        results = processor.post_process_grounded_object_detection(
            outputs, inputs.input_ids, threshold=LEAST_SCORE, target_sizes=sizes
        )
        return [_best_first(_detections(found)) for found in results]


def _detections(found: dict[str, Tensor]) -> list[Detection]:
    """Converts one image's result of a processor's post-processing."""
    return list(map(Detection, found["boxes"].tolist(), found["scores"].tolist()))


def _best_first(detections: list[Detection]) -> list[Detection]:
    return sorted(detections, key=lambda detection: -detection.confidence)
