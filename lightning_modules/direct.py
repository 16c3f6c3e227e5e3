"""The vision model, asked the question outright."""

from typing import cast

from lightning_modules.batched import BatchedStage
from models.batching import Batched
from models.vision.base import Answerer, VisionModel
from models.vision.constrained import ConstrainedAnswerer
from models.vision.images import Crop, QuestionImage
from vqa_core.errors import ProgramError
from vqa_core.executor import Executor
from vqa_core.language.short_answers import to_answer
from vqa_core.language.wording import YES_NO, as_question
from vqa_core.question import Sample
from vqa_core.record import Record, Status, TraceStep, Usage


class Direct(BatchedStage):
    """The baseline that asks the vision model each question, with no program.

    A `captioner` takes the place of `vision`. With `constrained`, the answer is of the kind that was asked for.
    """

    def __init__(
        self,
        vision: Answerer,
        captioner: Answerer | None = None,
        constrained: bool = False,
        scenes: str | None = None,
        executor: Executor | None = None,
        min_confidence: float = 0.0,
    ) -> None:
        super().__init__(min_confidence)
        graphs = self.gold_graphs(scenes, executor)
        self.vision = graphs or captioner or vision
        self.answerer: Answerer = self.vision
        if constrained and not graphs:
            self.answerer = ConstrainedAnswerer(cast(VisionModel, self.vision))  # it refuses any other kind

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        return ask_outright(self.answerer, sample, image)


def ask_outright(answerer: Answerer, sample: Sample, image: QuestionImage) -> Batched[Record]:
    """Asks `answerer` a question about the whole image, and returns the Record.

    A statement is put as a question. A constrained answerer then only weighs yes against no.
    """
    crop = Crop(image, image.whole)
    question = as_question(sample.text)
    usage = Usage()
    if question != sample.text and isinstance(answerer, ConstrainedAnswerer):
        prediction = yield from answerer.model.choose(crop, question, YES_NO)
    else:
        prediction = yield from answerer.ask(crop, question, usage)
    trace = (TraceStep(f"query({question!r})", prediction.fault or prediction.answer.strip().lower()),)
    if prediction.fault:
        return Record(sample.id, None, Status.REQUEST_FAILED, trace=trace, usage=usage)
    try:
        answer = to_answer(prediction.answer)
    except ProgramError:
        return Record(sample.id, None, Status.UNDECIDABLE, trace=trace, usage=usage)
    return Record(sample.id, answer, Status.OK, trace=trace, usage=usage, confidence=prediction.known_confidence)
