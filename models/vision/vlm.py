"""Any image-text-to-text model of transformers, through its own processor and chat template."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from PIL.Image import Image
from torch import nn
from transformers import AutoModelForImageTextToText, PreTrainedModel, ProcessorMixin

from models.batching import run, together
from models.runtime.thinking import after_thinking, opens_thinking
from models.vision.attention import use_fastest_attention
from models.vision.base import Prediction
from models.vision.encodings import Encoding
from models.vision.images import Crop
from models.vision.tunable import Loss, PhotoExamples, TunableModel
from models.vision.vlm_losses import Turn, can_share_prefix, reply_tokens, shared_loss, whole_loss
from models.vision.vlm_options import score_options, with_options
from models.vision.vlm_prompt import ImageChat
from models.vision.vlm_reading import Reading, fastest_reading
from vqa_core.errors import InputError

MAX_ANSWER_TOKENS = 16


class VisionLanguageModel(TunableModel):
    """A chat model that takes images.

    `processor` has options of the model's processor. Without `several_images`, two photos go as one, side by side.
    A model that thinks before it replies gets `thinking_tokens` more.
    """

    kind = "vlm"
    kept_encodings = 8

    def __init__(
        self,
        name: str,
        processor: dict[str, object] | None = None,
        several_images: bool = True,
        thinking_tokens: int = 4096,
        **options: Any,
    ) -> None:
        super().__init__(name, **options)
        self.processor_options = processor or {}
        self.several_images = several_images
        self.thinking_tokens = thinking_tokens
        self.reading: type[Reading] | None = None
        self.shares_prefix_in_training: bool | None = None
        if self.origin.tuning:
            self._take_options_of_training(self.origin.tuning.options)

    def _take_options_of_training(self, trained: dict[str, Any]) -> None:
        """Adopts the options by which a fine-tuned model was shown its photos, and refuses any that differ."""
        asked = {f"processor.{key}": value for key, value in self.processor_options.items()}
        if not self.several_images:
            asked["several_images"] = False
        kept = {f"processor.{key}": value for key, value in trained["processor"].items()} | trained
        for key, value in asked.items():
            if kept.get(key) != value:
                raise InputError(
                    f"vision.{key}={value} is not how {self.name} was trained, and would spoil its answers. "
                    "Leave it out: the run has its own options."
                )
        self.processor_options = trained["processor"]
        self.several_images = trained["several_images"]

    def input_options(self) -> dict[str, object]:
        return {"processor": self.processor_options, "several_images": self.several_images}

    @cached_property
    def model(self) -> PreTrainedModel:
        return use_fastest_attention(self.load(AutoModelForImageTextToText))

    @cached_property
    def processor(self) -> ProcessorMixin:
        processor = self.load_processor(**self.processor_options)
        if not getattr(processor, "chat_template", None) or not hasattr(processor, "image_processor"):
            raise InputError(f"'{self.name}' has no chat template for pictures, which vision=vlm needs.")
        return processor

    def pixels_of(self, crop: Crop) -> list[Image]:
        return crop.photos() if self.several_images else [crop.pixels()]

    def _chat_about(self, crop: Crop) -> ImageChat:
        """Returns the builder of a crop's prompts, which takes its encoding from the store where it can."""

        def load_or_encode(encode: Callable[[], Encoding]) -> Encoding:
            return self.load_or_encode([crop], lambda _: [encode()])[0]

        return ImageChat(self.model, self.processor, self.pixels_of(crop), load_or_encode)

    def encode_crops(self, crops: list[Crop]) -> list[Reading]:
        """Returns a reading of each crop. The first crop decides which kind of reading this model gets."""
        readings = []
        for crop in crops:
            chat = self._chat_about(crop)
            reading = self.reading(chat) if self.reading else fastest_reading(chat)
            self.reading = type(reading)
            readings.append(reading)
        return readings

    def answer(self, image: Reading, questions: list[str]) -> list[Prediction]:
        """Answers greedily. A reply that follows thinking has no probability of its own, and counts as certain."""
        thinks = _must_think(image.chat)
        max_tokens = MAX_ANSWER_TOKENS + (self.thinking_tokens if thinks else 0)
        predictions = []
        for tokens, log_prob in image.replies(questions, max_tokens):
            text = self.processor.tokenizer.decode(tokens, skip_special_tokens=True)
            reply = after_thinking(f"<think>{text}" if thinks else text).strip().rstrip(".")
            predictions.append(Prediction(reply, 1.0 if thinks else math.exp(log_prob)))
        return predictions

    def score_all(self, image: Reading, asked: list[tuple[str, tuple[str, ...]]]) -> Sequence[Sequence[float]]:
        if _must_think(image.chat):
            return super().score_all(image, asked)
        return run(together(score_options(image, question, options) for question, options in asked))

    def text_side(self) -> list[nn.Module]:
        return [self.model.get_decoder(), self.model.get_output_embeddings()]

    def is_default_target(self, layer: str) -> bool:
        return self.model.get_submodule(layer) is not self.model.get_output_embeddings()

    def losses(self, photos: Sequence[PhotoExamples]) -> Iterator[Loss]:
        """Yields each photo's loss, in one part where its questions can share the prefix.

        A multiple-choice question is asked without its options and may then be with them, so both are learned.
        """
        for crop, examples in photos:
            chat = self._chat_about(crop)
            turns = []
            for example in examples:
                wordings = dict.fromkeys([example.question, with_options(example.question, example.options)])
                turns += [Turn(question, reply_tokens(chat, question, example.answer)) for question in wordings]

            if self.shares_prefix_in_training is None:
                self.shares_prefix_in_training = can_share_prefix(chat)
            shared = [turn for turn in turns if self.shares_prefix_in_training and chat.after_prefix(turn.question)]
            if shared:
                yield shared_loss(chat, shared)
            for turn in turns:
                if turn not in shared:
                    yield whole_loss(chat, turn)


def _must_think(chat: ImageChat) -> bool:
    """Tells whether the chat template makes the model think before each reply, though it is asked not to."""
    return opens_thinking(chat.prompt("?"))
