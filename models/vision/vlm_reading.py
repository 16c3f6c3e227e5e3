"""Three ways for a chat model to read the questions about one image, from the plainest to the fastest."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from inspect import signature
from typing import Any, NamedTuple

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import DynamicLayer
from transformers.modeling_outputs import BaseModelOutputWithPooling

from models.llm.engine import Draw, Engine, Tokens, shared_length
from models.llm.shared_prefix import ATTENTION, Prefixes
from models.vision.base import SHORT_ANSWER
from models.vision.encodings import Encoding

ROWS = 64
TESTED = {("idefics3", "llama"), ("qwen3_vl", "qwen3_vl_text")}
"""Architectures, with their language models, that the tests show to share a prefix. They need no trial pass."""
_FEATURES = "features."
"""In an encoding, what the names of the image encoder's outputs start with. Its other entries are the processor's."""
_UNREAD_OUTPUTS = ("last_hidden_state", "hidden_states", "attentions")
Keep = Callable[[Callable[[], Encoding]], Encoding]
"""Returns an image's stored encoding, or else the one that its argument makes."""
log = logging.getLogger(__name__)


def prompt_for(processor: Any, images: list[Image], question: str, reply: str | None = None) -> str:
    """Returns the chat up to where the model replies, or with a `reply`, to its end."""
    for token in processor.tokenizer.get_added_vocab():
        question = question.replace(token, " ") if token[0] in "<[" else question  # a question stays text
    content = [*({"type": "image"} for _ in images), {"type": "text", "text": f"{question}\n{SHORT_ANSWER}"}]
    messages = [{"role": "user", "content": content}]
    if reply is not None:
        messages.append({"role": "assistant", "content": [{"type": "text", "text": reply}]})
    return processor.apply_chat_template(messages, add_generation_prompt=reply is None, enable_thinking=False)


def is_tested(model: Any) -> bool:
    return (model.config.model_type, model.config.get_text_config().model_type) in TESTED


def end_tokens(model: Any) -> list[int]:
    """Those at which a reply stops."""
    return torch.tensor(model.generation_config.eos_token_id or 0).view(-1).tolist()


class Reading:
    """Each question is read with its image anew, by the model's own `generate`."""

    def __init__(self, model: Any, processor: Any, images: list[Image], keep: Keep | None = None) -> None:
        self.model, self.processor, self.images = model, processor, images
        self.keep = keep

    def replies(self, questions: list[str], max_tokens: int) -> list[tuple[Tokens, float]]:
        """Each greedy reply, with its log-probability."""
        replies = []
        for question in questions:
            result = self._generate(self._inputs(question), max_tokens)
            tokens = result.sequences[0, -len(result.logits) :]
            log_probs = torch.cat(result.logits).float().log_softmax(-1).gather(1, tokens[:, None])
            replies.append((tuple(tokens.tolist()), float(log_probs.sum())))
        return replies

    def next_logits(self, starts: list[tuple[str, Tokens]]) -> list[Tensor]:
        """For each question with the start of a reply."""
        return [self._generate(extended(self._inputs(text), ids), 1).logits[0][0].float() for text, ids in starts]

    def _inputs(self, question: str) -> dict[str, Any]:
        return self.whole_inputs(question)

    def whole_inputs(self, question: str) -> dict[str, Any]:
        """The processor's output for the whole prompt, with its pixels."""
        prompt, start = prompt_for(self.processor, self.images, question), self.processor.tokenizer.bos_token
        special = {"add_special_tokens": False} if start and prompt.startswith(start) else {}
        inputs = self.processor(text=[prompt], images=[self.images], return_tensors="pt", **special)
        return dict(inputs.to(self.model.device, self.model.dtype))

    def _generate(self, inputs: dict[str, Any], max_tokens: int) -> Any:
        settings = {"do_sample": False, "num_beams": 1, "return_dict_in_generate": True, "output_logits": True}
        return self.model.generate(**inputs, max_new_tokens=max_tokens, **settings)


class _Prefix(NamedTuple):
    """A prompt up to its question.

    Qwen's models count an image's positions by its side and not by its tokens, so those after it have a `shift`.
    """

    inputs: dict[str, Any]
    cache: Any
    shift: Tensor | None


