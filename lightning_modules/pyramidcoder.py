"""PyramidCoder, its ablations and its baselines, as one inference-only stage."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

from lightning_modules.batched import BatchedStage
from models.batching import Batched
from models.llm.base import LLM
from models.pyramidcoder.api import Tool
from models.pyramidcoder.coder import PyramidCoder
from models.pyramidcoder.tools import load_tool
from models.vision.base import Answerer, Finder, VisionModel
from models.vision.constrained import ConstrainedAnswerer
from models.vision.images import QuestionImage
from vqa_core.errors import InputError
from vqa_core.executor import Executor
from vqa_core.question import Sample
from vqa_core.record import Record, Status

LEAST_QUESTIONS = 10
MOST_FAILURES = 0.9


class PyramidCoderStage(BatchedStage):
    """Answers with `PyramidCoder`, whose other arguments are in `coder`.

    A `captioner` takes the place of `vision`, and `scenes=gold` that of both and of the detector. With `plus`, every
    `query` keeps to the kind of answer that it asks for.
    """

    def __init__(
        self,
        *,
        llm: LLM,
        vision: Answerer,
        detector: Finder,
        coder: dict[str, Any],
        captioner: Answerer | None = None,
        tools: Sequence[str | Tool] = (),
        plus: bool = False,
        scenes: str | None = None,
        executor: Executor | None = None,
    ) -> None:
        super().__init__()
        graphs = self.gold_graphs(scenes, executor)
        # A run finds its frozen models among these attributes, to place and to name them.
        self.llm = llm
        self.encoder = coder["examples"].encoder
        self.vision = graphs or captioner or vision
        self.detector = graphs or detector
        answerer = ConstrainedAnswerer(cast(VisionModel, self.vision)) if plus and not graphs else self.vision
        loaded_tools = tuple(map(load_tool, tools))
        self.coder = PyramidCoder(llm=llm, answerer=answerer, finder=self.detector, tools=loaded_tools, **coder)

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        return self.coder.answer(sample, image)

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        with self.coder.sandbox:
            return super().predict_step(batch)

    def code(self) -> list[Any]:
        return [type(self), *self.coder.tools]

    def vet(self, records: Sequence[Record]) -> None:
        """Stops a run in which nearly every program fails. Its score would be the vision model's by another name."""
        failed = [record for record in records if record.status == Status.ALL_PROGRAMS_FAILED]
        if len(failed) >= max(LEAST_QUESTIONS, MOST_FAILURES * len(records)):
            errors = Counter(candidate.error for record in failed for candidate in record.candidates)
            ((cause, _),) = errors.most_common(1)
            raise InputError(
                f"Every program failed for {len(failed)} of {len(records)} questions, most often with: {cause}\n"
                "Check llm.name, llm.chat and method.coder.max_code_tokens. method=direct needs no programs."
            )
