"""PyramidCoder, its ablations and its baselines, as one inference-only stage."""

from collections.abc import Sequence
from typing import Any

from lightning_modules.batched import BatchedStage
from models.batching import Batched
from models.llm.base import LLM
from models.pyramidcoder.api import Tool
from models.pyramidcoder.coder import PyramidCoder
from models.pyramidcoder.tools import load_tool
from models.vision.base import Finder
from models.vision.constrained import ConstrainedAnswerer, HelpedFinder
from models.vision.images import QuestionImage
from vqa_core.executor import Executor
from vqa_core.question import Sample
from vqa_core.record import Record


class PyramidCoderStage(BatchedStage):
    """`coder` has the other arguments of `PyramidCoder`. A `captioner` takes the place of `vision`."""

    def __init__(
        self,
        *,
        llm: LLM,
        vision: Any,
        detector: Finder,
        coder: dict[str, Any],
        captioner: Any = None,
        tools: Sequence[str | Tool] = (),
        plus: bool = False,
        scenes: str | None = None,
        executor: Executor | None = None,
    ) -> None:
        super().__init__()
        graphs = self.gold_graphs(scenes, executor)
        self.llm, self.encoder = llm, coder["examples"].encoder
        self.vision: Any = graphs or captioner or vision
        self.detector: Finder = graphs or detector
        answerer, finder = self.vision, self.detector
        if plus and not graphs:
            answerer, finder = ConstrainedAnswerer(self.vision), HelpedFinder(detector, self.vision)
        self.coder = PyramidCoder(llm=llm, answerer=answerer, finder=finder, tools=(*map(load_tool, tools),), **coder)

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        return self.coder.answer(sample, image)

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        with self.coder.sandbox:
            return super().predict_step(batch)
