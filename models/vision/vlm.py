"""Any image-text-to-text model of transformers, through its own processor and chat template."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from PIL.Image import Image
from torch import nn
from transformers import AutoModelForImageTextToText

from models.batching import Batched, call, run, together
from models.llm.engine import Tokens
from models.runtime.thinking import after_thinking, opens_thinking
from models.vision.attention import use_fastest_attention
from models.vision.base import Prediction
from models.vision.encodings import Encoding
from models.vision.images import Crop
from models.vision.tunable import Loss, PhotoExamples, TunableModel
from models.vision.vlm_losses import Turn, can_share_prefix, reply_tokens, shared_loss, whole_loss
from models.vision.vlm_reading import CachedReading, Reading, fastest_reading, prompt_for
from vqa_core.errors import InputError
from vqa_core.language.wording import YES_NO

MAX_ANSWER_TOKENS, LISTED_OPTIONS = 16, 8
NEGLIGIBLE = 1e-3
"""Options whose shared start is less likely than this, beside the others, are not told apart."""


class VisionLanguageModel(TunableModel):
    """`processor` has options of the model's processor. Without `several_images`, two photos go as one."""

    kind = "vlm"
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
        self.shares_prefix_in_training: bool | None = None
        if self.origin.tuning:
            self._take_options_of_training(self.origin.tuning.options)

    def _take_options_of_training(self, trained: dict[str, Any]) -> None:
        """A fine-tuned model is shown its photos as it was in training. An option that says otherwise is refused."""
        asked = {f"processor.{key}": value for key, value in self.processor_options.items()}
        asked |= {} if self.several_images else {"several_images": False}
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
    def model(self) -> Any:
        return use_fastest_attention(self.load(AutoModelForImageTextToText))

    @cached_property
    def processor(self) -> Any:
        processor = self.load_processor(**self.processor_options)
        if not getattr(processor, "chat_template", None) or not hasattr(processor, "image_processor"):
            raise InputError(f"'{self.name}' has no chat template for pictures, which vision=vlm needs.")
        return processor

    def pixels_of(self, crop: Crop) -> list[Image]:
        return crop.photos() if self.several_images else [crop.pixels()]

    def encode_crops(self, crops: list[Crop]) -> list[Reading]:
        """The first image shows which way of reading the model can take."""
        readings = []
        for crop in crops:
            read = self.reading or fastest_reading
            readings.append(read(self.model, self.processor, self.pixels_of(crop), partial(self._kept, crop)))
            self.reading = type(readings[-1])
        return readings

    def _kept(self, crop: Crop, encode: Callable[[], Encoding]) -> Encoding:
        return self.load_or_encode([crop], lambda _: [encode()])[0]

    def text_side(self) -> list[nn.Module]:
        return [self.model.get_decoder(), self.model.get_output_embeddings()]

    def is_default_target(self, layer: str) -> bool:
        return self.model.get_submodule(layer) is not self.model.get_output_embeddings()

    def losses(self, photos: Sequence[PhotoExamples]) -> Iterator[Loss]:
        """A multiple-choice question is asked without its options and may then be with them, so both are learned."""
        for crop, examples in photos:
            reading = CachedReading(self.model, self.processor, self.pixels_of(crop), partial(self._kept, crop))
            turns = [
                Turn(question, reply_tokens(reading, question, example.answer))
                for example in examples
                for question in dict.fromkeys([example.question, _with_options(example.question, example.options)])
            ]
            if self.shares_prefix_in_training is None:
                self.shares_prefix_in_training = can_share_prefix(reading)
            shared = [turn for turn in turns if self.shares_prefix_in_training and reading.rest(turn.question)]
            if shared:
                yield shared_loss(reading, shared)
            yield from (whole_loss(reading, turn) for turn in turns if turn not in shared)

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
        question = _with_options(question, options)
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


def _with_options(question: str, options: tuple[str, ...]) -> str:
    """Lists a few options after a question that does not name them."""
    if len(options) > LISTED_OPTIONS or options == YES_NO or all(each in question for each in options):
        return question
    return f"{question} Choose from: {', '.join(options)}."
