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
    """Runs each question's program on its scene graph.

    With a `vision` model and a `detector`, those make the scene from the question's photo.
    """

    def __init__(
        self, executor: Executor | None = None, vision: VisionModel | None = None, detector: Detector | None = None
    ) -> None:
        super().__init__()
        self.executor = executor or Executor()
        self.proposer = vision  # not `self.vision`, which would be asked to pick among a question's choices
        self.detector = detector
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
    """Returns an execution's Record. A yes or a no has the scene's support as its confidence."""
    record = Record(sample.id, run.answer, run.status, sample.program, run.trace, missing=run.missing)
    if sample.choices and run.answer not in sample.choices:
        return _with_best_choice(record, sample, run)
    if run.options == YES_NO and run.status == Status.OK:
        return replace(record, confidence=round(min(run.support, 1.0), 5))
    return record


def _with_best_choice(record: Record, sample: Sample, run: Execution) -> Record:
    """Replaces the answer with the best of the question's choices. A statement that no program bears out gets no."""
    answer = _best_choice(run, sample.choices)
    status = Status.UNDECIDABLE if not answer and run.status == Status.OK else run.status
    step = TraceStep(f"pick from {', '.join(sample.choices)}", answer or "none of them")
    if not answer and is_statement(sample.text):
        answer = among_choices("no", sample.choices)
        step = TraceStep("no program bears the statement out", "no")
    return replace(record, answer=answer, status=status, trace=(*run.trace, step))


def _best_choice(run: Execution, choices: tuple[str, ...]) -> str | None:
    """Returns the choice that the answer names, or else the one that the best of the other scored answers names."""
    supported = [answer for answer, score in run.scores.items() if score]
    supported.sort(key=lambda answer: -run.scores[answer])
    for answer in (run.answer or "", *supported):
        choice = among_choices(answer, choices)
        if choice:
            return choice
    return None
