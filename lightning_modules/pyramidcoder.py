"""PyramidCoder, its ablations and its baselines, as one inference-only stage."""

from typing import Any

import torch

from lightning_modules.stage import Stage
from models.hub import FrozenModel
from models.pyramidcoder.coder import PyramidCoder
from models.pyramidcoder.llm import LLM
from models.pyramidcoder.perception.captions import CaptionAnswerer
from models.pyramidcoder.perception.graphs import TrueGraphs
from models.pyramidcoder.perception.plus import HelpedFinder, TypedAnswerer
from vqa_core.errors import require_choice
from vqa_core.executor import Executor
from vqa_core.question import Needs, Sample
from vqa_core.record import Record


class PyramidCoderStage(Stage):
    """Its frozen models are not submodules, so Lightning neither saves nor wraps them. None loads until it is used."""

    def __init__(
        self,
        *,
        llm: LLM,
        answerer: Any,
        captioner: dict[str, Any],
        detector: Any,
        query: str,
        scenes: str | None,
        plus: bool,
        coder: dict[str, Any],
        executor: Executor,
    ) -> None:
        super().__init__()
        require_choice("query", query, ("vqa", "captions"))
        require_choice("scenes", scenes or "null", ("null", "gold"))
        answerer = CaptionAnswerer(**captioner, llm=llm) if query == "captions" else answerer
        self.frozen = [m for m in (llm, answerer, detector, coder["examples"].encoder) if isinstance(m, FrozenModel)]
        self.needs = Needs.SCENE if scenes else Needs.PHOTO
        if scenes:
            answerer = detector = TrueGraphs(executor)
        elif plus:
            answerer, detector = TypedAnswerer(answerer), HelpedFinder(detector, answerer)
        self.coder = PyramidCoder(llm=llm, answerer=answerer, finder=detector, **coder)

    def setup(self, stage: str) -> None:
        dtype = torch.bfloat16 if self.trainer.precision.startswith("bf16") else torch.float32
        for model in self.frozen:
            model.follow(self.trainer.strategy.root_device, dtype)

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        with self.coder.sandbox:
            return self.coder(batch)
