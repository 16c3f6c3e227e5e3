"""Any image-text-to-text model of transformers, through its own processor and chat template."""

import logging
import math
from collections import defaultdict
from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor

from models.hub import load_pretrained
from models.llm.engine import Tokens, shared_length
from models.thinking import after_thinking, opens_thinking
from models.vision.base import SHORT_ANSWER, Prediction, VisionModel
from models.vision.images import Crop
from vqa_core.errors import InputError
from vqa_core.wording import YES_NO

MAX_ANSWER_TOKENS, LISTED_OPTIONS = 16, 8
NEGLIGIBLE = 1e-3
"""Options whose shared start is less likely than this, beside the others, are not told apart."""
log = logging.getLogger(__name__)


class _Prefix(NamedTuple):
    """A prompt up to its question, prefilled. `start` is its tokens before the processor expands the images."""

    images: list[Image]
    start: Tokens
    inputs: dict[str, Any]
    cache: Any


class VisionLanguageModel(VisionModel):
    """`processor` has options of the model's processor. Without `several_images`, two photos go as one.

    An image's tokens are prefilled once for all its questions, if on first use that gives the logits of a whole pass.
    """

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
        self.processor_options, self.several_images, self.thinking_tokens = (
            processor or {},
            several_images,
            thinking_tokens,
        )
        self._prefix: _Prefix | None = None
        self.shares_prefix: bool | None = None

    @cached_property
    def model(self) -> Any:
        return self.load(AutoModelForImageTextToText)

    @cached_property
    def processor(self) -> Any:
        processor = load_pretrained(AutoProcessor, self.name, **self.processor_options)
        if not getattr(processor, "chat_template", None) or not hasattr(processor, "image_processor"):
            raise InputError(f"'{self.name}' has no chat template for pictures, which vision=vlm needs.")
        return processor

    def release(self) -> None:
        super().release()
        self._prefix = None

    def pixels_of(self, crop: Crop) -> list[Image]:
        return crop.photos() if self.several_images else [crop.pixels()]

    def answer(self, image: list[Image], questions: list[str]) -> list[Prediction]:
        predictions = []
        for question in questions:
            thinks = opens_thinking(self._prompt(image, question))
            result = self._generate(image, question, (), MAX_ANSWER_TOKENS + (self.thinking_tokens if thinks else 0))
            tokens = result.sequences[0, -len(result.logits) :]
            text = self.processor.tokenizer.decode(tokens, skip_special_tokens=True)
            log_probs = torch.cat(result.logits).float().log_softmax(-1).gather(1, tokens[:, None])
            reply = after_thinking(f"<think>{text}" if thinks else text).strip().rstrip(".")
            predictions.append(Prediction(reply, 1.0 if thinks else float(log_probs.sum().exp())))
        return predictions

    def score(self, image: list[Image], question: str, options: tuple[str, ...]) -> list[float]:
        """The probability that the reply starts as an option does, as far as is needed to tell it from the others."""
        if opens_thinking(self._prompt(image, question)):
            return list(super().score(image, question, options))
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
        waiting: list[tuple[Tokens, float, dict[Tokens, str]]] = [
            ((), 1.0, {tuple(encode(text, add_special_tokens=False)): option for text, option in sorted(spellings)})
        ]
        total = 0.0
        while waiting:
            start, prob, alike = waiting.pop()
            if start and (len(named := set(alike.values())) == 1 or prob < NEGLIGIBLE * total):
                for option in named:
                    probs[option] += prob / len(named)
                continue
            following = self._generate(image, question, start, 1).logits[0][0].float().softmax(-1).cpu()
            branches: dict[int, dict[Tokens, str]] = defaultdict(dict)
            for tokens in (tokens for tokens in alike if tokens[len(start) :]):
                branches[tokens[len(start)]][tokens] = alike[tokens]
            going_on = float(following[list(branches)].sum())
            total = total or going_on
            if start in alike:
                probs[alike[start]] += prob * (1 - going_on)
            waiting += [((*start, token), prob * float(following[token]), rest) for token, rest in branches.items()]
        return [math.log(max(probs[option], 1e-30)) for option in options]

    def _prompt(self, images: list[Image], question: str) -> str:
        content = [*({"type": "image"} for _ in images), {"type": "text", "text": f"{question}\n{SHORT_ANSWER}"}]
        messages = [{"role": "user", "content": content}]
        return self.processor.apply_chat_template(messages, add_generation_prompt=True, enable_thinking=False)

    def _tokens(self, images: list[Image], question: str) -> Tokens:
        return tuple(self.processor.tokenizer.encode(self._prompt(images, question), add_special_tokens=False))

    def _inputs(self, images: list[Image], question: str) -> dict[str, Any]:
        prompt, start = self._prompt(images, question), self.processor.tokenizer.bos_token
        special = {"add_special_tokens": False} if start and prompt.startswith(start) else {}
        inputs = self.processor(text=[prompt], images=[images], return_tensors="pt", **special)
        return dict(inputs.to(self.device, self.dtype))

    def _generate(self, images: list[Image], question: str, forced: Tokens, max_tokens: int) -> Any:
        """Greedily, after the `forced` start of a reply."""
        for token in self.processor.tokenizer.get_added_vocab():
            question = question.replace(token, " ") if token[0] in "<[" else question  # a question stays text
        if self.shares_prefix is None:
            self.shares_prefix = self._can_share_prefix(images, question)
        inputs = self.shares_prefix and self._after_prefix(images, question)
        return self._run(_extended(inputs or self._inputs(images, question), forced), max_tokens)

    def _run(self, inputs: dict[str, Any], max_tokens: int) -> Any:
        settings = {"do_sample": False, "num_beams": 1, "return_dict_in_generate": True, "output_logits": True}
        return self.model.generate(**inputs, max_new_tokens=max_tokens, **settings)

    def _after_prefix(self, images: list[Image], question: str) -> dict[str, Any] | None:
        if self._prefix is None or self._prefix.images is not images:
            sample, other = self._tokens(images, "A"), self._tokens(images, "Why")
            start = sample[: shared_length([sample, other])]
            whole = self._inputs(images, "A")
            inputs = _per_token(whole, lambda rows: rows[:, : len(start) - len(sample)])
            cache = next(value for value in self._run(inputs, 1).values() if hasattr(value, "get_seq_length"))
            self._prefix = _Prefix(images, start, {k: v for k, v in inputs.items() if "pixel" not in k}, cache)
        tokens, (_, start, inputs, cache) = self._tokens(images, question), self._prefix
        return (
            _extended(inputs, tokens[len(start) :]) | {"cache": deepcopy(cache)}
            if tokens[: len(start)] == start
            else None
        )

    def _can_share_prefix(self, images: list[Image], question: str) -> bool:
        expected = self._run(self._inputs(images, question), 2).logits
        try:
            shared = self._run(self._after_prefix(images, question) or {}, 2).logits
            tolerance = (1e-4 if self.dtype == torch.float32 else 0.05) * float(expected[0].abs().max())
            torch.testing.assert_close(shared, expected, atol=tolerance, rtol=0)
        except torch.OutOfMemoryError:
            raise
        except Exception:  # whatever an architecture makes of a cache that it did not expect
            log.info("%s reads each question with its image anew, which is slower.", self.name)
            return False
        return True


def _per_token(inputs: dict[str, Any], change: Any) -> dict[str, Any]:
    """Changes the inputs that have a value for each token."""
    shape = inputs["input_ids"].shape
    return {key: change(value) if getattr(value, "shape", None) == shape else value for key, value in inputs.items()}


def _extended(inputs: dict[str, Any], tokens: Tokens) -> dict[str, Any]:
    """With more tokens of text, whose other values are those of the first token, which is text too."""
    ids: Tensor = inputs["input_ids"]
    longer = _per_token(inputs, lambda rows: torch.cat([rows, rows[:, :1].expand(1, len(tokens))], 1))
    return longer | {"input_ids": torch.cat([ids, ids.new_tensor([tokens])], 1)}
