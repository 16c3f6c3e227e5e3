"""Continues or scores many token sequences that start alike, and computes nothing twice.

A sequence has three parts: the start that its whole task shares, what its group shares, and its own tokens.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel

from models.llm.shared_prefix import PADDING, AttentionPlan, Level, Prefixes

Tokens = tuple[int, ...]
CPU_PIECE = 256
"""A CPU reads a long prompt in pieces of this length, and so spends little on masked tokens."""
CPU_BATCHED = 128
"""A CPU reads prompts up to this length together. Longer ones keep it busy alone, and so need no padding."""
NO_TOKEN = -1


class Draw(NamedTuple):
    """One continuation to decode. Prompts of one `group` start with the same examples."""

    prompt: Tokens
    group: Hashable = None
    temperature: float = 0.0
    seed: str = ""


class Pick(NamedTuple):
    """How to pick one token from a row of logits. `number` is uniform from 0 to 1, and unused at temperature 0."""

    row: int
    temperature: float
    number: float


@dataclass
class _Rows:
    """Sequences in progress, padded on their left.

    `cache` and `positions` [B, S] are those of their own tokens, and `ends` [B] are their next tokens' positions.
    """

    levels: list[Level]
    ends: Tensor
    positions: Tensor
    cache: DynamicCache

    def select(self, rows: Tensor) -> None:
        """Keeps these rows. One that is named twice is copied."""
        self.levels = [level.select(rows) for level in self.levels]
        self.ends = self.ends[rows]
        self.positions = self.positions[rows]
        self.cache.batch_select_indices(rows)

    def as_prefixes(self) -> Prefixes:
        return Prefixes([(layer.keys, layer.values) for layer in self.cache.layers], self.positions)


def shared_length(sequences: Sequence[Tokens]) -> int:
    """Returns the length of the longest prefix that all the sequences have."""
    first = min(sequences)
    last = max(sequences)
    return next((place for place, token in enumerate(first) if token != last[place]), len(first))


def left_padded(sequences: Sequence[Tokens]) -> list[Tokens]:
    """Pads the sequences to one length, with `NO_TOKEN`."""
    longest = max(map(len, sequences))
    return [(NO_TOKEN,) * (longest - len(ids)) + ids for ids in sequences]


class Engine:
    """Runs a `model` that uses the attention of `shared_prefix`.

    It keeps the keys and values of each task's last start. With a `start`, every sequence follows that prefix instead.
    """

    def __init__(self, model: PreTrainedModel, device: torch.device, start: Prefixes | None = None) -> None:
        self.model = model
        self.device = device
        self.start = start
        self._starts: dict[Hashable, tuple[Tokens, Prefixes]] = {}

    def release(self) -> None:
        """Drops the keys and values of the tasks' shared starts."""
        self._starts.clear()

    def generate(
        self, task: Hashable, draws: Sequence[Draw], is_finished: Callable[[Tokens], bool], max_tokens: int
    ) -> list[Tokens]:
        """Returns each draw's continuation."""
        decoded: list[Tokens] = [()] * len(draws)
        for index, tokens, _ in self.decode(task, draws, is_finished, max_tokens):
            decoded[index] = tokens
        return decoded

    @torch.inference_mode()
    def decode(
        self, task: Hashable, draws: Sequence[Draw], is_finished: Callable[[Tokens], bool], max_tokens: int
    ) -> Iterator[tuple[int, Tokens, Tensor]]:
        """Yields, after each token, a draw's index, its tokens so far, and the logits from which the last was drawn.

        Draws share a row of the batch for as long as they have decoded the same.
        """
        sharing = defaultdict(list)
        for index, draw in enumerate(draws):
            sharing[draw.prompt, draw.group].append(index)
        rows, logits = self._prefill(task, [prompt for prompt, _ in sharing], [group for _, group in sharing])
        draws_on_row = list(sharing.values())
        rngs = [random.Random(draw.seed) for draw in draws]
        decoded: list[Tokens] = [()] * len(draws)

        for step in range(1, max_tokens + 1):
            active = [(row, index) for row, indices in enumerate(draws_on_row) for index in indices]
            picks = [Pick(row, draws[index].temperature, rngs[index].random()) for row, index in active]
            branches = defaultdict(list)
            for (row, index), token in zip(active, self._sample(logits[:, 0], picks), strict=True):
                decoded[index] += (token,)
                branches[row, token].append(index)
                yield index, decoded[index], logits[row, 0]

            going = {branch: indices for branch, indices in branches.items() if not is_finished(decoded[indices[0]])}
            if not going or step == max_tokens:
                break
            parents = [row for row, _ in going]
            if parents != list(range(len(draws_on_row))):
                rows.select(self._tensor(parents))
            draws_on_row = list(going.values())
            logits = self._feed(rows, [(token,) for _, token in going])

    @torch.inference_mode()
    def log_likelihoods(self, task: Hashable, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[float]:
        """Returns, for each pair of a prompt and that prompt with an ending, the log-probability of the ending."""
        endings = [whole[shared_length([whole, prompt]) :] for prompt, whole in pairs]
        inputs = [whole[:-1] for _, whole in pairs]
        _, logits = self._prefill(task, inputs, groups=[prompt for prompt, _ in pairs], keep=max(map(len, endings)))
        return [self._log_probability(ending, row) for ending, row in zip(endings, logits, strict=True)]

    def _log_probability(self, ending: Tokens, logits: Tensor) -> float:
        """Scores the tokens that the last rows of `logits` [T, V] predict."""
        log_probs = logits[-len(ending) :].float().log_softmax(-1)
        return float(log_probs.gather(1, self._tensor(ending)[:, None]).sum())

    def _sample(self, logits: Tensor, picks: list[Pick]) -> list[int]:
        """Returns a token for each pick. Those of one row and temperature share their softmax."""
        tokens = logits.argmax(-1)[self._tensor([pick.row for pick in picks])]
        places = defaultdict(list)
        for place, pick in enumerate(picks):
            if pick.temperature:
                places[pick.row, pick.temperature].append(place)
        if not places:
            return tokens.tolist()

        rows = self._tensor([row for row, _ in places])
        temperatures = torch.tensor([[temperature] for _, temperature in places], device=self.device)
        cumulative = (logits[rows] / temperatures).softmax(-1).cumsum(-1)
        padded = self._tensor(left_padded([tuple(alike) for alike in places.values()]))
        numbers = torch.tensor([pick.number for pick in picks], device=self.device)[padded]
        drawn = torch.searchsorted(cumulative, cumulative[:, -1:] * numbers)
        is_pick = padded != NO_TOKEN
        tokens[padded[is_pick]] = drawn[is_pick]
        return tokens.tolist()

    def _prefill(
        self, task: Hashable, sequences: list[Tokens], groups: list[Hashable], keep: int = 1
    ) -> tuple[_Rows, Tensor]:
        """Reads the three parts of the sequences in turn. Returns their rows, and the last `keep` places' logits."""
        heads = [ids[:-keep] for ids in sequences]
        start_length, start = self._cached_start(task, heads[0][: shared_length(heads)], len(set(groups)))
        levels = self._followed_by_all(start, len(sequences))

        members = defaultdict(list)
        for head, group in zip(heads, groups, strict=True):
            members[group].append(head)
        contexts = {group: alike[0][start_length : shared_length(alike)] for group, alike in members.items()}
        if any(contexts.values()):
            numbers = {group: number for number, group in enumerate(contexts)}
            prefixes = self._read(start, start_length, list(contexts.values()))
            levels.append(Level(prefixes, self._tensor([numbers[group] for group in groups])))

        ends = [start_length + len(contexts[group]) for group in groups]
        rows = self._new_rows(levels, ends)
        return rows, self._feed(rows, [ids[end:] for ids, end in zip(sequences, ends, strict=True)], keep)

    def _cached_start(self, task: Hashable, shared: Tokens, groups: int) -> tuple[int, Prefixes | None]:
        """Returns how many of the `shared` tokens are cached, and their cache. Prefills anew when that is cheaper.

        What the cache lacks would otherwise be read once for each of the `groups`.
        """
        if self.start:
            return 0, self.start
        length = shared_length([shared, self._starts[task][0]]) if task in self._starts else 0
        read_again = (len(shared) - length) * (groups - 1)
        if shared and (length == 0 or read_again > length):
            self._starts[task] = shared, self._read(None, 0, [shared])
            length = len(shared)
        if not length:
            return 0, None
        return length, self._starts[task][1].first(length)

    def _read(self, start: Prefixes | None, start_length: int, sequences: list[Tokens]) -> Prefixes:
        """Returns the keys and values of sequences that all follow `start`."""
        longest = max(map(len, sequences))
        is_cpu = self.device.type == "cpu"
        if is_cpu and longest > CPU_BATCHED and len(sequences) > 1 and all(sequences):
            return Prefixes.joined([self._read(start, start_length, [ids]) for ids in sequences])
        rows = self._new_rows(self._followed_by_all(start, len(sequences)), [start_length] * len(sequences))
        piece = CPU_PIECE if is_cpu else longest
        for place in range(0, longest, piece):
            self._feed(rows, [ids[place : place + piece] for ids in sequences])
        return rows.as_prefixes()

    def _followed_by_all(self, start: Prefixes | None, count: int) -> list[Level]:
        return [Level(start, self._tensor([0] * count))] if start else []

    def _new_rows(self, levels: list[Level], ends: list[int]) -> _Rows:
        """Returns rows that have no tokens of their own yet. `ends` count from the end of the engine's `start`."""
        first = int(self.start.positions[0, -1]) + 1 if self.start else 0
        return _Rows(levels, first + self._tensor(ends), self._tensor([[]] * len(ends)), DynamicCache())

    def _feed(self, rows: _Rows, sequences: Sequence[Tokens], keep: int = 1) -> Tensor:
        """Appends a sequence to each row, and returns the last `keep` places' logits, [B, keep, V]."""
        tokens = self._tensor(left_padded(sequences))
        is_token = tokens != NO_TOKEN
        positions = rows.ends[:, None] + is_token.cumsum(1) - 1
        rows.ends = positions[:, -1] + 1
        rows.positions = torch.cat([rows.positions, positions.where(is_token, PADDING)], 1)
        return self.model(
            tokens.clamp(min=0),
            position_ids=positions.clamp(min=0),
            cache=rows.cache,
            logits_to_keep=keep,
            shared_prefix=AttentionPlan(rows.levels, rows.positions, new=tokens.shape[1]),
        ).logits.float()

    def _tensor(self, values: Sequence[int] | Sequence[Sequence[int]]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)
