"""The engine's work through transformers' own `generate`, for a model whose layers the engine cannot run."""

import random
from collections.abc import Callable, Hashable, Sequence
from itertools import batched

import torch
from torch import Tensor

from models.llm.engine import NO_TOKEN, Draw, Engine, Pick, Tokens, left_padded, shared_length

ROWS = 16


class StockEngine(Engine):
    """Reads every prompt whole, and draws the same tokens as `Engine`."""

    @torch.inference_mode()
    def generate(
        self, task: Hashable, draws: Sequence[Draw], is_finished: Callable[[Tokens], bool], max_tokens: int
    ) -> list[Tokens]:
        return [tokens for batch in batched(draws, ROWS) for tokens in self._generate(batch, is_finished, max_tokens)]

    def _generate(self, draws: Sequence[Draw], is_finished: Callable[[Tokens], bool], max_tokens: int) -> list[Tokens]:
        """Picks each token itself, from logits that no setting of the model's has touched, and forces it."""
        ids = self._tensor(left_padded([draw.prompt for draw in draws]))
        rngs = [random.Random(draw.seed) for draw in draws]
        decoded: list[Tokens] = [()] * len(draws)
        has_ended = [False] * len(draws)

        def force_our_tokens(_: Tensor, logits: Tensor) -> Tensor:
            picks = [Pick(row, draw.temperature, rngs[row].random()) for row, draw in enumerate(draws)]
            tokens = self._sample(logits, picks)
            for row, token in enumerate(tokens):
                if not has_ended[row]:
                    decoded[row] += (token,)
                    has_ended[row] = is_finished(decoded[row])
            return logits.scatter(1, self._tensor(tokens)[:, None], torch.inf)

        def ended_rows(*_: object, **__: object) -> Tensor:
            return torch.tensor(has_ended, device=self.device)

        self.model.generate(
            ids.clamp(min=0),
            attention_mask=(ids != NO_TOKEN).long(),
            max_new_tokens=max_tokens,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            pad_token_id=0,
            logits_processor=[force_our_tokens],
            stopping_criteria=[ended_rows],
        )
        return decoded

    @torch.inference_mode()
    def log_likelihoods(self, task: Hashable, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[float]:
        scores = []
        for prompt, whole in pairs:
            ending = whole[shared_length([whole, prompt]) :]
            logits = self.model(self._tensor([whole[:-1]])).logits[0]
            scores.append(self._log_probability(ending, logits))
        return scores
