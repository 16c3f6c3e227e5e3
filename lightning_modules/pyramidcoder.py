"""PyramidCoder as an inference-only stage."""

import torch

from lightning_modules.stage import Stage
from models.pyramidcoder.coder import PyramidCoder
from vqa_core.question import Needs, Sample
from vqa_core.record import Record


class PyramidCoderStage(Stage):
    """Its frozen models are not submodules, so Lightning neither saves nor wraps them."""

    needs = Needs.PHOTO

    def __init__(self, coder: PyramidCoder) -> None:
        super().__init__()
        self.coder = coder

    def setup(self, stage: str) -> None:
        device = self.trainer.strategy.root_device
        self.coder.llm.load(device, torch.bfloat16 if self.trainer.precision.startswith("bf16") else torch.float32)
        self.coder.answerer.load(device)
        self.coder.detector.load(device)

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        with self.coder.sandbox:
            return self.coder(batch)
