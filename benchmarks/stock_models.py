"""PyramidCoder's models as transformers loads them, called once for each request. Nothing is batched or cached."""

import random
from functools import cached_property
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from models.hub import FrozenModel, load_pretrained
from models.llm.base import Reply, Request
from models.llm.local import LocalLLM
from models.vision.base import ImageModel, Prediction, VisionRequest
from models.vision.blip import Blip
from models.vision.detectors import DetrDetector

OPTIONS = [
    f"llm._target_={__name__}.StockLLM",
    f"vision._target_={__name__}.StockBlip",
    f"detector._target_={__name__}.StockDetr",
]
"""They put these models in the place of ours."""


class _Stock(FrozenModel):
    def load(self, loader: Any, **options: Any) -> Any:
        return load_pretrained(loader, self.name, dtype=self.dtype).to(self.device)


class _StockVision(_Stock, ImageModel):
    def work(self, requests: list[VisionRequest]) -> list[Any]:
        results: list[Any] = []
        for request in requests:
            self._encoded.clear()
            results += self.compute([request])
        return results


class StockBlip(_StockVision, Blip):
    def compute(self, requests: list[VisionRequest]) -> list[Prediction]:
        self._states.clear()
        return super().compute(requests)


class StockDetr(_StockVision, DetrDetector):
    pass


class StockLLM(_Stock, LocalLLM):
    """One `generate` call for each reply, with the same random numbers as ours, and one pass for each option."""

    @cached_property
    def model(self) -> Any:
        return self.load(AutoModelForCausalLM)

    def _ids(self, text: str) -> torch.Tensor:
        return self.tokenizer(text, return_tensors="pt").input_ids.to(self.device)

    def work(self, requests: list[Request]) -> list[tuple[Reply, bool]]:
        return [(self._best(r) if r.options else Reply(self._continue(r), 0, 0), True) for r in requests]

    def _continue(self, request: Request) -> str:
        ids, rng = self._ids(request.prompt.text()), random.Random(request.seed)

        def sample(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            cumulative = (logits[0] / request.temperature).softmax(-1).cumsum(-1)
            return logits.index_fill(1, torch.searchsorted(cumulative, cumulative[-1:] * rng.random()), torch.inf)

        def has_stopped(tokens: torch.Tensor, *_: Any, **__: Any) -> bool:
            return any(mark in self.tokenizer.decode(tokens[0, ids.shape[1] :]) for mark in request.stop)

        tokens = self.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            max_new_tokens=request.max_tokens,
            logits_processor=[sample] if request.temperature else [],
            stopping_criteria=[has_stopped],
        )
        text = self.tokenizer.decode(tokens[0, ids.shape[1] :], skip_special_tokens=True)
        return min((text.partition(mark)[0] for mark in request.stop), key=len)

    def _best(self, request: Request) -> Reply:
        start = self._ids(request.prompt.text()).shape[1]

        def likelihood(option: str) -> float:
            ids = self._ids(request.prompt.text_with(option))
            logits = self.model(ids[:, :-1], logits_to_keep=ids.shape[1] - start).logits[0].float()
            return float(logits.log_softmax(-1).gather(1, ids[0, start:, None]).sum())

        scores = tuple(map(likelihood, request.options))
        return Reply(request.options[scores.index(max(scores))], 0, 0, scores)
