"""PyramidCoder, its ablations and its baselines, as one inference-only stage."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from lightning_modules.batched import BatchedStage
from models.batching import Batched
from models.llm.base import LLM
from models.pyramidcoder.api import Tool
from models.pyramidcoder.coder import PyramidCoder
from models.pyramidcoder.tools import load_tool
from models.vision.base import Finder
from models.vision.constrained import ConstrainedAnswerer
from models.vision.images import QuestionImage
from vqa_core.errors import InputError
from vqa_core.executor import Executor
from vqa_core.question import Sample
from vqa_core.record import Record, Status

LEAST_QUESTIONS, MOST_FAILURES = 10, 0.9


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
        self.vision, self.detector = graphs or captioner or vision, graphs or detector
        answerer = ConstrainedAnswerer(captioner or vision) if plus and not graphs else self.vision
        self.coder = PyramidCoder(
            llm=llm, answerer=answerer, finder=self.detector, tools=(*map(load_tool, tools),), **coder
        )

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        return self.coder.answer(sample, image)

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        with self.coder.sandbox:
            return super().predict_step(batch)

    def code(self) -> list[Any]:
        return [type(self), *self.coder.tools]

    def vet(self, records: Sequence[Record]) -> None:
        """Where nearly every answer is the fallback's, the score would be the vision model's under another name."""
        failed = [record for record in records if record.status == Status.ALL_PROGRAMS_FAILED]
        if len(failed) >= max(LEAST_QUESTIONS, MOST_FAILURES * len(records)):
            ((cause, _),) = Counter(
                candidate.error for record in failed for candidate in record.candidates
            ).most_common(1)
            raise InputError(
                f"Every program failed for {len(failed)} of {len(records)} questions, most often with: {cause}\n"
                "Check llm.name, llm.chat and method.coder.max_code_tokens. method=direct needs no programs."
            )
