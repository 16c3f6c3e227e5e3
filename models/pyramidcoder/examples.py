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

MAX_EXAMPLES = 30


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
    """`fixed` shows every question the pool's first `count`, and `retrieved` the nearest, with the best last.

    Questions about two photos have a pool of their own, and are shown half as many.
    """

    def __init__(self, *, count: int, selection: str, encoder: SentenceEncoder) -> None:
        require_choice("method.coder.examples.selection", selection, ("retrieved", "fixed"))
        self.count, self.selection, self.encoder = count, selection, encoder
        self._embeddings: dict[str, Tensor] = {}
        if not 0 <= count <= MAX_EXAMPLES:
            raise InputError(f"method.coder.examples.count must be from 0 to {MAX_EXAMPLES}.")

    def choose(self, question: str, photos: int = 1) -> Plan[list[Example]]:
        name = "one_photo" if photos == 1 else "two_photos"
        pool, count = template(name).examples, self.count // photos
        if self.selection == "fixed":
            return without(question, pool)[:count]
        if name not in self._embeddings:
            self._embeddings[name] = self.encoder.embed([outline(example["question"]) for example in pool])
        nearness = self._embeddings[name] @ (yield from call(self.encoder.embed, outline(question)))
        nearest = [pool[index] for index in nearness.argsort(descending=True, stable=True).tolist()]
        return without(question, nearest)[:count][::-1]
