"""A language model on this machine, through transformers."""

import logging
from collections import defaultdict
from functools import cached_property
from itertools import batched
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from models.llm.base import LLM, Reply, Request
from models.llm.engine import Draw, Engine, Tokens
from models.llm.prompt import Prompt
from models.llm.shared_prefix import ATTENTION
from models.llm.stock import StockEngine
from models.runtime.hub import load_pretrained
from models.runtime.memory import trim_heap
from models.runtime.thinking import CUT_OFF, after_thinking, has_thinking, opens_thinking
from vqa_core.errors import InputError

log = logging.getLogger(__name__)


def _fastest_engine(model: PreTrainedModel, device: torch.device) -> Engine:
    """Returns the engine that shares prefixes if the model can use it, and else the one over `generate`."""
    if model.config._attn_implementation == ATTENTION or _adopt_shared_attention(model, device):
        return Engine(model, device)
    log.info("%s has layers that cannot share a prompt, so it runs through `generate`.", type(model).__name__)
    return StockEngine(model, device)


def _adopt_shared_attention(model: PreTrainedModel, device: torch.device) -> bool:
    """Switches a model to our attention if it then scores a few sequences as before, and returns whether it did."""
    layer_types = set(getattr(model.config, "layer_types", None) or ())
    if not layer_types <= {"full_attention", "sliding_attention"}:
        return False
    prompts = [(*range(3, 14), 5, 20), (*range(3, 14), 6, 21, 22, 23)]
    pairs = [(prompt, (*prompt, 9, 7)) for prompt in prompts]
    expected = StockEngine(model, device).log_likelihoods("", pairs)
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.1
    own_attention = model.config._attn_implementation
    try:
        model.set_attn_implementation(ATTENTION)
        torch.testing.assert_close(Engine(model, device).log_likelihoods("", pairs), expected, rtol=tolerance, atol=0)
    except Exception as error:  # whatever an architecture makes of an attention that it did not expect
        model.set_attn_implementation(own_attention)
        if isinstance(error, torch.OutOfMemoryError):
            raise
        return False
    return True


