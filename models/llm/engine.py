"""Continues or scores many token sequences that start alike, and computes nothing twice.

A sequence has three parts: the start that all share, what its group shares, and its own tokens.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import DynamicCache

from models.llm.shared_prefix import PADDING, Layout, Prefixes

Tokens = tuple[int, ...]
CPU_PIECE = 256
"""A CPU reads a long prompt alone and in such pieces, and so spends nothing on padding or on hidden tokens."""


class Draw(NamedTuple):
    """Sequences of one `group` start with the same examples."""

    prompt: Tokens
    group: Hashable = None
    temperature: float = 0.0
    seed: str = ""


@dataclass
class _Rows:
    """Sequences in progress, padded on their left. `ends` [B] are their next tokens' positions."""

    levels: list[tuple[Prefixes, Tensor]]
    ends: Tensor
    positions: Tensor
    cache: DynamicCache

    def select(self, rows: Tensor) -> None:
        self.levels = [_without_unused(prefixes, groups[rows]) for prefixes, groups in self.levels]
        self.ends, self.positions = self.ends[rows], self.positions[rows]
        self.cache.batch_select_indices(rows)

    def as_prefixes(self) -> Prefixes:
        return Prefixes([(layer.keys, layer.values) for layer in self.cache.layers], self.positions)


def _without_unused(prefixes: Prefixes, groups: Tensor) -> tuple[Prefixes, Tensor]:
    """Dropping prefixes copies the rest, so it waits until a quarter of them can go."""
    used, renumbered = groups.unique(return_inverse=True)
    if len(used) > 0.75 * len(prefixes.positions):
        return prefixes, groups
    return Prefixes([(k[used], v[used]) for k, v in prefixes.layers], prefixes.positions[used]), renumbered


def shared_length(sequences: Sequence[Tokens]) -> int:
    first, last = min(sequences), max(sequences)
    return next((place for place, token in enumerate(first) if token != last[place]), len(first))


