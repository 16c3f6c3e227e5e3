"""The LLM engine's work with transformers' own attention and cache, and no work done twice that they can save.

A task's shared start is read once, and so are a question's examples. Rows leave their batch as they finish.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import deepcopy
from itertools import batched
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache, PreTrainedModel

from benchmarks.timing import ON_GPU
from models.llm.engine import NO_TOKEN, Draw, Engine, Pick, Tokens, left_padded, shared_length


class _Prefilled(NamedTuple):
    """Sequence `number`, of which the first `length` tokens are in `cache`."""

    number: int
    length: int
    cache: DynamicCache


class CopyingEngine(Engine):
    """Gives each row of a batch its own copy of its prompt's cache."""

    rows = 144 if ON_GPU else 18
    """On a CPU, 4 rows are slower, and 36 no faster."""

    def __init__(self, model: PreTrainedModel, device: torch.device) -> None:
        super().__init__(model, device)
        self.starts: dict[Hashable, tuple[Tokens, DynamicCache]] = {}

    def _cache_of(self, task: Hashable, context: Tokens) -> DynamicCache:
        """Returns the cache of a context, and reads only what the task's start does not have."""
        start, cache = self.starts.get(task, ((), DynamicCache()))
        length = shared_length([start, context])
        cache = deepcopy(cache)
        if length < len(start):
            cache.crop(length - len(start))
        if context[length:]:
            self.model(self._tensor([context[length:]]), cache=cache, logits_to_keep=1)
        return cache

    def _prefilled(self, task: Hashable, heads: list[Tokens], groups: list[Hashable]) -> Iterator[_Prefilled]:
        """Yields the sequences group by group, and reads what a group shares only when its turn comes."""
        members = defaultdict(list)
        for index, group in enumerate(groups):
            members[group].append(index)
        if task not in self.starts or len(members) > 1:
            common = heads[0][: shared_length(heads)]
            self.starts[task] = common, self._cache_of(task, common)
        for indices in members.values():
            length = shared_length([heads[index] for index in indices])
            cache = self._cache_of(task, heads[indices[0]][:length])
            for index in indices:
                yield _Prefilled(index, length, cache)

    def _batches(
        self, task: Hashable, sequences: list[Tokens], groups: list[Hashable], keep: int
    ) -> Iterator[tuple[list[int], DynamicCache, Tensor, Tensor]]:
        """Yields each batch's indices, cache, attention mask and last `keep` logits, once its sequences are read."""
        heads = [ids[:-keep] for ids in sequences]
        for batch in batched(self._prefilled(task, heads, groups), self.rows):
            longest = max(row.length for row in batch)
            cache = DynamicCache()
            for layer in range(len(batch[0].cache.layers)):
                parts = [(row.cache.layers[layer], (0, 0, longest - row.length, 0)) for row in batch]
                keys = torch.cat([pad(part.keys, padding) for part, padding in parts])
                values = torch.cat([pad(part.values, padding) for part, padding in parts])
                cache.update(keys, values, layer)
            mask = self._tensor([[0] * (longest - row.length) + [1] * row.length for row in batch])
            mask, logits = self._step(cache, mask, [sequences[row.number][row.length :] for row in batch], keep)
            yield [row.number for row in batch], cache, mask, logits

    def _step(self, cache: DynamicCache, mask: Tensor, sequences: list[Tokens], keep: int = 1) -> tuple[Tensor, Tensor]:
        """Appends a sequence to each row. Returns the longer mask, and the last `keep` places' logits."""
        ids = self._tensor(left_padded(sequences))
        mask = torch.cat([mask, ids != NO_TOKEN], 1)
        positions = mask.cumsum(1)[:, -ids.shape[1] :] - 1
        output = self.model(
            ids.clamp(min=0), cache=cache, attention_mask=mask, position_ids=positions, logits_to_keep=keep
        )
        return mask, output.logits.float()

    @torch.inference_mode()
    def generate(
        self, task: Hashable, draws: Sequence[Draw], is_finished: Callable[[Tokens], bool], max_tokens: int
    ) -> list[Tokens]:
        rngs = [random.Random(draw.seed) for draw in draws]
        decoded: list[Tokens] = [()] * len(draws)
        batches = self._batches(task, [draw.prompt for draw in draws], [draw.group for draw in draws], keep=1)
        for rows, cache, mask, logits in batches:
            for step in range(1, max_tokens + 1):
                picks = [Pick(row, draws[index].temperature, rngs[index].random()) for row, index in enumerate(rows)]
                for index, token in zip(rows, self._sample(logits[:, 0], picks), strict=True):
                    decoded[index] += (token,)
                going = [row for row, index in enumerate(rows) if not is_finished(decoded[index])]
                if not going or step == max_tokens:
                    break
                if len(going) < len(rows):
                    cache.batch_select_indices(self._tensor(going))
                rows = [rows[row] for row in going]
                mask, logits = self._step(cache, mask[going], [decoded[index][-1:] for index in rows])
        return decoded

    @torch.inference_mode()
    def log_likelihoods(self, task: Hashable, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[float]:
        endings = [whole[shared_length([whole, prompt]) :] for prompt, whole in pairs]
        inputs = [whole[:-1] for _, whole in pairs]
        scores = [0.0] * len(pairs)
        for rows, _, _, logits in self._batches(task, inputs, [prompt for prompt, _ in pairs], max(map(len, endings))):
            for index, row in zip(rows, logits, strict=True):
                scores[index] = self._log_probability(endings[index], row)
        return scores
