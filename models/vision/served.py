"""A vision-language model behind an OpenAI-compatible server."""

import logging
import math
from base64 import b64encode
from collections.abc import Iterator, Sequence
from functools import partial
from io import BytesIO
from typing import Any

from PIL import Image

from models.runtime.server import Server, named_option
from models.vision.base import SHORT_ANSWER, Prediction, VisionModel, VisionRequest, best_option
from models.vision.images import Crop

MAX_ANSWER_TOKENS, TOP_TOKENS = 16, 20
CHOOSE = "Answer with one of these alone: {}."
UNLISTED = 1e-6
"""The probability of an option that starts with none of the likeliest tokens."""
log = logging.getLogger(__name__)


def _part(image: Image.Image) -> dict[str, Any]:
    image.save(buffer := BytesIO(), "JPEG", quality=95)
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/jpeg;base64,{b64encode(buffer.getvalue()).decode()}"},
    }


def _messages(parts: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


class ServedVision(VisionModel):
    """Without `several_images`, two photos go as one, side by side. `options` are the server's.

    Where the server gives no log-probabilities, its answer has a confidence of exactly 1, as that of any vision model
    without probabilities has.
    """

    is_served = True

    def __init__(self, name: str, url: str, several_images: bool = True, **options: Any) -> None:
        super().__init__(name)
        self.several_images = several_images
        self.server = Server("vision", name, url, **options)
        self._has_warned = False

    def identity(self) -> str:
        """Its replies cost money, so they outlive changes to this class, though not to its prompts or a subclass."""
        own = "" if type(self) is ServedVision else super().identity()
        return f"{self.server.identity()} {self.several_images} {SHORT_ANSWER} {CHOOSE} {MAX_ANSWER_TOKENS}{own}"

    def pixels_of(self, crop: Crop) -> list[Image.Image]:
        return crop.photos() if self.several_images else [crop.pixels()]

    def encode(self, images: list[Any]) -> list[list[dict[str, Any]]]:
        return [list(map(_part, photos)) for photos in images]

    def work(self, requests: list[VisionRequest]) -> list[Prediction]:
        predictions = self.server.under_one_identity(partial(super().work, requests))
        return [self._without_made_up_probabilities(prediction) for prediction in predictions]

    def _without_made_up_probabilities(self, prediction: Prediction) -> Prediction:
        """A choice without log-probabilities is stored with `UNLISTED` for each other option. Nothing measured that."""
        unmeasured = UNLISTED / (1 + UNLISTED * len(prediction.probs))
        others = [probability for probability in prediction.probs if probability != prediction.confidence]
        if not others or not all(math.isclose(probability, unmeasured, rel_tol=1e-12) for probability in others):
            return prediction
        if not self._has_warned:
            self._has_warned = True
            log.warning("Replies of %s, new or cached, have no probabilities. Each counts as certain.", self.name)
        certain = tuple(float(probability == prediction.confidence) for probability in prediction.probs)
        return Prediction(prediction.answer, 1.0, certain)

    def compute(self, requests: list[VisionRequest]) -> Iterator[Prediction]:
        parts = {index: encoded for encoded, indices in self.by_crop(requests) for index in indices}
        return self.server.map(lambda index: self._predict(parts[index], *requests[index][1:]), range(len(requests)))

    def _predict(self, parts: list[dict[str, Any]], question: str, options: tuple[str, ...]) -> Prediction:
        instruction = CHOOSE.format(", ".join(options)) if options else SHORT_ANSWER
        trivial = _messages([_part(Image.new("RGB", (64, 64)))] * len(parts), "Say hello.")
        settings = {"temperature": 0, "logprobs": True, "top_logprobs": TOP_TOKENS}
        got = self.server.complete(
            _messages(parts, f"{question}\n{instruction}"), trivial, MAX_ANSWER_TOKENS, **settings
        )
        named = named_option(got.text, options)
        if got.fault and not named:
            return Prediction("", 0.0, fault=got.fault)
        if not options:
            likeliest = max((log_probability for _, log_probability in got.first_tokens), default=0)
            return Prediction(got.text.strip().rstrip("."), math.exp(likeliest))
        if not got.first_tokens:
            shares = [UNLISTED + (option == named) for option in options]
        else:
            shares = _shares(options, named, got.first_tokens)
        return best_option(options, [math.log(share) for share in shares])


def _shares(options: Sequence[str], named: str | None, first_tokens: Sequence[tuple[str, float]]) -> list[float]:
    """Returns the probability that a reply starts with each option. `named` is the one that it went on to name."""
    listed = [(token.strip().lower(), math.exp(log_probability)) for token, log_probability in first_tokens]
    shares = dict.fromkeys(options, 0.0)
    for token, probability in listed:
        fitting = [option for option in options if token and option.lower().startswith(token)]
        if named in fitting:
            fitting = [named]
        for option in fitting:
            shares[option] += probability / len(fitting)

    unlisted = [option for option, share in shares.items() if not share]
    if unlisted and len(listed) < TOP_TOKENS:  # a short list may end well above these options
        probabilities = [probability for _, probability in listed]
        left_over = max(1 - sum(probabilities), 0) / len(unlisted)
        shares |= dict.fromkeys(unlisted, min(left_over, *probabilities))
    return [UNLISTED + shares[option] for option in options]
