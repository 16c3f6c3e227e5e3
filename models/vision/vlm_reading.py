"""How a chat model reads the questions about one image.

`SharedReading` is the way of every default model. The two others serve the architectures that it cannot run:
`CachedReading` those with a sliding window, recurrent layers or a repetition penalty, and `Reading` any at all.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import Cache, DynamicLayer
from transformers.utils import ModelOutput

from models.llm.engine import Draw, Engine, Tokens
from models.llm.shared_prefix import ATTENTION, Prefixes
from models.vision.vlm_prompt import ImageChat, ModelInputs, end_tokens, is_tested, with_more_tokens, without_images

ROWS = 64
"""So many questions are decoded together."""
log = logging.getLogger(__name__)


class GreedyReply(NamedTuple):
    """A greedy reply, and the sum of its tokens' log-probabilities."""

    tokens: Tokens
    log_prob: float


class _Prefill(NamedTuple):
    """The prefix once it has been read: its inputs without the images, and its keys and values.

    Qwen's models count an image's positions by its side and not by its tokens, so later tokens have a `position_shift`.
    """

    inputs: ModelInputs
    cache: Cache
    position_shift: Tensor | None


class Reading:
    """Reads each question with its image anew, by the model's own `generate`."""

    def __init__(self, chat: ImageChat) -> None:
        self.chat = chat
        self.model = chat.model

    def replies(self, questions: list[str], max_tokens: int) -> list[GreedyReply]:
        """Returns the greedy reply to each question."""
        replies = []
        for question in questions:
            result = self._generate(self._inputs(question), max_tokens)
            tokens = result.sequences[0, -len(result.logits) :]
            log_probs = torch.cat(result.logits).float().log_softmax(-1).gather(1, tokens[:, None])
            replies.append(GreedyReply(tuple(tokens.tolist()), float(log_probs.sum())))
        return replies

    def next_logits(self, starts: list[tuple[str, Tokens]]) -> list[Tensor]:
        """Returns the next token's logits [vocabulary] for each question with the start of a reply."""
        logits = []
        for question, start in starts:
            result = self._generate(with_more_tokens(self._inputs(question), start), max_tokens=1)
            logits.append(result.logits[0][0].float())
        return logits

    def _inputs(self, question: str) -> ModelInputs:
        """Returns what `generate` gets for a question."""
        return self.chat.whole_inputs(question)

    def _generate(self, inputs: ModelInputs, max_tokens: int) -> ModelOutput:
        settings = {"do_sample": False, "num_beams": 1, "return_dict_in_generate": True, "output_logits": True}
        return self.model.generate(**inputs, max_new_tokens=max_tokens, **settings)


class CachedReading(Reading):
    """Reads the prefix once, and gives each question a copy of its cache."""

    @cached_property
    def _prefill(self) -> _Prefill:
        inputs = self.chat.prefix_inputs()
        outputs = self._generate(inputs, max_tokens=1)
        cache = next(value for value in outputs.values() if hasattr(value, "get_seq_length"))
        return _Prefill(without_images(inputs), cache, getattr(self.model.base_model, "rope_deltas", None))

    def _inputs(self, question: str) -> ModelInputs:
        rest = self.chat.after_prefix(question)
        if not rest:
            return super()._inputs(question)
        if self._prefill.position_shift is not None:  # the model holds that of the last image it read
            self.model.base_model.rope_deltas = self._prefill.position_shift
        return with_more_tokens(self._prefill.inputs, rest) | {"cache": deepcopy(self._prefill.cache)}


class SharedReading(CachedReading):
    """Sends the questions through the LLM engine together, where they attend to the one copy of the prefix."""

    def replies(self, questions: list[str], max_tokens: int) -> list[GreedyReply]:
        draws = [Draw(self.chat.after_prefix(question)) for question in questions]
        if not all(draw.prompt for draw in draws):
            return super().replies(questions, max_tokens)
        replies = [GreedyReply((), 0.0)] * len(draws)
        ends = end_tokens(self.model)
        with self._engine() as engine:
            for first in range(0, len(draws), ROWS):
                steps = engine.decode("", draws[first : first + ROWS], lambda tokens: tokens[-1] in ends, max_tokens)
                for row, tokens, logits in steps:
                    log_prob = replies[first + row].log_prob + float(logits.log_softmax(-1)[tokens[-1]])
                    replies[first + row] = GreedyReply(tokens, log_prob)
        return replies

    def next_logits(self, starts: list[tuple[str, Tokens]]) -> list[Tensor]:
        questions = {question for question, _ in starts}
        rests = {question: self.chat.after_prefix(question) for question in questions}
        if not all(rests.values()):
            return super().next_logits(starts)
        draws = [Draw(rests[question] + start, question) for question, start in starts]
        logits: dict[int, Tensor] = {}
        with self._engine() as engine:
            for first in range(0, len(draws), ROWS):
                for row, _, found in engine.decode("", draws[first : first + ROWS], lambda _: True, 1):
                    logits[first + row] = found
        return [logits[index] for index in range(len(starts))]

    @contextmanager
    def _engine(self) -> Iterator[Engine]:
        """Yields an engine whose sequences follow the prefix. Meanwhile the language model uses its attention."""
        layers = self._prefill.cache.layers
        assert all(type(layer) is DynamicLayer for layer in layers), "it needs every key"
        length = layers[0].keys.shape[2]
        positions = torch.arange(length, device=self.model.device)[None] + int(self._prefill.position_shift or 0)
        prefix = Prefixes([(layer.keys, layer.values) for layer in layers], positions)

        config = self.model.config.text_config
        own_attention = config._attn_implementation
        config._attn_implementation = ATTENTION
        try:
            yield Engine(self.model, self.model.device, prefix)
        finally:
            config._attn_implementation = own_attention


def fastest_reading(chat: ImageChat) -> Reading:
    """Returns the fastest reading that gives, on this chat's images, the logits of a whole pass."""
    model = chat.model
    has_penalty = model.generation_config.repetition_penalty not in (None, 1)  # the engine applies none
    if is_tested(model) and not has_penalty:
        return SharedReading(chat)

    plain = Reading(chat)
    trial: list[tuple[str, Tokens]] = [("What is this?", (9,))]
    (expected,) = plain.next_logits(trial)
    tolerance = (1e-4 if model.dtype == torch.float32 else 0.05) * float(expected.abs().max())
    candidates = [CachedReading(chat)] if has_penalty else [SharedReading(chat), CachedReading(chat)]
    for reading in candidates:
        try:
            torch.testing.assert_close(reading.next_logits(trial), [expected], atol=tolerance, rtol=0)
        except torch.OutOfMemoryError:
            raise
        except Exception:  # whatever an architecture makes of a cache or an attention that it did not expect
            continue
        return reading
    log.info("%s reads each question with its image anew, which is slower.", type(model).__name__)
    return plain
