"""What a method asks of a vision model or a detector, and what those share."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any, NamedTuple, Protocol

import torch
from PIL.Image import Image

from models.batching import Batched, call
from models.runtime.hub import FrozenModel
from models.runtime.reply_cache import through_cache
from models.vision.encodings import Encoding, EncodingStore
from models.vision.images import Crop, CropKey
from vqa_core.record import Usage

CROPS_PER_BATCH = 8
SHORT_ANSWER = "Answer the question using a single word or phrase."
"""What follows a question to a chat model, as in lmms-eval's GQA task, so that scores can stand side by side."""

type Encoded = Any
"""What a model's `encode` makes of one image. By default it is the PIL image itself."""


class Prediction(NamedTuple):
    """A vision model's answer and its probability.

    In a choice among options, `probs` has the probability of each. With a `fault`, there is no answer.
    """

    answer: str
    confidence: float = 1.0
    probs: tuple[float, ...] = ()
    fault: str = ""

    @property
    def known_confidence(self) -> float | None:
        """The rounded confidence, or None for a model that gives no probabilities and so always reports 1."""
        return round(self.confidence, 5) if 0 < self.confidence < 1 else None


class Detection(NamedTuple):
    """A detector's box and its score. `box` is left, top, right and bottom, in the crop's own pixels."""

    box: list[float]
    confidence: float


class Answerer(Protocol):
    """Anything that answers a question about a crop."""

    def ask(self, crop: Crop, question: str, usage: Usage) -> Batched[Prediction]:
        """Returns the answer. Any tokens that an LLM spends on it are added to `usage`."""