class CachedReading(Reading):
    """The prompt up to the question is read once, and each question gets a copy of its cache."""

    def _tokens(self, question: str) -> Tokens:
        prompt = prompt_for(self.processor, self.images, question)
        return tuple(self.processor.tokenizer.encode(prompt, add_special_tokens=False))

    @cached_property
    def _start(self) -> Tokens:
        """The prefix's tokens, before the processor expands the images."""
        sample = self._tokens("A")
        return sample[: shared_length([sample, self._tokens("Why")])]

    def _prefix_with_pixels(self) -> dict[str, Any]:
        after_prefix = len(self._tokens("A")) - len(self._start)
        return _per_token(self.whole_inputs("A"), lambda rows: rows[:, :-after_prefix])

    def _encode(self) -> Encoding:
        inputs = self._prefix_with_pixels()
        encoder = self.model.base_model.get_image_features
        outputs = encoder(
            **{key: inputs[key] for key in inputs.keys() & signature(encoder).parameters}, return_dict=True
        )
        features = {_FEATURES + key: value for key, value in outputs.items() if key not in _UNREAD_OUTPUTS}
        return {key: value for key, value in inputs.items() if "pixel" not in key} | features

    def prefix_inputs(self) -> dict[str, Any]:
        """The model's inputs for the prefix. Where it can take the image encoder's output, they have that."""
        if "mm_encoder_outputs" not in signature(self.model.forward).parameters:
            return self._prefix_with_pixels()
        encoding = self.keep(self._encode) if self.keep else self._encode()
        features = BaseModelOutputWithPooling()
        inputs: dict[str, Any] = {"mm_encoder_outputs": {"image": features}}
        for key, value in encoding.items():
            if key.startswith(_FEATURES):
                features[key.removeprefix(_FEATURES)] = value
            else:
                inputs[key] = value
        return inputs

    @cached_property
    def _prefix(self) -> _Prefix:
        inputs = self.prefix_inputs()
        cache = next(value for value in self._generate(inputs, 1).values() if hasattr(value, "get_seq_length"))
        text = {key: value for key, value in inputs.items() if "pixel" not in key and key != "mm_encoder_outputs"}
        return _Prefix(text, cache, getattr(self.model.base_model, "rope_deltas", None))

    def rest(self, question: str) -> Tokens | None:
        """What follows the prefix, unless the question's first letters change how that is spelled."""
        tokens, start = self._tokens(question), self._start
        return tokens[len(start) :] if tokens[: len(start)] == start else None

    def _inputs(self, question: str) -> dict[str, Any]:
        if (rest := self.rest(question)) is None:
            return super()._inputs(question)
        if self._prefix.shift is not None:  # the model holds that of the last image it read
            self.model.base_model.rope_deltas = self._prefix.shift
        return extended(self._prefix.inputs, rest) | {"cache": deepcopy(self._prefix.cache)}


class SharedReading(CachedReading):
    """The questions go through the LLM engine together, and attend to the one copy of the prefix."""

    @contextmanager
    def _engine(self) -> Iterator[Engine]:
        layers, config = [(each.keys, each.values) for each in self._prefix.cache.layers], self.model.config
        assert all(type(layer) is DynamicLayer for layer in self._prefix.cache.layers), "it needs every key"
        positions = torch.arange(layers[0][0].shape[2], device=self.model.device)[None] + int(self._prefix.shift or 0)
        own, config.text_config._attn_implementation = config.text_config._attn_implementation, ATTENTION
        try:
            yield Engine(self.model, self.model.device, Prefixes(layers, positions))
        finally:
            config.text_config._attn_implementation = own

    def replies(self, questions: list[str], max_tokens: int) -> list[tuple[Tokens, float]]:
        draws = [Draw(self.rest(question) or ()) for question in questions]
        if not all(draw.prompt for draw in draws):
            return super().replies(questions, max_tokens)
        ends = end_tokens(self.model)
        replies: list[tuple[Tokens, float]] = [((), 0.0)] * len(draws)
        with self._engine() as engine:
            for first in range(0, len(draws), ROWS):
                steps = engine.decode("", draws[first : first + ROWS], lambda ids: ids[-1] in ends, max_tokens)
                for row, ids, logits in steps:
                    replies[first + row] = ids, replies[first + row][1] + float(logits.log_softmax(-1)[ids[-1]])
        return replies

    def next_logits(self, starts: list[tuple[str, Tokens]]) -> list[Tensor]:
        rests = {question: self.rest(question) or () for question in {question for question, _ in starts}}
        if not all(rests.values()):
            return super().next_logits(starts)
        draws = [Draw(rests[question] + ids, question) for question, ids in starts]
        logits: dict[int, Tensor] = {}
        with self._engine() as engine:
            for first in range(0, len(draws), ROWS):
                logits |= {first + row: each for row, _, each in engine.decode("", draws[first:][:ROWS], bool, 1)}
        return [logits[index] for index in range(len(starts))]


def fastest_reading(model: Any, processor: Any, images: list[Image], keep: Keep | None = None) -> Reading:
    """The fastest that gives, on these images, the logits of a whole pass."""
    is_unpenalized = model.generation_config.repetition_penalty in (None, 1)  # the engine applies no penalty
    if is_unpenalized and is_tested(model):
        return SharedReading(model, processor, images, keep)
    plain = Reading(model, processor, images)
    asked: list[tuple[str, Tokens]] = [("What is this?", (9,))]
    (expected,) = plain.next_logits(asked)
    tolerance = (1e-4 if model.dtype == torch.float32 else 0.05) * float(expected.abs().max())
    for kind in (SharedReading, CachedReading) if is_unpenalized else (CachedReading,):
        try:
            reading = kind(model, processor, images, keep)
            torch.testing.assert_close(reading.next_logits(asked), [expected], atol=tolerance, rtol=0)
        except torch.OutOfMemoryError:
            raise
        except Exception:  # whatever an architecture makes of a cache or an attention that it did not expect
            continue
        return reading
    log.info("%s reads each question with its image anew, which is slower.", type(model).__name__)
    return plain


def _per_token(inputs: dict[str, Any], change: Any) -> dict[str, Any]:
    """Changes the inputs that have a value for each token."""
    shape = inputs["input_ids"].shape
    return {key: change(value) if getattr(value, "shape", None) == shape else value for key, value in inputs.items()}


def extended(inputs: dict[str, Any], tokens: Tokens) -> dict[str, Any]:
    """With more tokens of text, whose other values are those of the first token, which is text too."""
    ids: Tensor = inputs["input_ids"]
    longer = _per_token(inputs, lambda rows: torch.cat([rows, rows[:, :1].expand(1, len(tokens))], 1))
    return longer | {"input_ids": torch.cat([ids, ids.new_tensor([tokens])], 1)}
