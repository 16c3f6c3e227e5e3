"""Answering with the symbolic executor alone."""

from lightning_modules.batched import BatchedStage
from models.batching import Batched
from models.hybrid.reasoner import Reasoner, with_modifier
from models.hybrid.scenes import PretrainedScenes
from models.vision.base import VisionModel
from models.vision.detectors import Detector
from models.vision.images import Crop, QuestionImage
from vqa_core.executor import Executor
from vqa_core.executor.run import Execution
from vqa_core.grammar import is_well_typed
from vqa_core.metrics.custom import among_choices
from vqa_core.question import Needs, Sample
from vqa_core.record import Record, Status, TraceStep
from vqa_core.scene import Scene


class Symbolic(BatchedStage):
    """With a `vision` model and a `detector`, they make each question's scene from its photo."""

    def __init__(
        self, executor: Executor | None = None, vision: VisionModel | None = None, detector: Detector | None = None
    ) -> None:
        super().__init__()
        self.executor, self.proposer, self.detector = executor or Executor(), vision, detector
        self.reasoner = Reasoner(vision, PretrainedScenes(detector, self.executor)) if vision and detector else None
        self.needs = Needs.PROGRAM | (Needs.PHOTO if self.reasoner else Needs.SCENE)

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        if self.reasoner:
            return super().predict_step(batch)
        return [_record(sample, self.executor.run(sample.program, sample.scene or Scene([]))) for sample in batch]

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        if not self.reasoner or not is_well_typed(sample.program):
            return _record(sample, self.executor.run(sample.program, Scene([])))
        program = with_modifier(sample.text, sample.program)
        reasoning = yield from self.reasoner.reason(sample, program, Crop(image, image.whole), needs_opinion=False)
        if reasoning.fault:
            trace = (TraceStep("ask the vision model what to look for", reasoning.fault),)
            return Record(sample.id, None, Status.REQUEST_FAILED, sample.program, trace)
        return _record(sample, reasoning.execution)


def _record(sample: Sample, run: Execution) -> Record:
    """A question with choices gets the best of them."""
    if not sample.choices:
        return Record(sample.id, run.answer, run.status, sample.program, run.trace)
    ranked = [run.answer or "", *sorted(filter(run.scores.get, run.scores), key=lambda answer: -run.scores[answer])]
    answer = next(filter(None, (among_choices(each, sample.choices) for each in ranked)), None)
    trace = (*run.trace, TraceStep(f"pick from {', '.join(sample.choices)}", answer or "none of them"))
    status = run.status if answer or run.status != Status.OK else Status.UNDECIDABLE
    return Record(sample.id, answer, status, sample.program, trace)
