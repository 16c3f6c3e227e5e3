"""The LLM engine's work with transformers' own attention and cache, and no work done twice that they can save.

A task's shared start is read once, and so are a question's examples. Rows leave their batch as they finish.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache

from benchmarks.timing import ON_GPU
from models.llm.engine import Draw, Engine, Tokens, shared_length


class CopyingEngine(Engine):
    rows = 144 if ON_GPU else 18
    """On a CPU, 4 rows are slower, and 36 no faster."""

    def __init__(self, model: Any, device: torch.device) -> None:
        super().__init__(model, device)
        self.starts: dict[Hashable, tuple[Tokens, DynamicCache]] = {}

    def _after(self, task: Hashable, context: Tokens) -> DynamicCache:
        start, cache = self.starts.get(task, ((), DynamicCache()))
        length, cache = shared_length([start, context]), deepcopy(cache)
        if length < len(start):
            cache.crop(length - len(start))
        if context[length:]:
            self.model(self._tensor([context[length:]]), cache=cache, logits_to_keep=1)
        return cache

    def _batches(self, task: Hashable, sequences: list[Tokens], groups: list[Hashable], keep: int) -> Iterator[Any]:
        """Each batch's indices, cache, attention mask and logits, once its sequences are read."""
        members, heads = defaultdict(list), [ids[:-keep] for ids in sequences]
        for index, group in enumerate(groups):
            members[group].append(index)
        common = heads[0][: shared_length(heads)]
        if task not in self.starts or len(members) > 1:
            self.starts[task] = common, self._after(task, common)
        waiting: list[tuple[int, int, DynamicCache]] = []
        for number, indices in enumerate(members.values(), 1):
            length = shared_length([heads[index] for index in indices])
            cache = self._after(task, heads[indices[0]][:length])
            waiting += [(index, length, cache) for index in indices]
            while len(waiting) >= self.rows or (waiting and number == len(members)):
                batch, waiting = waiting[: self.rows], waiting[self.rows :]
                longest, joined = max(length for _, length, _ in batch), DynamicCache()
                for layer in range(len(cache.layers)):
                    parts = [(each.layers[layer], (0, 0, longest - length, 0)) for _, length, each in batch]
                    keys = torch.cat([pad(part.keys, padding) for part, padding in parts])
                    joined.update(keys, torch.cat([pad(part.values, padding) for part, padding in parts]), layer)
                mask = self._tensor([[0] * (longest - length) + [1] * length for _, length, _ in batch])
                rests = [sequences[index][length:] for index, length, _ in batch]
                yield [index for index, _, _ in batch], joined, *self._step(joined, mask, rests, keep)

    def _step(self, cache: DynamicCache, mask: Tensor, sequences: list[Tokens], keep: int = 1) -> tuple[Tensor, Tensor]:
        longest = max(map(len, sequences))
        ids = self._tensor([(-1,) * (longest - len(each)) + each for each in sequences])
        mask = torch.cat([mask, ids >= 0], 1)
        given = {"attention_mask": mask, "position_ids": mask.cumsum(1)[:, -longest:] - 1, "logits_to_keep": keep}
        return mask, self.model(ids.clamp(min=0), cache=cache, **given).logits.float()

    @torch.inference_mode()
    def generate(
        self, task: Hashable, draws: Sequence[Draw], is_finished: Callable[[Tokens], bool], max_tokens: int
    ) -> list[Tokens]:
        rngs, decoded = [random.Random(draw.seed) for draw in draws], list[Tokens]([()] * len(draws))
        for rows, cache, mask, logits in self._batches(task, [d.prompt for d in draws], [d.group for d in draws], 1):
            for step in range(1, max_tokens + 1):
                asking = [(row, draws[index].temperature, rngs[index].random()) for row, index in enumerate(rows)]
                for index, token in zip(rows, self._sample(logits[:, 0], asking), strict=True):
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
        endings, scores = [whole[shared_length([whole, prompt]) :] for prompt, whole in pairs], {}
        sequences, keep = [whole[:-1] for _, whole in pairs], max(map(len, endings))
        for rows, _, _, logits in self._batches(task, sequences, [prompt for prompt, _ in pairs], keep):
            for index, row in zip(rows, logits.log_softmax(-1), strict=True):
                scores[index] = float(
                    row[-len(endings[index]) :].gather(1, self._tensor(endings[index])[:, None]).sum()
                )
        return [scores[index] for index in range(len(pairs))]
