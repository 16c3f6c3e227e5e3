"""Any image-text-to-text model of transformers, through its own processor and chat template."""

import math
from collections import defaultdict
from functools import cached_property
from typing import Any

from PIL.Image import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from models.batching import Batched, call, run, together
from models.hub import load_pretrained
from models.llm.engine import Tokens
from models.thinking import after_thinking, opens_thinking
from models.vision.attention import use_fastest_attention
from models.vision.base import Prediction, VisionModel
from models.vision.images import Crop
from models.vision.vlm_reading import Reading, fastest_reading, prompt_for
from vqa_core.errors import InputError
from vqa_core.wording import YES_NO

MAX_ANSWER_TOKENS, LISTED_OPTIONS = 16, 8
NEGLIGIBLE = 1e-3
"""Options whose shared start is less likely than this, beside the others, are not told apart."""


class VisionLanguageModel(VisionModel):
    """`processor` has options of the model's processor. Without `several_images`, two photos go as one."""

    kept_encodings = 8

    def __init__(
        self,
        name: str,
        processor: dict[str, Any] | None = None,
        several_images: bool = True,
        thinking_tokens: int = 4096,
        **options: Any,
    ) -> None:
        super().__init__(name, **options)
        self.processor_options, self.several_images = processor or {}, several_images
        self.thinking_tokens = thinking_tokens
        self.reading: type[Reading] | None = None

    @cached_property
    def model(self) -> Any:
        return use_fastest_attention(self.load(AutoModelForImageTextToText))

    @cached_property
    def processor(self) -> Any:
        processor = load_pretrained(AutoProcessor, self.name, **self.processor_options)
        if not getattr(processor, "chat_template", None) or not hasattr(processor, "image_processor"):
            raise InputError(f"'{self.name}' has no chat template for pictures, which vision=vlm needs.")
        return processor

    def pixels_of(self, crop: Crop) -> list[Image]:
        return crop.photos() if self.several_images else [crop.pixels()]

    def encode(self, images: list[Any]) -> list[Reading]:
        """The first image shows which way of reading the model can take."""
        readings = []
        for photos in images:
            readings.append((self.reading or fastest_reading)(self.model, self.processor, photos))
            self.reading = type(readings[-1])
        return readings

    def _thinks(self, image: Reading) -> bool:
        return opens_thinking(prompt_for(self.processor, image.images, "?"))

    def answer(self, image: Reading, questions: list[str]) -> list[Prediction]:
        thinks, predictions = self._thinks(image), []
        for tokens, log_prob in image.replies(questions, MAX_ANSWER_TOKENS + (self.thinking_tokens if thinks else 0)):
            text = self.processor.tokenizer.decode(tokens, skip_special_tokens=True)
            reply = after_thinking(f"<think>{text}" if thinks else text).strip().rstrip(".")
            predictions.append(Prediction(reply, 1.0 if thinks else math.exp(log_prob)))
        return predictions

    def score_all(self, image: Reading, asked: list[tuple[str, tuple[str, ...]]]) -> list[Any]:
        if self._thinks(image):
            return super().score_all(image, asked)
        return run(together(self._score(image, question, options) for question, options in asked))

    def _score(self, image: Reading, question: str, options: tuple[str, ...]) -> Batched[list[float]]:
        """The probability that the reply starts as an option does, as far as is needed to tell it from the others."""
        if len(options) <= LISTED_OPTIONS and options != YES_NO and not all(each in question for each in options):
            question = f"{question} Choose from: {', '.join(options)}."
        spellings = {
            (space + text, option)
            for option in options
            for text in (option, option.capitalize())
            for space in ("", " ")
        }
        encode = self.processor.tokenizer.encode
        probs: dict[str, float] = defaultdict(float)

        def follow(start: Tokens, prob: float, alike: dict[Tokens, str], total: float) -> Batched[None]:
            if start and (len(named := set(alike.values())) == 1 or prob < NEGLIGIBLE * total):
                for option in named:
                    probs[option] += prob / len(named)
                return
            following = (yield from call(image.next_logits, (question, start))).softmax(-1).cpu()
            branches: dict[int, dict[Tokens, str]] = defaultdict(dict)
            for tokens in (tokens for tokens in alike if tokens[len(start) :]):
                branches[tokens[len(start)]][tokens] = alike[tokens]
            going_on = float(following[list(branches)].sum())
            if start in alike:
                probs[alike[start]] += prob * (1 - going_on)
            yield from together(
                follow((*start, token), prob * float(following[token]), rest, total or going_on)
                for token, rest in branches.items()
            )

        spelled = {tuple(encode(text, add_special_tokens=False)): option for text, option in sorted(spellings)}
        yield from follow((), 1.0, spelled, 0.0)
        return [math.log(max(probs[option], 1e-30)) for option in options]
