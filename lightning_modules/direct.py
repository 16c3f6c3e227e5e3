"""The vision model, asked the question outright."""

from lightning_modules.batched import BatchedStage
from models.batching import Batched
from models.vision.base import Answerer
from models.vision.images import Crop, QuestionImage
from vqa_core.errors import ProgramError
from vqa_core.executor import Executor
from vqa_core.question import Sample
from vqa_core.record import Record, Status, TraceStep, Usage
from vqa_core.short_answers import to_answer


class Direct(BatchedStage):
    """A `captioner` takes the place of `vision`."""

    def __init__(
        self,
        vision: Answerer,
        captioner: Answerer | None = None,
        scenes: str | None = None,
        executor: Executor | None = None,
    ) -> None:
        super().__init__()
        self.vision: Answerer = self.gold_graphs(scenes, executor) or captioner or vision

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        prediction = yield from self.vision.ask(Crop(image, image.whole), sample.text, usage := Usage())
        trace = (TraceStep(f"query({sample.text!r})", prediction.answer.strip().lower()),)
        try:
            return Record(sample.id, to_answer(prediction.answer), Status.OK, trace=trace, usage=usage)
        except ProgramError:
            return Record(sample.id, None, Status.UNDECIDABLE, trace=trace, usage=usage)
