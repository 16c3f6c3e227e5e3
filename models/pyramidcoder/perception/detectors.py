"""`get_object_boxes` by DETR or GroundingDINO."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from transformers import (
    AutoImageProcessor,
    AutoModelForObjectDetection,
    AutoModelForZeroShotObjectDetection,
    AutoProcessor,
)

from models.hub import load_pretrained
from models.pyramidcoder.perception.base import PICTURES_PER_BATCH, Found, Look, Picture, VisionModel
from models.pyramidcoder.plans import Plan, call
from vqa_core.executor.matching import Matcher
from vqa_core.lexicon import Lexicon, built_in_entries


class _Detector(VisionModel):
    def __init__(self, name: str, threshold: float, **options: Any) -> None:
        super().__init__(name, **options)
        self.threshold = threshold

    def identity(self) -> str:
        return f"{super().identity()} {self.threshold}"


def _best_first(found: dict[str, Any]) -> list[tuple[int, Found]]:
    boxes = enumerate(map(Found, found["boxes"].tolist(), found["scores"].tolist()))
    return sorted(boxes, key=lambda pair: -pair[1].confidence)


class DetrDetector(_Detector):
    """Finds only what its own classes cover: a phrase means the class that its last words name or fall under."""

    schema = list[tuple[str, Found]]
    matcher = Matcher(Lexicon(built_in_entries()))

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        return self.load(AutoModelForObjectDetection), load_pretrained(AutoImageProcessor, self.name)

    def find(self, picture: Picture, phrase: str) -> Plan[list[Found]]:
        words, fit = phrase.lower().split(), self.matcher.name
        endings = [" ".join(words[start:]) for start in range(len(words))]
        seen = yield from call(self.work, Look(picture))
        return [found for name, found in seen if any(max(fit(end, name), fit(name, end)) >= 0.5 for end in endings)]

    def compute(self, looks: list[Look]) -> Iterator[list[tuple[str, Found]]]:
        """One picture at a time: padding to a batch's size would change what is found."""
        model, processor = self.parts
        for image in (look.picture.image() for look in looks):
            outputs = model(**processor(images=image, return_tensors="pt").to(self.device, self.dtype))
            found = processor.post_process_object_detection(outputs, self.threshold, [image.size[::-1]])[0]
            yield [(model.config.id2label[int(found["labels"][index])], box) for index, box in _best_first(found)]


class GroundingDetector(_Detector):
    """GroundingDINO, which finds any phrase. It reads the picture and the phrase together."""

    schema = list[Found]

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        return self.load(AutoModelForZeroShotObjectDetection), load_pretrained(AutoProcessor, self.name)

    def find(self, picture: Picture, phrase: str) -> Plan[list[Found]]:
        return call(self.work, Look(picture, phrase.lower().rstrip(". ") + "."))

    def compute(self, looks: list[Look]) -> list[list[Found]]:
        (model, processor), results = self.parts, {}
        for image, asking in self.by_picture(looks):
            for start in range(0, len(asking), PICTURES_PER_BATCH):
                indices = asking[start : start + PICTURES_PER_BATCH]
                texts, images = [looks[index].text for index in indices], [image] * len(indices)
                inputs = processor(images=images, text=texts, padding=True, truncation=True, return_tensors="pt")
                outputs = model(**inputs.to(self.device, self.dtype))
                found = processor.post_process_grounded_object_detection(
                    outputs, inputs.input_ids, threshold=self.threshold, target_sizes=[image.size[::-1]] * len(indices)
                )
                results.update({i: [box for _, box in _best_first(f)] for i, f in zip(indices, found, strict=True)})
        return [results[index] for index in range(len(looks))]
