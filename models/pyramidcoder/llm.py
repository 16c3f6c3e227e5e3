"""A frozen language model on this machine, which continues or scores many prompts that start alike."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from models.hub import load_pretrained
from models.pyramidcoder.shared_prefix import ATTENTION, Prefix


class Request(NamedTuple):
    """What follows the shared prompt. Temperature 0 is greedy; otherwise `seed` alone decides the draws."""

    text: str
    temperature: float = 0.0
    seed: str = ""


@dataclass
class _Rows:
    """Sequences in progress. `is_token` [B, S] is false at the padding on their left."""

    prefix: Prefix
    start: int
    cache: DynamicCache
    is_token: Tensor


def _common_length(sequences: Sequence[Sequence[int]]) -> int:
    return sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*sequences, strict=False)))


class LocalLLM:
    def __init__(self, name: str, download_size: str | None = None) -> None:
        self.name, self.download_size = name, download_size
        self._prefixes: dict[tuple[int, ...], Prefix] = {}

    def load(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.model = load_pretrained(
            AutoModelForCausalLM, self.name, self.download_size, dtype=dtype, attn_implementation=ATTENTION
        ).to(device)
        self.tokenizer = load_pretrained(AutoTokenizer, self.name)

    def _feed(self, rows: _Rows, tokens: Tensor, is_token: Tensor, keep: int = 1) -> Tensor:
        """Appends `tokens` [B, T] to the rows, and returns the last `keep` places' logits, [B, keep, V]."""
        rows.is_token = torch.cat([rows.is_token, is_token], 1)
        places = torch.arange(rows.is_token.shape[1], device=self.device)
        new = places[-tokens.shape[1] :, None]
        return self.model(
            tokens,
            position_ids=rows.start + (rows.is_token.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :],
            cache=rows.cache,
            logits_to_keep=keep,
            shared_prefix=rows.prefix,
            visible=(rows.is_token[:, None] & (places <= new)) | (places == new),
        ).logits.float()

    def _start(self, prefix: Prefix, start: int, sequences: list[list[int]], keep: int = 1) -> tuple[_Rows, Tensor]:
        longest = max(map(len, sequences))
        tokens = torch.tensor([[-1] * (longest - len(ids)) + ids for ids in sequences], device=self.device)
        rows = _Rows(prefix, start, DynamicCache(), (tokens >= 0)[:, :0])
        return rows, self._feed(rows, tokens.clamp(min=0), tokens >= 0, keep)

    def _read(self, shared: str, sequences: list[list[int]], keep: int = 1) -> tuple[_Rows, Tensor]:
        """Reads whole prompts. Their shared start is computed once, and kept for later calls."""
        # The shared text's last token may merge with what follows it.
        ids = self.tokenizer(shared).input_ids[:-1]
        ids = ids[: _common_length([ids, *(sequence[:-1] for sequence in sequences)])]
        if tuple(ids) not in self._prefixes:
            layers = self._start([], 0, [ids])[0].cache.layers if ids else []
            self._prefixes[tuple(ids)] = [(layer.keys[0], layer.values[0]) for layer in layers]
        return self._start(self._prefixes[tuple(ids)], len(ids), [s[len(ids) :] for s in sequences], keep)

    def _encode(self, shared: str, texts: Sequence[str]) -> Any:
        return self.tokenizer([shared + text for text in texts]).input_ids

    @torch.inference_mode()
    def complete(self, shared: str, requests: Sequence[Request], *, stop: Sequence[str], max_tokens: int) -> list[str]:
        """Each request's continuation, up to the first stop text."""
        rows, logits = self._read(shared, self._encode(shared, [request.text for request in requests]))
        draws = [random.Random(request.seed) for request in requests]
        written: list[list[int]] = [[] for _ in requests]
        texts = [""] * len(requests)
        active = list(range(len(requests)))
        for _ in range(max_tokens):
            kept = []
            for row, index in enumerate(active):
                token = _sample(logits[row, 0], requests[index].temperature, draws[index])
                if token == self.tokenizer.eos_token_id:
                    continue
                written[index].append(token)
                texts[index] = self.tokenizer.decode(written[index], skip_special_tokens=True)
                if ends := [texts[index].index(text) for text in stop if text in texts[index]]:
                    texts[index] = texts[index][: min(ends)]
                else:
                    kept.append(row)
            if not kept:
                break
            if len(kept) < len(active):
                active, rows.is_token = [active[row] for row in kept], rows.is_token[kept]
                rows.cache.batch_select_indices(torch.tensor(kept, device=self.device))
            tokens = torch.tensor([written[index][-1:] for index in active], device=self.device)
            logits = self._feed(rows, tokens, tokens >= 0)
        return texts

    @torch.inference_mode()
    def log_likelihoods(self, shared: str, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each (text, continuation), the log-probability that the continuation follows."""
        wholes = self._encode(shared, [text + continuation for text, continuation in pairs])
        contexts = self._encode(shared, [text for text, _ in pairs])
        endings = [whole[_common_length([whole, context]) :] for whole, context in zip(wholes, contexts, strict=True)]
        _, logits = self._read(shared, [whole[:-1] for whole in wholes], keep=max(map(len, endings)))
        return [
            float(row[-len(ending) :].log_softmax(-1)[range(len(ending)), ending].sum())
            for row, ending in zip(logits, endings, strict=True)
        ]


def _sample(logits: Tensor, temperature: float, draws: random.Random) -> int:
    if temperature == 0:
        return int(logits.argmax())
    cumulative = (logits / temperature).softmax(-1).cumsum(-1)
    return int(torch.searchsorted(cumulative, cumulative[-1] * draws.random()))