class Engine:
    """`model` must use the attention of `shared_prefix`. With a `start`, every sequence follows that one prefix."""

    def __init__(self, model: Any, device: torch.device, start: Prefixes | None = None) -> None:
        self.model, self.device, self.start = model, device, start
        self._starts: dict[Hashable, tuple[Tokens, Prefixes]] = {}

    def release(self) -> None:
        """Drops the keys and values of the tasks' shared starts."""
        self._starts.clear()

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def _feed(self, rows: _Rows, sequences: Sequence[Tokens], keep: int = 1) -> Tensor:
        """Appends a sequence to each row, and returns the last `keep` places' logits, [B, keep, V]."""
        longest = max(map(len, sequences))
        tokens = self._tensor([(-1,) * (longest - len(ids)) + ids for ids in sequences])
        positions = rows.ends[:, None] + (tokens >= 0).cumsum(1) - 1
        rows.ends = positions[:, -1] + 1
        rows.positions = torch.cat([rows.positions, positions.masked_fill(tokens < 0, PADDING)], 1)
        return self.model(
            tokens.clamp(min=0),
            position_ids=positions.clamp(min=0),
            cache=rows.cache,
            logits_to_keep=keep,
            shared_prefix=Layout(rows.levels, rows.positions, longest),
        ).logits.float()

    def _begin(self, levels: list[tuple[Prefixes, Tensor]], ends: list[int]) -> _Rows:
        first = int(self.start.positions[0, -1]) + 1 if self.start else 0
        return _Rows(levels, first + self._tensor(ends), self._tensor([[]] * len(ends)), DynamicCache())

    def _following(self, common: list[Prefixes], count: int) -> list[tuple[Prefixes, Tensor]]:
        return [(prefixes, self._tensor([0] * count)) for prefixes in common]

    def _read(self, common: list[Prefixes], start: int, sequences: list[Tokens]) -> Prefixes:
        """The keys and values of sequences that follow the `start` tokens of `common`."""
        longest = max(map(len, sequences))
        step = CPU_PIECE if self.device.type == "cpu" else longest
        if longest > step and len(sequences) > 1 and all(sequences):
            return Prefixes.joined([self._read(common, start, [ids]) for ids in sequences])
        rows = self._begin(self._following(common, len(sequences)), [start] * len(sequences))
        for place in range(0, longest, step):
            self._feed(rows, [ids[place : place + step] for ids in sequences])
        return rows.as_prefixes()

    def _start(self, task: Hashable, shared: Tokens, groups: int) -> tuple[int, list[Prefixes]]:
        """As much of the task's last start as these sequences have too, unless theirs is worth a prefill of its own."""
        if self.start:
            return 0, [self.start]
        length = shared_length([shared, self._starts[task][0]]) if task in self._starts else 0
        if (len(shared) - length) * (groups - 1) > length or length == 0 < len(shared):
            self._starts[task], length = (shared, self._read([], 0, [shared])), len(shared)
        if not length:
            return 0, []
        layers, positions = self._starts[task][1]
        return length, [Prefixes([(k[:, :, :length], v[:, :, :length]) for k, v in layers], positions[:, :length])]

    def _prefill(
        self, task: Hashable, sequences: list[Tokens], groups: list[Hashable], keep: int = 1
    ) -> tuple[_Rows, Tensor]:
        heads = [ids[:-keep] for ids in sequences]
        start, common = self._start(task, heads[0][: shared_length(heads)], len(set(groups)))
        members = defaultdict(list)
        for head, group in zip(heads, groups, strict=True):
            members[group].append(head)
        contexts = {group: alike[0][start : shared_length(alike)] for group, alike in members.items()}
        levels = self._following(common, len(sequences))
        if any(contexts.values()):
            numbers = {group: number for number, group in enumerate(contexts)}
            levels.append((self._read(common, start, [*contexts.values()]), self._tensor([numbers[g] for g in groups])))
        ends = [start + len(contexts[group]) for group in groups]
        rows = self._begin(levels, ends)
        return rows, self._feed(rows, [ids[end:] for ids, end in zip(sequences, ends, strict=True)], keep)

    def generate(
        self, task: Hashable, draws: Sequence[Draw], is_finished: Callable[[Tokens], bool], max_tokens: int
    ) -> list[Tokens]:
        """Each draw's continuation."""
        decoded: list[Tokens] = [()] * len(draws)
        for index, tokens, _ in self.decode(task, draws, is_finished, max_tokens):
            decoded[index] = tokens
        return decoded

    @torch.inference_mode()
    def decode(
        self, task: Hashable, draws: Sequence[Draw], is_finished: Callable[[Tokens], bool], max_tokens: int
    ) -> Iterator[tuple[int, Tokens, Tensor]]:
        """After each token: a draw's index, its tokens so far, and the logits from which the last was drawn.

        Draws share a row for as long as they have decoded the same.
        """
        sharing = defaultdict(list)
        for index, draw in enumerate(draws):
            sharing[draw.prompt, draw.group].append(index)
        rows, logits = self._prefill(task, [prompt for prompt, _ in sharing], [group for _, group in sharing])
        on_row, rngs = list(sharing.values()), [random.Random(draw.seed) for draw in draws]
        decoded: list[Tokens] = [()] * len(draws)
        for step in range(1, max_tokens + 1):
            asking = [(row, index) for row, indices in enumerate(on_row) for index in indices]
            tokens = self._sample(logits[:, 0], [(row, draws[i].temperature, rngs[i].random()) for row, i in asking])
            branches = defaultdict(list)
            for (row, index), token in zip(asking, tokens, strict=True):
                decoded[index] += (token,)
                branches[row, token].append(index)
                yield index, decoded[index], logits[row, 0]
            going = {branch: indices for branch, indices in branches.items() if not is_finished(decoded[indices[0]])}
            if not going or step == max_tokens:
                break
            if (parents := [row for row, _ in going]) != list(range(len(on_row))):
                rows.select(self._tensor(parents))
            on_row, logits = list(going.values()), self._feed(rows, [(token,) for _, token in going])

    def _sample(self, logits: Tensor, asking: list[tuple[int, float, float]]) -> list[int]:
        """A token for each (row, temperature, uniform number)."""
        tokens = logits.argmax(-1)[self._tensor([row for row, _, _ in asking])]
        if sampled := [place for place, (_, temperature, _) in enumerate(asking) if temperature]:
            rows, temperatures, numbers = torch.tensor([asking[place] for place in sampled], device=self.device).T
            cumulative = (logits[rows.long()] / temperatures[:, None]).softmax(-1).cumsum(-1)
            tokens[sampled] = torch.searchsorted(cumulative, cumulative[:, -1:] * numbers[:, None])[:, 0]
        return tokens.tolist()

    @torch.inference_mode()
    def log_likelihoods(self, task: Hashable, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[float]:
        """For each (prompt, prompt with an ending), the log-probability of the ending."""
        endings = [whole[shared_length([whole, prompt]) :] for prompt, whole in pairs]
        keep = max(map(len, endings))
        _, logits = self._prefill(task, [whole[:-1] for _, whole in pairs], [prompt for prompt, _ in pairs], keep)
        return [
            float(row[-len(ending) :].log_softmax(-1)[range(len(ending)), list(ending)].sum())
            for row, ending in zip(logits, endings, strict=True)
        ]
