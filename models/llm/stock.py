"""The engine's work through transformers' own `generate`, for a model whose layers the engine cannot run."""

import random
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from models.llm.engine import Draw, Engine, Tokens, shared_length

ROWS = 16


class StockEngine(Engine):
    @torch.inference_mode()
    def generate(
        self, task: Hashable, draws: Sequence[Draw], is_finished: Callable[[Tokens], bool], max_tokens: int
    ) -> list[Tokens]:
        batches = (draws[start : start + ROWS] for start in range(0, len(draws), ROWS))
        return [tokens for batch in batches for tokens in self._generate(batch, is_finished, max_tokens)]

    def _generate(self, draws: Sequence[Draw], is_finished: Callable[[Tokens], bool], max_tokens: int) -> list[Tokens]:
        """It draws each token as the engine would, from logits that no setting of the model's has touched."""
        longest, rngs = max(len(draw.prompt) for draw in draws), [random.Random(draw.seed) for draw in draws]
        ids = self._tensor([(-1,) * (longest - len(draw.prompt)) + draw.prompt for draw in draws])
        decoded: list[Tokens] = [()] * len(draws)
        ended = [False] * len(draws)

        def choose(_: Tensor, logits: Tensor) -> Tensor:
            tokens = self._sample(logits, [(row, d.temperature, rngs[row].random()) for row, d in enumerate(draws)])
            for row in (row for row, has_ended in enumerate(ended) if not has_ended):
                decoded[row] += (tokens[row],)
                ended[row] = is_finished(decoded[row])
            return logits.scatter(1, self._tensor(tokens)[:, None], torch.inf)

        def have_ended(*_: Any, **__: Any) -> Tensor:
            return torch.tensor(ended, device=self.device)

        plain = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "pad_token_id": 0}
        hooks = {"logits_processor": [choose], "stopping_criteria": [have_ended]}
        self.model.generate(
            ids.clamp(min=0), attention_mask=(ids >= 0).long(), max_new_tokens=max_tokens, **plain, **hooks
        )
        return list(decoded)

    @torch.inference_mode()
    def log_likelihoods(self, task: Hashable, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[float]:
        scores = []
        for prompt, whole in pairs:
            ending = self._tensor(whole[shared_length([whole, prompt]) :])
            logits = self.model(self._tensor([whole[:-1]])).logits[0, -len(ending) :]
            scores.append(float(logits.float().log_softmax(-1).gather(1, ending[:, None]).sum()))
        return scores
