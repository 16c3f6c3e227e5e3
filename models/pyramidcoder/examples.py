"""Chooses the worked examples that a question is shown."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from models.batching import Batched, call
from models.llm.prompt import Example, read_template, without
from models.pyramidcoder.prompts import template
from models.runtime.hub import FrozenModel, load_pretrained
from vqa_core.errors import InputError, require_choice
from vqa_core.language.wording import outline

MAX_EXAMPLES = 30


class SentenceEncoder(FrozenModel):
    def follow(self, device: torch.device, dtype: torch.dtype) -> None:
        """It stays in fp32, so that a question gets the same examples at any precision."""
        super().follow(device, torch.float32)

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        return self.load(AutoModel), load_pretrained(AutoTokenizer, self.name)

    @torch.inference_mode()
    def embed(self, texts: list[str]) -> Any:
        """The mean of each text's token states, at unit length: [texts, D]."""
        (model, tokenizer), self.has_answered = self.parts, True
        inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(self.device)
        with torch.autocast(self.device.type, enabled=False):
            states = model(**inputs).last_hidden_state.float() * inputs.attention_mask[..., None]
        return torch.nn.functional.normalize(states.sum(1))


class Examples:
    """`fixed` shows every question the pool's first `count`, and `retrieved` the nearest, with the best last.

    Questions about two photos have a pool of their own, and are shown half as many. A `file` replaces both pools.
    """

    def __init__(self, *, count: int, selection: str, encoder: SentenceEncoder | None, file: str | None = None) -> None:
        require_choice("method.coder.examples.selection", selection, ("retrieved", "fixed"))
        if not 0 <= count <= MAX_EXAMPLES:
            raise InputError(f"method.coder.examples.count must be from 0 to {MAX_EXAMPLES}.")
        self.count, self.encoder = count, encoder if selection == "retrieved" else None
        own = _read_pool(Path(file).expanduser()) if file else None
        self.pools = {1: own or template("one_photo").examples, 2: own or template("two_photos").examples}
        self._embeddings: dict[int, Tensor] = {}

    def choose(self, question: str, photos: int = 1) -> Batched[list[Example]]:
        pool, count = self.pools[photos], self.count // photos
        if self.encoder is None:
            return without(question, pool)[:count]
        if photos not in self._embeddings:
            self._embeddings[photos] = self.encoder.embed([outline(example["question"]) for example in pool])
        nearness = (self._embeddings[photos] * (yield from call(self.encoder.embed, outline(question)))).sum(1)
        nearest = [pool[index] for index in nearness.argsort(descending=True, stable=True).tolist()]
        return without(question, nearest)[:count][::-1]


def _read_pool(path: Path) -> list[Example]:
    pool = read_template(path).examples
    for number, example in enumerate(pool or [{}], 1):
        if missing := {"question", "code"} - example.keys():
            raise InputError(f"{path}, example {number}: `{max(missing)}` is missing. See docs/extending.md.")
    return [example | {"code": example["code"].strip()} for example in pool]
