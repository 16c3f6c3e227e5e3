"""The base of the methods that ask frozen models about a question's image."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from lightning_modules.stage import Stage
from models.batching import Batched, run, together
from models.vision.base import VisionModel
from models.vision.gold_graphs import GoldGraphs
from models.vision.images import Crop, QuestionImage, open_images
from vqa_core.errors import InputError, require_choice
from vqa_core.executor import Executor
from vqa_core.language.wording import as_question
from vqa_core.metrics.custom import among_choices
from vqa_core.question import Needs, Sample
from vqa_core.record import Record, Status, TraceStep, unless_unsure, unreadable

log = logging.getLogger(__name__)


class BatchedStage(Stage):
    """A method that is written for one question, as the coroutine `answer`.

    The model calls of a batch's questions are made together. An answer with less than `min_confidence` is withheld.
    """

    needs = Needs.PHOTO

    def __init__(self, min_confidence: float = 0.0) -> None:
        super().__init__()
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence={min_confidence} must be a probability, from 0 to 1.")
        self.min_confidence = min_confidence

    def vet(self, records: Sequence[Record]) -> None:
        """Refuses `min_confidence` where no answer has a confidence."""
        answered = [record for record in records if record.answer or record.withheld]
        if self.min_confidence and answered and all(record.confidence is None for record in answered):
            raise InputError("'min_confidence' has no effect: the vision model gives no probabilities.")

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        """Answers one question, and pauses wherever it needs a model."""
        raise NotImplementedError

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        images = open_images(batch)
        for image in images.values():
            if isinstance(image, InputError):
                log.warning("%s Its questions count as failed.", image)
        records = run(together(self._answer_or_fail(sample, images[sample.image_id]) for sample in batch))
        return [unless_unsure(record, self.min_confidence) for record in records]

    def _answer_or_fail(self, sample: Sample, image: QuestionImage | InputError) -> Batched[Record]:
        """Returns the question's Record, which is a failure if its photo could not be read."""
        if isinstance(image, InputError):
            return unreadable(sample.id, image)
        record = yield from self.answer(sample, image)
        if sample.choices and record.status != Status.REQUEST_FAILED:
            record = yield from self._keep_to_choices(record, sample, image)
        return record

    def _keep_to_choices(self, record: Record, sample: Sample, image: QuestionImage) -> Batched[Record]:
        """Replaces the answer with the choice that it names, or else with the pick of the method's `vision` model."""
        named = among_choices(record.answer or "", sample.choices)
        if named:
            return replace(record, answer=named)
        vision = getattr(self, "vision", None)
        if not isinstance(vision, VisionModel):
            return replace(record, answer=named, status=Status.UNDECIDABLE)
        pick = yield from vision.choose(Crop(image, image.whole), as_question(sample.text), sample.choices)
        step = TraceStep(f"the vision model picks from {', '.join(sample.choices)}", pick.fault or pick.answer)
        trace = (*record.trace, step)
        return replace(record, answer=pick.answer or None, trace=trace, chosen=None, confidence=pick.known_confidence)

    def gold_graphs(self, scenes: str | None, executor: Executor | None) -> GoldGraphs | None:
        """Returns what stands in for the vision models with `scenes=gold`, or else None.

        It also sets `needs`: such a method reads scenes, and no photos.
        """
        require_choice("scenes", scenes or "null", ("null", "gold"))
        if not scenes:
            self.needs = Needs.PHOTO
            return None
        self.needs = Needs.SCENE
        return GoldGraphs(executor or Executor())
