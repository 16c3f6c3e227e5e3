"""What a method asks of a vision model or a detector, and what those share."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from PIL.Image import Image

from models.batching import Batched, call
from models.runtime.hub import FrozenModel
from models.runtime.reply_cache import through_cache
from models.vision.images import Crop
from vqa_core.record import Usage

CROPS_PER_BATCH = 8
SHORT_ANSWER = "Answer the question using a single word or phrase."
"""What follows a question to a chat model, as in lmms-eval's GQA task, so that scores can stand side by side."""


class Prediction(NamedTuple):
    """In a choice among options, `probs` has the probability of each. With a `fault`, there is no answer."""

    answer: str
    confidence: float = 1.0
    probs: tuple[float, ...] = ()
    fault: str = ""

    @property
    def known_confidence(self) -> float | None:
        """None for a model that gives no probabilities, whose confidence is always 1."""
        return round(self.confidence, 5) if 0 < self.confidence < 1 else None


class Detection(NamedTuple):
    """`box` is in the crop's own pixels."""

    box: list[float]
    confidence: float


class Answerer(Protocol):
    def ask(self, crop: Crop, question: str, usage: Usage) -> Batched[Prediction]: ...


class Finder(Protocol):
    def find(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        """Best first."""


class VisionRequest(NamedTuple):
    crop: Crop
    text: str = ""
    options: tuple[str, ...] = ()


class ImageModel(FrozenModel, ABC):
    """Its results, of type `schema`, are cached on disk. Each crop is encoded once for all that is asked about it."""

    schema: Any
    kept_encodings = 128

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._encoded: OrderedDict[Any, Any] = OrderedDict()

    @property
    def crops_per_batch(self) -> int:
        """One crop keeps a CPU busy, and more would not fit its cache."""
        return 1 if self.device.type == "cpu" and not self.is_served else CROPS_PER_BATCH

    @abstractmethod
    def compute(self, requests: list[VisionRequest]) -> Iterable[Any]: ...

    def pixels_of(self, crop: Crop) -> Any:
        return crop.pixels()

    def encode(self, images: list[Image]) -> Iterable[Any]:
        """The work that depends on the image alone."""
        return images

    def encode_crops(self, crops: list[Crop]) -> Iterable[Any]:
        return self.encode([self.pixels_of(crop) for crop in crops])

    def release(self) -> None:
        self._encoded.clear()

    def work(self, requests: list[VisionRequest]) -> list[Any]:
        identity, self.has_answered = self.identity(), True
        with torch.inference_mode():
            results = through_cache(
                requests,
                lambda r: (identity, r.crop.key, *r[1:]),
                partial(self.within_memory, self.compute),
                self.schema,
                lambda _, result: not getattr(result, "fault", ""),
                self.is_served,
            )
        return [result for result, _ in results]

    def by_crop(self, requests: list[VisionRequest]) -> Iterator[tuple[Any, list[int]]]:
        """Each crop's encoding, and the indices of the requests about it."""
        asking: dict[Any, list[int]] = {}
        for index, request in enumerate(requests):
            asking.setdefault(request.crop.key, []).append(index)
        keys = sorted(asking, key=lambda key: key not in self._encoded)
        for start in range(0, len(keys), self.crops_per_batch):
            batch = keys[start : start + self.crops_per_batch]
            if new := [key for key in batch if key not in self._encoded]:
                crops = [requests[asking[key][0]].crop for key in new]
                self._encoded.update(zip(new, self.encode_crops(crops), strict=True))
            for key in batch:
                self._encoded.move_to_end(key)
                yield self._encoded[key], asking[key]
            while len(self._encoded) > self.kept_encodings:
                self._encoded.popitem(last=False)


class VisionModel(ImageModel):
    """Answers questions about an image. A subclass writes `answer`, and may write `score` and `encode`."""

    schema = Prediction
    ranks_long_lists = False
    """Whether a choice among a thousand options costs little more than one among ten."""

    def answer(self, image: Any, questions: list[str]) -> Sequence[Prediction]:
        """`image` is a PIL image, or what `encode` made of it."""
        raise NotImplementedError

    def score(self, image: Any, question: str, options: tuple[str, ...]) -> Sequence[float]:
        """Log-probabilities of the options, up to a constant. By default the model's own answer has it all."""
        own = self.answer(image, [question])[0].answer.strip().lower()
        return [0.0 if option == own else -100.0 for option in options]

    def score_all(self, image: Any, asked: list[tuple[str, tuple[str, ...]]]) -> list[Sequence[float]]:
        return [self.score(image, question, options) for question, options in asked]

    def compute(self, requests: list[VisionRequest]) -> Iterable[Prediction]:
        results: dict[int, Prediction] = {}
        for image, indices in self.by_crop(requests):
            if free := [index for index in indices if not requests[index].options]:
                results.update(zip(free, self.answer(image, [requests[index].text for index in free]), strict=True))
            asked = {index: requests[index][1:] for index in indices if requests[index].options}
            for index, scores in zip(asked, self.score_all(image, [*asked.values()]), strict=True):
                results[index] = best_option(requests[index].options, scores)
        return [results[index] for index in range(len(requests))]

    def ask(self, crop: Crop, question: str, usage: Usage) -> Batched[Prediction]:
        return call(self.work, VisionRequest(crop, question))

    def choose(self, crop: Crop, question: str, options: tuple[str, ...]) -> Batched[Prediction]:
        """The likeliest option, and each one's share of their probability."""
        return call(self.work, VisionRequest(crop, question, options))


def best_option(options: Sequence[str], log_probs: Sequence[float]) -> Prediction:
    probs = torch.tensor(log_probs, dtype=torch.float64).softmax(0).tolist()
    return Prediction(options[probs.index(max(probs))], max(probs), tuple(probs))
