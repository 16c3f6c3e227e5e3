"""A vision-language model behind an OpenAI-compatible server."""

from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO
from math import exp, log
from typing import Any

from PIL import Image

from models.server import Server, named_option
from models.vision.base import SHORT_ANSWER, Prediction, VisionModel, VisionRequest, best_option
from models.vision.images import Crop

MAX_ANSWER_TOKENS, TOP_TOKENS = 16, 20
CHOOSE = "Answer with one of these alone: {}."
UNLISTED = 1e-6
"""The probability of an option that starts with none of the likeliest tokens."""


def _part(image: Image.Image) -> dict[str, Any]:
    image.save(buffer := BytesIO(), "JPEG", quality=95)
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/jpeg;base64,{b64encode(buffer.getvalue()).decode()}"},
    }


def _messages(parts: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


class ServedVision(VisionModel):
    """Without `several_images`, two photos go as one, side by side. `options` are the server's."""

    is_served = True

    def __init__(self, name: str, url: str, several_images: bool = True, **options: Any) -> None:
        super().__init__(name)
        self.several_images, self.server = several_images, Server("vision", name, url, **options)

    def identity(self) -> str:
        """Its replies cost money, so they outlive changes to this class, though not to its prompts or a subclass."""
        own = "" if type(self) is ServedVision else super().identity()
        return f"{self.server.identity()} {self.several_images} {SHORT_ANSWER} {CHOOSE} {MAX_ANSWER_TOKENS}{own}"

    def pixels_of(self, crop: Crop) -> list[Image.Image]:
        return crop.photos() if self.several_images else [crop.pixels()]

    def encode(self, images: list[Any]) -> list[list[dict[str, Any]]]:
        return [list(map(_part, photos)) for photos in images]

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
            return Prediction(
                got.text.strip().rstrip("."), exp(max((score for _, score in got.first_tokens), default=0))
            )
        probs = dict.fromkeys(options, UNLISTED)
        for token, score in got.first_tokens or [(named or "", 0.0)]:
            fitting = [
                option for option in options if token.strip() and option.lower().startswith(token.strip().lower())
            ]
            for option in (fitting := [named] if named in fitting else fitting):  # the reply shows how it went on
                probs[option] += exp(score) / len(fitting)
        return best_option(options, [log(prob) for prob in probs.values()])
