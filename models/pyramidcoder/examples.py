"""Chooses the worked examples that a question is shown."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from models.batching import Batched, call
from models.llm.prompt import Example, read_template, without
from models.pyramidcoder.prompts import template
from models.runtime.hub import FrozenModel, load_pretrained
from vqa_core.errors import InputError, require_choice
from vqa_core.language.wording import outline

MAX_EXAMPLES = 30
RETRIEVED_SHARE = {"retrieved": 1.0, "shared": 0.25, "fixed": 0.0}
"""For each selection, the share of a question's examples that are chosen for it."""


class SentenceEncoder(FrozenModel):
    """Embeds questions, to find the nearest examples."""

    def follow(self, device: torch.device, dtype: torch.dtype) -> None:
        """Moves to the run's device but stays in fp32, so that a question gets the same examples at any precision."""
        super().follow(device, torch.float32)

    @cached_property
    def parts(self) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
        return self.load(AutoModel), load_pretrained(AutoTokenizer, self.name)

    @torch.inference_mode()
    def embed(self, texts: list[str]) -> list[Tensor]:
        """Returns the mean of each text's token states, at unit length."""
        model, tokenizer = self.parts
        self.has_answered = True
        inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(self.device)
        with torch.autocast(self.device.type, enabled=False):
            states = model(**inputs).last_hidden_state.float() * inputs.attention_mask[..., None]
        return list(torch.nn.functional.normalize(states.sum(1)))


class Examples:
    """Chooses `count` examples from a pool: first the pool's own first ones, then the nearest, with the best last.

    `selection` says how many are of each kind. The first kind is the same for every question, so an LLM reads it once.
    Questions about two photos have a pool of their own, and are shown half as many. A `file` replaces both pools.
    """

    def __init__(self, *, count: int, selection: str, encoder: SentenceEncoder | None, file: str | None = None) -> None:
        require_choice("method.coder.examples.selection", selection, tuple(RETRIEVED_SHARE))
        if not 0 <= count <= MAX_EXAMPLES:
            raise InputError(f"method.coder.examples.count must be from 0 to {MAX_EXAMPLES}.")
        self.count = count
        self.retrieved_share = RETRIEVED_SHARE[selection]
        self.encoder = encoder if self.retrieved_share else None
        own = _read_pool(Path(file).expanduser()) if file else None
        self.pools = {1: own or template("one_photo").examples, 2: own or template("two_photos").examples}
        self._embeddings: dict[int, Tensor] = {}

    def choose(self, question: str, photos: int = 1) -> Batched[list[Example]]:
        """Returns the examples for a question about that many photos. They depend on no other question."""
        count = self.count // photos
        usable = without(question, self.pools[photos])
        if self.encoder is None:
            return usable[:count]
        count = min(count, len(usable))
        retrieved = ceil(count * self.retrieved_share)
        shared = usable[: count - retrieved]
        ranked = yield from self._nearest_first(self.encoder, question, photos)
        nearest = [example for example in without(question, ranked) if example not in shared]
        return [*shared, *reversed(nearest[:retrieved])]

    def _nearest_first(self, encoder: SentenceEncoder, question: str, photos: int) -> Batched[Sequence[Example]]:
        """Sorts a pool by nearness to the question, with the names and attributes of both blanked."""
        pool = self.pools[photos]
        if photos not in self._embeddings:
            self._embeddings[photos] = torch.stack(encoder.embed([outline(example["question"]) for example in pool]))
        embedding = yield from call(encoder.embed, outline(question))
        nearness = (self._embeddings[photos] * embedding).sum(1)
        return [pool[index] for index in nearness.argsort(descending=True, stable=True).tolist()]


def _read_pool(path: Path) -> list[Example]:
    pool = read_template(path).examples
    for number, example in enumerate(pool or [{}], 1):
        missing = {"question", "code"} - example.keys()
        if missing:
            raise InputError(f"{path}, example {number}: `{max(missing)}` is missing. See docs/extending.md.")
    return [example | {"code": example["code"].strip()} for example in pool]
