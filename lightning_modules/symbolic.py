"""Answering with the symbolic executor alone."""

from msgspec.structs import replace

from lightning_modules.batched import BatchedStage
from models.batching import Batched
from models.hybrid.programs import as_worded
from models.hybrid.reasoner import Reasoner
from models.vision.base import VisionModel
from models.vision.detectors import Detector
from models.vision.images import Crop, QuestionImage
from vqa_core.errors import ProgramError
from vqa_core.executor import Executor
from vqa_core.executor.run import Execution
from vqa_core.language.grammar import is_well_typed
from vqa_core.language.wording import YES_NO, is_statement
from vqa_core.metrics.custom import among_choices
from vqa_core.question import Needs, Sample
from vqa_core.record import Record, Status, TraceStep, with_program
from vqa_core.scene import Scene


class Symbolic(BatchedStage):
    """With a `vision` model and a `detector`, they make each question's scene from its photo."""

    def __init__(
        self, executor: Executor | None = None, vision: VisionModel | None = None, detector: Detector | None = None
    ) -> None:
        super().__init__()
        self.executor, self.proposer, self.detector = executor or Executor(), vision, detector
        self.reasoner = Reasoner(vision, detector, self.executor) if vision and detector else None
        self.needs = Needs.PROGRAM | (Needs.PHOTO if self.reasoner else Needs.SCENE)

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        if self.reasoner:
            return super().predict_step(batch)
        return [_record(sample, self.executor.run(sample.program, sample.scene or Scene([]))) for sample in batch]

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        if not self.reasoner or not is_well_typed(sample.program):
            return _record(sample, self.executor.run(sample.program, Scene([])))
        program = sample.program if sample.is_program_given else as_worded(sample.text, sample.program)
        crop = Crop(image, image.whole)
        try:
            reasoning = yield from self.reasoner.reason(sample, program, crop, needs_opinion=False)
        except ProgramError as error:
            trace = (TraceStep("ask the vision model", str(error)),)
            return Record(sample.id, None, Status.REQUEST_FAILED, sample.program, trace)
        return with_program(_record(sample, reasoning.execution), program, sample.program)


def _record(sample: Sample, run: Execution) -> Record:
    """A question with choices gets the best of them. A statement that no program bears out gets no."""
    record = Record(sample.id, run.answer, run.status, sample.program, run.trace, missing=run.missing)
    if not sample.choices or run.answer in sample.choices:
        is_verdict = run.options == YES_NO and run.status == Status.OK
        return replace(record, confidence=round(min(run.support, 1.0), 5)) if is_verdict else record
    ranked = [run.answer or "", *sorted(filter(run.scores.get, run.scores), key=lambda answer: -run.scores[answer])]
    answer = next(filter(None, (among_choices(each, sample.choices) for each in ranked)), None)
    step = TraceStep(f"pick from {', '.join(sample.choices)}", answer or "none of them")
    status = run.status if answer or run.status != Status.OK else Status.UNDECIDABLE
    if not answer and is_statement(sample.text):
        answer = among_choices("no", sample.choices)
        step = TraceStep("no program bears the statement out", "no")
    return replace(record, answer=answer, status=status, trace=(*run.trace, step))
