"""A vision-language model behind an OpenAI-compatible server."""

import logging
import math
from base64 import b64encode
from collections.abc import Iterator, Sequence
from functools import partial
from io import BytesIO
from typing import Any

from PIL import Image

from models.runtime.server import Json, Server, named_option
from models.vision.base import SHORT_ANSWER, Prediction, VisionModel, VisionRequest, best_option
from models.vision.images import Crop

MAX_ANSWER_TOKENS = 16
TOP_TOKENS = 20
CHOOSE = "Answer with one of these alone: {}."
UNLISTED = 1e-6
"""Is added to each option's probability, so that one that starts with none of the likeliest tokens has some."""
log = logging.getLogger(__name__)


class ServedVision(VisionModel):
    """Sends each crop and question to a server. `options` are those of `Server`.

    Without `several_images`, two photos go as one, side by side. Where the server gives no log-probabilities, its
    answer has a confidence of exactly 1, as that of any vision model without probabilities has.
    """

    is_served = True

    def __init__(self, name: str, url: str, several_images: bool = True, **options: Any) -> None:
        super().__init__(name)
        self.several_images = several_images
        self.server = Server("vision", name, url, **options)
        self._has_warned = False

    def identity(self) -> str:
        """Returns the server's identity with the prompts.

        Replies cost money, so they outlive changes to this class's code, though not to a subclass's.
        """
        own = "" if type(self) is ServedVision else super().identity()
        return f"{self.server.identity()} {self.several_images} {SHORT_ANSWER} {CHOOSE} {MAX_ANSWER_TOKENS}{own}"

    def pixels_of(self, crop: Crop) -> list[Image.Image]:
        return crop.photos() if self.several_images else [crop.pixels()]

    def encode(self, images: list[Any]) -> list[list[Json]]:
        """Returns each crop's photos, as `pixels_of` lists them, as parts of a chat message."""
        return [[_image_part(photo) for photo in photos] for photos in images]

    def work(self, requests: list[VisionRequest]) -> list[Prediction]:
        predictions = self.server.under_one_identity(partial(super().work, requests))
        return [self._without_made_up_probabilities(prediction) for prediction in predictions]

    def _without_made_up_probabilities(self, prediction: Prediction) -> Prediction:
        """Returns a choice that came without log-probabilities as certain, and any other prediction as it is.

        Such a choice is stored with `UNLISTED` for each other option, which nothing has measured.
        """
        unmeasured = UNLISTED / (1 + UNLISTED * len(prediction.probs))
        others = [probability for probability in prediction.probs if probability != prediction.confidence]
        if not others or not all(math.isclose(probability, unmeasured, rel_tol=1e-12) for probability in others):
            return prediction
        if not self._has_warned:
            self._has_warned = True
            log.warning("Replies of %s, new or cached, have no probabilities. Each counts as certain.", self.name)
        certain = tuple(1.0 if probability == prediction.confidence else 0.0 for probability in prediction.probs)
        return Prediction(prediction.answer, 1.0, certain)

    def compute(self, requests: list[VisionRequest]) -> Iterator[Prediction]:
        images = {index: parts for parts, indices in self.by_crop(requests) for index in indices}
        return self.server.map(lambda index: self._predict(images[index], requests[index]), range(len(requests)))

    def _predict(self, images: list[Json], request: VisionRequest) -> Prediction:
        """Asks the server one question about the `images`, which are parts of a message."""
        options = request.options
        instruction = CHOOSE.format(", ".join(options)) if options else SHORT_ANSWER
        prompt = _messages(images, f"{request.text}\n{instruction}")
        trivial = _messages([_image_part(Image.new("RGB", (64, 64)))] * len(images), "Say hello.")
        completion = self.server.complete(
            prompt, trivial, MAX_ANSWER_TOKENS, temperature=0, logprobs=True, top_logprobs=TOP_TOKENS
        )
        named = named_option(completion.text, options)
        if completion.fault and not named:
            return Prediction("", 0.0, fault=completion.fault)
        if not options:
            likeliest = max((log_probability for _, log_probability in completion.first_tokens), default=0)
            return Prediction(completion.text.strip().rstrip("."), math.exp(likeliest))
        if completion.first_tokens:
            shares = _shares(options, named, completion.first_tokens)
        else:
            shares = [1.0 if option == named else 0.0 for option in options]
        return best_option(options, [math.log(UNLISTED + share) for share in shares])


def _image_part(image: Image.Image) -> Json:
    """Returns an image as a part of a chat message, in JPEG."""
    buffer = BytesIO()
    image.save(buffer, "JPEG", quality=95)
    url = f"data:image/jpeg;base64,{b64encode(buffer.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _messages(images: list[Json], text: str) -> list[Json]:
    """Returns a chat of one message, in which the text follows the images."""
    return [{"role": "user", "content": [*images, {"type": "text", "text": text}]}]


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
    return [shares[option] for option in options]
