"""A language model on this machine, through transformers."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

from models.hub import load_pretrained
from models.llm.base import LLM, Reply, Request
from models.llm.engine import Draw, Engine, Tokens
from models.llm.prompt import Prompt
from models.llm.shared_prefix import ATTENTION
from vqa_core.errors import InputError


class LocalLLM(LLM):
    """With `chat`, prompts go through the model's chat template. `max_rows` bounds the memory of a batch."""

    has_likelihoods = True

    def __init__(self, name: str, chat: bool = False, max_rows: int = 144, **options: Any) -> None:
        super().__init__(name, **options)
        self.chat, self.max_rows = chat, max_rows

    def identity(self) -> str:
        return f"{super().identity()} chat={self.chat}"

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.load(AutoModelForCausalLM, attn_implementation=ATTENTION), self.device)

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
        return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=reply is None)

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
                replies.update(
                    zip(batch, self._choose(batch) if batch[0].options else self._generate(batch), strict=True)
                )
        return [replies[request] for request in requests]

    def _generate(self, requests: list[Request]) -> list[Reply]:
        first, ends = requests[0], self.engine.model.generation_config.eos_token_id
        ends = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        stop = () if self.chat else first.stop

        def is_finished(tokens: Tokens) -> bool:
            return tokens[-1] in ends or any(map(self.tokenizer.decode(tokens).__contains__, stop))

        prompts = self._encode([self.render(request.prompt) for request in requests], first.max_tokens)
        draws = [Draw(ids, r.prompt.examples, r.temperature, r.seed) for ids, r in zip(prompts, requests, strict=True)]
        decoded = self.engine.generate(first.prompt.instruction, draws, is_finished, first.max_tokens)
        replies = []
        for prompt, tokens in zip(prompts, decoded, strict=True):
            text = self.tokenizer.decode(tokens, skip_special_tokens=True)
            end = min((text.index(mark) for mark in stop if mark in text), default=len(text))
            replies.append(Reply(text[:end], len(prompt), len(tokens)))
        return replies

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
