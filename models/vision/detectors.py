"""What detectors share, and two of them: DETR and GroundingDINO."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import (
    AutoImageProcessor,
    AutoModelForObjectDetection,
    AutoModelForZeroShotObjectDetection,
    AutoProcessor,
)

from models.batching import Batched, call, done
from models.runtime.hub import load_pretrained
from models.vision.base import CROPS_PER_BATCH, Detection, ImageModel, VisionRequest
from models.vision.images import Crop
from vqa_core.executor.matching import Matcher
from vqa_core.geometry import Box
from vqa_core.language.lexicon import Lexicon, built_in_entries

LEAST_SCORE = 0.01


class Detector(ImageModel):
    """Finds the boxes of a phrase. A subclass writes `detect`, and may write `encode`.

    A box counts as found from a score of `threshold` on.
    """

    schema: Any = list[Detection]

    def __init__(self, name: str, threshold: float, **options: Any) -> None:
        super().__init__(name, **options)
        self.threshold = threshold

    def detect(self, image: Any, phrase: str) -> list[Detection]:
        """The phrase's boxes in pixels, also those under the threshold. `image` is PIL's, or what `encode` made."""
        raise NotImplementedError

    def compute(self, requests: list[VisionRequest]) -> Iterable[Any]:
        results = {}
        for image, indices in self.by_crop(requests):
            for index in indices:
                found = self.detect(image, requests[index].text)
                plain = [Detection([float(side) for side in box], float(score)) for box, score in found]
                results[index] = sorted(plain, key=lambda detection: -detection.confidence)
        return [results[index] for index in range(len(requests))]

    def candidates(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        """Best first, with those under the threshold."""
        return call(self.work, VisionRequest(crop, phrase))

    @property
    def feature_size(self) -> int:
        return 0

    def features(self, crop: Crop, boxes: Sequence[Box]) -> Batched[NDArray[np.float32]]:
        """Returns [boxes, feature_size] features of unit length, on which training learns what a word looks like.

        The boxes are shares of the crop's sides.
        """
        return done(np.zeros((len(boxes), 0), np.float32))

    def find(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        return [found for found in (yield from self.candidates(crop, phrase)) if found.confidence >= self.threshold]


def _best_first(found: dict[str, Any]) -> list[tuple[int, Detection]]:
    boxes = enumerate(map(Detection, found["boxes"].tolist(), found["scores"].tolist()))
    return sorted(boxes, key=lambda pair: -pair[1].confidence)


class DetrDetector(Detector):
    """Finds only its own classes: a phrase means the class that its longest known ending names or falls under."""

    schema = list[tuple[str, Detection]]
    matcher = Matcher(Lexicon(built_in_entries()))

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        return self.load(AutoModelForObjectDetection), load_pretrained(AutoImageProcessor, self.name)

    def candidates(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        words, fit = phrase.lower().split(), self.matcher.name
        endings = [" ".join(words[start:]) for start in range(len(words))]
        known = next((place for place, end in enumerate(endings) if self._is_known(end)), len(endings))
        endings = endings[: known + 1]  # a hot dog is no dog
        seen = yield from call(self.work, VisionRequest(crop))
        return [found for name, found in seen if any(max(fit(end, name), fit(name, end)) >= 0.5 for end in endings)]

    def _is_known(self, name: str) -> bool:
        return self.matcher.lexicon.lemma(name) in self.matcher.lexicon.names

    def compute(self, requests: list[VisionRequest]) -> Iterator[list[tuple[str, Detection]]]:
        """One crop at a time: padding to a batch's size would change what is found."""
        model, processor = self.parts
        for image in (request.crop.pixels() for request in requests):
            outputs = model(**processor(images=image, return_tensors="pt").to(self.device, self.dtype))
            found = processor.post_process_object_detection(outputs, LEAST_SCORE, [image.size[::-1]])[0]
            yield [(model.config.id2label[int(found["labels"][index])], box) for index, box in _best_first(found)]


class GroundingDetector(Detector):
    """GroundingDINO, which finds any phrase. It reads the crop and the phrase together."""

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        return self.load(AutoModelForZeroShotObjectDetection), load_pretrained(AutoProcessor, self.name)

    def candidates(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        return call(self.work, VisionRequest(crop, phrase.lower().rstrip(". ") + "."))

    def compute(self, requests: list[VisionRequest]) -> list[list[Detection]]:
        (model, processor), results = self.parts, {}
        for image, asking in self.by_crop(requests):
            for start in range(0, len(asking), CROPS_PER_BATCH):
                indices = asking[start : start + CROPS_PER_BATCH]
                texts, images = [requests[index].text for index in indices], [image] * len(indices)
                inputs = processor(images=images, text=texts, padding=True, truncation=True, return_tensors="pt")
                outputs = model(**inputs.to(self.device, self.dtype))
                found = processor.post_process_grounded_object_detection(
                    outputs, inputs.input_ids, threshold=LEAST_SCORE, target_sizes=[image.size[::-1]] * len(indices)
                )
                results.update({i: [box for _, box in _best_first(f)] for i, f in zip(indices, found, strict=True)})
        return [results[index] for index in range(len(requests))]
