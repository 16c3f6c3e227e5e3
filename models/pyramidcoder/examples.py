"""Chooses the worked examples that a question is shown."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from models.hub import FrozenModel, load_pretrained
from models.pyramidcoder.plans import Plan, call
from models.pyramidcoder.prompt import Example, template
from models.pyramidcoder.wording import outline
from vqa_core.errors import InputError, require_choice


class SentenceEncoder(FrozenModel):
    @cached_property
    def parts(self) -> tuple[Any, Any]:
        return self.load(AutoModel), load_pretrained(AutoTokenizer, self.name)

    @torch.inference_mode()
    def embed(self, texts: list[str]) -> Any:
        """The mean of each text's token states, at unit length: [texts, D]."""
        model, tokenizer = self.parts
        inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(self.device)
        states = model(**inputs).last_hidden_state.float() * inputs.attention_mask[..., None]
        return torch.nn.functional.normalize(states.sum(1))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def without(question: str, examples: Sequence[Example]) -> list[Example]:
    """No question is ever its own example."""
    return [example for example in examples if _words(example["question"]) != _words(question)]


class Examples:
    """`fixed` shows every question the pool's first `count`, and `retrieved` the nearest, with the best last."""

    def __init__(self, *, pool: str, count: int, selection: str, encoder: SentenceEncoder) -> None:
        require_choice("method.coder.examples.selection", selection, ("retrieved", "fixed"))
        require_choice("method.coder.examples.pool", pool, ("one_photo", "two_photos"))
        self.pool, self.count, self.selection, self.encoder = template(pool).examples, count, selection, encoder
        if not 0 <= count < len(self.pool):
            raise InputError(f"method.coder.examples.count must be from 0 to {len(self.pool) - 1}.")

    @cached_property
    def _embeddings(self) -> Tensor:
        return self.encoder.embed([outline(example["question"]) for example in self.pool])

    def choose(self, question: str) -> Plan[list[Example]]:
        if self.selection == "fixed":
            return without(question, self.pool)[: self.count]
        nearness = self._embeddings @ (yield from call(self.encoder.embed, outline(question)))
        nearest = [self.pool[index] for index in nearness.argsort(descending=True, stable=True).tolist()]
        return without(question, nearest)[: self.count][::-1]
