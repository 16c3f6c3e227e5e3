"""A language model on this machine, through transformers."""

import logging
from collections import defaultdict
from functools import cached_property
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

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


def _fastest_engine(model: Any, device: torch.device) -> Engine:
    """Ours, if the model has attention layers alone and scores a few sequences with it as it does without."""
    stock, attention = StockEngine(model, device), model.config._attn_implementation
    pairs = [((*range(3, 14), *prompt), (*range(3, 14), *prompt, 9, 7)) for prompt in ((5, 20), (6, 21, 22, 23))]
    expected, tolerance = stock.log_likelihoods("", pairs), 1e-3 if model.dtype == torch.float32 else 0.1
    try:
        assert set(getattr(model.config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}
        model.set_attn_implementation(ATTENTION)
        torch.testing.assert_close(Engine(model, device).log_likelihoods("", pairs), expected, rtol=tolerance, atol=0)
    except torch.OutOfMemoryError:
        model.set_attn_implementation(attention)  # the next try starts with the stock engine again
        raise
    except Exception:  # whatever an architecture makes of an attention that it did not expect
        model.set_attn_implementation(attention)
        log.info("%s has layers that cannot share a prompt, so it runs through `generate`.", type(model).__name__)
        return stock
    return Engine(model, device)


class LocalLLM(LLM):
    """With `chat`, prompts go through the model's chat template. `max_rows` bounds the memory of a batch.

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
        self.chat, self.max_rows, self.thinking_tokens = chat, max_rows, thinking_tokens

    @cached_property
    def engine(self) -> Engine:
        if not hasattr(model := self.load(AutoModelForCausalLM), "engine"):  # two names for one model share it
            model.engine = _fastest_engine(model, self.device)
        return model.engine

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = load_pretrained(AutoTokenizer, self.name)
        if self.chat and not tokenizer.chat_template:
            raise InputError(f"{self.name} has no chat template. Set llm.chat=false.")
        return tokenizer

    def render(self, prompt: Prompt, reply: str | None = None) -> str:
        """The prompt as the model reads it; with `reply`, up to where that has clearly ended."""
        if not self.chat:
            return prompt.text() if reply is None else prompt.text_with(reply)
        messages = prompt.messages() + ([] if reply is None else [{"role": "assistant", "content": reply}])
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=reply is None, enable_thinking=False
        )

    def _encode(self, texts: list[str], room: int) -> list[Tokens]:
        distinct = list(dict.fromkeys(texts))
        encoded = self.tokenizer(distinct, add_special_tokens=not self.chat, verbose=False).input_ids
        needed, limit = max(map(len, encoded)) + room, getattr(self.engine.model.config, "max_position_embeddings", 0)
        if 0 < limit < needed:
            raise InputError(
                f"{self.name} reads {limit} tokens, and a prompt with its reply needs {needed}. "
                "Lower method.coder.examples.count, or choose another LLM."
            )
        tokens = dict(zip(distinct, map(tuple, encoded), strict=True))
        return [tokens[text] for text in texts]

    def reply(self, requests: list[Request]) -> list[Reply]:
        tasks = defaultdict(list)
        for request in requests:
            tasks[request.prompt.instruction, request.stop, request.max_tokens, bool(request.options)].append(request)
        replies: dict[Request, Reply] = {}
        for alike in tasks.values():
            for start in range(0, len(alike), self.max_rows):
                batch = alike[start : start + self.max_rows]
                compute = self._choose if batch[0].options else self._generate
                replies.update(zip(batch, self.within_memory(compute, batch), strict=True))
        trim_heap()
        return [replies[request] for request in requests]

    def release(self) -> None:
        if "engine" in vars(self):
            self.engine.release()

    def _generate(self, requests: list[Request]) -> list[Reply]:
        first, ends = requests[0], self.engine.model.generation_config.eos_token_id
        ends = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        stop, texts = () if self.chat else first.stop, [self.render(request.prompt) for request in requests]
        opening = "<think>" if self.chat and opens_thinking(texts[0]) else ""

        def has_ended(tokens: Tokens) -> bool:
            return tokens[-1] in ends or any(map(self._text(tokens).__contains__, stop))

        def is_finished(tokens: Tokens) -> bool:
            if (ended := has_ended(tokens)) or len(tokens) < first.max_tokens:
                return ended
            text = opening + self._text(tokens)
            return not has_thinking(text) or len(self.tokenizer.tokenize(after_thinking(text))) >= first.max_tokens

        prompts = self._encode(texts, first.max_tokens)
        draws = [Draw(ids, r.prompt.examples, r.temperature, r.seed) for ids, r in zip(prompts, requests, strict=True)]
        limit = first.max_tokens + (self.thinking_tokens if self.chat else 0)
        replies = []
        for prompt, tokens in zip(
            prompts, self.engine.generate(first.prompt.instruction, draws, is_finished, limit), strict=True
        ):
            text = after_thinking(opening + self._text(tokens))
            text = text[: min((text.index(mark) for mark in stop if mark in text), default=len(text))]
            fault = "" if has_ended(tokens) or first.is_answered_by(text) else CUT_OFF
            if fault and not text and self.chat:
                fault = "the budget of tokens went on thinking; raise llm.thinking_tokens"
            replies.append(Reply(text, len(prompt), len(tokens), fault=fault))
        return replies

    def _text(self, tokens: Tokens) -> str:
        return self.tokenizer.decode([token for token in tokens if token not in self._silent])

    @cached_property
    def _silent(self) -> set[int]:
        """The special tokens, but for those that mark thinking."""
        added = self.tokenizer.added_tokens_decoder.items()
        return {index for index, token in added if token.special and not has_thinking(token.content)}

    def _choose(self, requests: list[Request]) -> list[Reply]:
        """The likeliest option, so the model can never name one that was not offered."""
        prompts = self._encode([self.render(r.prompt) for r in requests for _ in r.options], 0)
        wholes = self._encode([self.render(r.prompt, option) for r in requests for option in r.options], 0)
        scores = self.engine.log_likelihoods(requests[0].prompt.instruction, list(zip(prompts, wholes, strict=True)))
        results, replies = iter(zip(scores, prompts, strict=True)), []
        for request in requests:
            scored = {option: next(results) for option in request.options}
            best = max(scored, key=scored.__getitem__)
            replies.append(Reply(best, len(scored[best][1]), 0, tuple(score for score, _ in scored.values())))
        return replies