class LocalLLM(LLM):
    """A causal language model. With `chat`, prompts go through its chat template. A batch has `max_rows` at most.

    The template is asked for no thinking. A model that thinks all the same gets `thinking_tokens` more.
    """

    has_likelihoods = True
    memory_advice = (
        "Use size=small, llm=small or llm=served, move it with llm.device=cuda:1 or llm.device=cpu, "
        "or shorten its prompts with method.coder.examples.count."
    )

    def __init__(
        self, name: str, chat: bool = False, max_rows: int = 144, thinking_tokens: int = 4096, **options: Any
    ) -> None:
        super().__init__(name, **options)
        self.chat = chat
        self.max_rows = max_rows
        self.thinking_tokens = thinking_tokens

    @cached_property
    def engine(self) -> Engine:
        return _fastest_engine(self.load(AutoModelForCausalLM), self.device)

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        tokenizer = load_pretrained(AutoTokenizer, self.name)
        if self.chat and not tokenizer.chat_template:
            raise InputError(f"{self.name} has no chat template. Set llm.chat=false.")
        return tokenizer

    def render(self, prompt: Prompt, reply: str | None = None) -> str:
        """Returns the prompt as the model reads it. With a `reply`, it goes on to where that has clearly ended."""
        if not self.chat:
            return prompt.text() if reply is None else prompt.text_with(reply)
        messages = prompt.messages()
        if reply is not None:
            messages.append({"role": "assistant", "content": reply})
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=reply is None, enable_thinking=False
        )

    def reply(self, requests: list[Request]) -> list[Reply]:
        """Replies in batches of requests that have the same instruction and limits."""
        tasks = defaultdict(list)
        for request in requests:
            tasks[request.prompt.instruction, request.stop, request.max_tokens, bool(request.options)].append(request)
        replies: dict[Request, Reply] = {}
        for alike in tasks.values():
            compute = self._choose if alike[0].options else self._generate
            for batch in batched(alike, self.max_rows):
                replies.update(zip(batch, self.within_memory(compute, list(batch)), strict=True))
        trim_heap()
        return [replies[request] for request in requests]

    def release(self) -> None:
        if "engine" in vars(self):
            self.engine.release()

    def _encode(self, texts: list[str], room: int) -> list[Tokens]:
        """Tokenizes the texts, and refuses one that leaves the model's context less than `room` tokens."""
        distinct = list(dict.fromkeys(texts))
        encoded = self.tokenizer(distinct, add_special_tokens=not self.chat, verbose=False).input_ids
        needed = max(map(len, encoded)) + room
        limit = getattr(self.engine.model.config, "max_position_embeddings", 0)
        if 0 < limit < needed:
            raise InputError(
                f"{self.name} reads {limit} tokens, and a prompt with its reply needs {needed}. "
                "Lower method.coder.examples.count, or choose another LLM."
            )
        tokens = dict(zip(distinct, map(tuple, encoded), strict=True))
        return [tokens[text] for text in texts]

    def _generate(self, requests: list[Request]) -> list[Reply]:
        """Writes free text for requests of one task."""
        first = requests[0]
        stop = () if self.chat else first.stop
        texts = [self.render(request.prompt) for request in requests]
        opening = "<think>" if self.chat and opens_thinking(texts[0]) else ""

        def has_ended(tokens: Tokens) -> bool:
            text = self._text(tokens) if stop else ""
            return tokens[-1] in self._end_tokens or any(mark in text for mark in stop)

        def is_finished(tokens: Tokens) -> bool:
            """Whether it has ended or used up its tokens, of which those spent on thinking do not count."""
            if has_ended(tokens):
                return True
            if len(tokens) < first.max_tokens:
                return False
            text = opening + self._text(tokens)
            return not has_thinking(text) or len(self.tokenizer.tokenize(after_thinking(text))) >= first.max_tokens

        prompts = self._encode(texts, first.max_tokens)
        draws = [
            Draw(prompt, request.prompt.examples, request.temperature, request.seed)
            for prompt, request in zip(prompts, requests, strict=True)
        ]
        limit = first.max_tokens + self.thinking_tokens if self.chat else first.max_tokens
        written = self.engine.generate(first.prompt.instruction, draws, is_finished, limit)

        replies = []
        for prompt, tokens in zip(prompts, written, strict=True):
            text = _before(stop, after_thinking(opening + self._text(tokens)))
            if has_ended(tokens) or first.is_answered_by(text):
                fault = ""
            elif self.chat and not text:
                fault = "the budget of tokens went on thinking; raise llm.thinking_tokens"
            else:
                fault = CUT_OFF
            replies.append(Reply(text, len(prompt), len(tokens), fault=fault))
        return replies

    def _choose(self, requests: list[Request]) -> list[Reply]:
        """Replies with each request's likeliest option, so the model can never name one that was not offered."""
        offers = [(request.prompt, option) for request in requests for option in request.options]
        prompts = self._encode([self.render(prompt) for prompt, _ in offers], room=0)
        wholes = self._encode([self.render(prompt, option) for prompt, option in offers], room=0)
        scores = self.engine.log_likelihoods(requests[0].prompt.instruction, list(zip(prompts, wholes, strict=True)))
        replies = []
        start = 0
        for request in requests:
            likelihoods = tuple(scores[start : start + len(request.options)])
            best = request.options[likelihoods.index(max(likelihoods))]
            replies.append(Reply(best, len(prompts[start]), 0, likelihoods))
            start += len(request.options)
        return replies

    def _text(self, tokens: Tokens) -> str:
        return self.tokenizer.decode([token for token in tokens if token not in self._silent_tokens])

    @cached_property
    def _end_tokens(self) -> set[int | None]:
        ends = self.engine.model.generation_config.eos_token_id
        return {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    @cached_property
    def _silent_tokens(self) -> set[int]:
        """The special tokens, which are no part of a reply's text, but for those that mark thinking."""
        added = self.tokenizer.added_tokens_decoder.items()
        return {index for index, token in added if token.special and not has_thinking(token.content)}


def _before(marks: tuple[str, ...], text: str) -> str:
    """Returns the text up to the first of the marks."""
    end = min((text.index(mark) for mark in marks if mark in text), default=len(text))
    return text[:end]