class Finder(Protocol):
    """Anything that finds things in a crop."""

    def find(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        """Returns the boxes of what the phrase names, best first."""


class VisionRequest(NamedTuple):
    """One job for an image model: a question, phrase or caption about a crop, and any options to choose from."""

    crop: Crop
    text: str = ""
    options: tuple[str, ...] = ()


class ImageModel(FrozenModel, ABC):
    """A frozen model that is asked about crops, and does no work twice.

    Its results are cached on disk. Each crop is encoded once for all requests about it, and the latest encodings stay
    in memory. A model that has an `encoder_identity` also keeps those of whole photos in the `encoding_store`.
    """

    schema: Any
    """The type of a result, by which msgspec reads it back from the cache."""
    kept_encodings = 128
    """So many crops' encodings stay in memory."""
    encoding_store: EncodingStore | None = None

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._encoded: OrderedDict[CropKey, Encoded] = OrderedDict()

    @property
    def crops_per_batch(self) -> int:
        """How many crops are encoded together. One keeps a CPU busy, and more would not fit its cache."""
        return 1 if self.device.type == "cpu" and not self.is_served else CROPS_PER_BATCH

    def work(self, requests: list[VisionRequest]) -> list[Any]:
        """Returns each request's result, from the cache or else from `compute`. A fault is not cached."""
        identity = self.identity()
        self.has_answered = True
        with torch.inference_mode():
            results = through_cache(
                requests,
                key=lambda request: (identity, request.crop.key, request.text, request.options),
                compute=partial(self.within_memory, self.compute),
                schema=self.schema,
                is_sound=lambda _, result: not getattr(result, "fault", ""),
                is_served=self.is_served,
            )
        return [result for result, _ in results]

    @abstractmethod
    def compute(self, requests: list[VisionRequest]) -> Iterable[Any]:
        """Runs the model, and returns a result of type `schema` for each request, in order."""

    def by_crop(self, requests: list[VisionRequest]) -> Iterator[tuple[Encoded, list[int]]]:
        """Yields each crop's encoding with the indices of the requests about it.

        Crops that are in memory come first, before new ones can push them out.
        """
        indices: dict[CropKey, list[int]] = {}
        crops: dict[CropKey, Crop] = {}
        for index, request in enumerate(requests):
            indices.setdefault(request.crop.key, []).append(index)
            crops.setdefault(request.crop.key, request.crop)

        keys = sorted(crops, key=lambda key: key not in self._encoded)
        for batch in batched(keys, self.crops_per_batch):
            new = [key for key in batch if key not in self._encoded]
            if new:
                self._encoded.update(zip(new, self.encode_crops([crops[key] for key in new]), strict=True))
            for key in batch:
                self._encoded.move_to_end(key)
                yield self._encoded[key], indices[key]
            while len(self._encoded) > self.kept_encodings:
                self._encoded.popitem(last=False)

    def pixels_of(self, crop: Crop) -> Any:
        """Returns what `encode` gets for a crop: one PIL image, or a list for a model that takes several."""
        return crop.pixels()

    def encode(self, images: list[Image]) -> Iterable[Encoded]:
        """Does the work that depends on the image alone, and returns its result for each image."""
        return images

    def encode_crops(self, crops: list[Crop]) -> Iterable[Encoded]:
        """Returns each crop's encoding. A model that stores encodings calls `load_or_encode` here."""
        return self.encode([self.pixels_of(crop) for crop in crops])

    def encoder_identity(self) -> str | None:
        """Returns what tells this image encoder from any other, or None if its encodings are not to be stored."""
        return None

    def load_or_encode(self, crops: Sequence[Crop], encode: Callable[[list[Crop]], list[Encoding]]) -> list[Encoding]:
        """Returns each crop's encoding, from the store or else from `encode`.

        Only whole photos are stored, since a part of one is seldom asked about again.
        """
        store = self.encoding_store or EncodingStore(gigabytes=0)
        encoder = self.encoder_identity()
        if encoder is None:
            return encode(list(crops))
        encoder = f"{encoder} {self._arithmetic()}"

        found: dict[CropKey, Encoding] = {}
        missing = []
        for crop in {crop.key: crop for crop in crops}.values():
            stored = store.get(encoder, crop.key, self.device) if crop.is_whole else None
            if stored is None:
                missing.append(crop)
            else:
                found[crop.key] = stored

        for batch in batched(missing, self.crops_per_batch):
            with torch.no_grad():
                encodings = encode(list(batch))
            for crop, encoding in zip(batch, encodings, strict=True):
                found[crop.key] = encoding
                if crop.is_whole:
                    store.put(encoder, crop.key, encoding)
        return [found[crop.key] for crop in crops]

    def _arithmetic(self) -> str:
        """Names what decides how the encoder's output is rounded."""
        device = self.device.type
        autocast = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        return f"{device} {self.dtype} {autocast} {torch.__version__}"

    def adopt_store(self, store: EncodingStore) -> None:
        """Keeps encodings in another model's store from now on, unless this model has one."""
        self.encoding_store = self.encoding_store or store

    def release(self) -> None:
        self._encoded.clear()


def share_encoding_store(models: Iterable[FrozenModel]) -> None:
    """Lends the vision model's store to a method's other image models, so that one limit holds for them all."""
    image_models = [model for model in models if isinstance(model, ImageModel)]
    stores = [model.encoding_store for model in image_models if model.encoding_store]
    if stores:
        for model in image_models:
            model.adopt_store(stores[0])


class VisionModel(ImageModel):
    """Answers questions about an image. A subclass writes `answer`, and may write `score` and `encode`."""

    schema = Prediction
    ranks_long_lists = False
    """Whether a choice among a thousand options costs little more than one among ten."""

    def ask(self, crop: Crop, question: str, usage: Usage) -> Batched[Prediction]:
        """Returns the model's own answer."""
        return call(self.work, VisionRequest(crop, question))

    def choose(self, crop: Crop, question: str, options: tuple[str, ...]) -> Batched[Prediction]:
        """Returns the likeliest option, with each one's share of their probability."""
        return call(self.work, VisionRequest(crop, question, options))

    def answer(self, image: Encoded, questions: list[str]) -> Sequence[Prediction]:
        """Answers all the questions about one image, which is a PIL image or what `encode` made of it."""
        raise NotImplementedError

    def score(self, image: Encoded, question: str, options: tuple[str, ...]) -> Sequence[float]:
        """Returns the options' log-probabilities, up to a constant. By default the model's own answer is certain."""
        own = self.answer(image, [question])[0].answer.strip().lower()
        return [0.0 if option == own else -100.0 for option in options]

    def score_all(self, image: Encoded, asked: list[tuple[str, tuple[str, ...]]]) -> Sequence[Sequence[float]]:
        """Returns the `score` of each question with its options. A model that can batch them overrides this."""
        return [self.score(image, question, options) for question, options in asked]

    def compute(self, requests: list[VisionRequest]) -> Iterable[Prediction]:
        results: dict[int, Prediction] = {}
        for image, indices in self.by_crop(requests):
            open_ended = [index for index in indices if not requests[index].options]
            if open_ended:
                answers = self.answer(image, [requests[index].text for index in open_ended])
                results.update(zip(open_ended, answers, strict=True))

            choices = [index for index in indices if requests[index].options]
            asked = [(requests[index].text, requests[index].options) for index in choices]
            for index, log_probs in zip(choices, self.score_all(image, asked), strict=True):
                results[index] = best_option(requests[index].options, log_probs)
        return [results[index] for index in range(len(requests))]


def best_option(options: Sequence[str], log_probs: Sequence[float]) -> Prediction:
    """Returns the likeliest option, with all the options' probabilities scaled to add up to 1."""
    probs = torch.tensor(log_probs, dtype=torch.float64).softmax(0).tolist()
    best = max(probs)
    return Prediction(options[probs.index(best)], best, tuple(probs))
