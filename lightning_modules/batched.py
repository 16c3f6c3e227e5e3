"""The base of the methods that ask frozen models about a question's image."""

import logging

from lightning_modules.stage import Stage
from models.batching import Batched, done, run, together
from models.vision.gold_graphs import GoldGraphs
from models.vision.images import QuestionImage, open_images
from vqa_core.errors import InputError, require_choice
from vqa_core.executor import Executor
from vqa_core.question import Needs, Sample
from vqa_core.record import Record, unreadable

log = logging.getLogger(__name__)


class BatchedStage(Stage):
    """`answer` is a coroutine for one question. The model calls of a batch's questions are made together."""

    needs = Needs.PHOTO

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        raise NotImplementedError

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        images = open_images(batch)
        for error in (image for image in images.values() if isinstance(image, InputError)):
            log.warning("%s Its questions count as failed.", error)
        return run(together(self._answer_or_fail(sample, images[sample.image_id]) for sample in batch))

    def _answer_or_fail(self, sample: Sample, image: QuestionImage | InputError) -> Batched[Record]:
        return done(unreadable(sample.id, image)) if isinstance(image, InputError) else self.answer(sample, image)

    def gold_graphs(self, scenes: str | None, executor: Executor | None) -> GoldGraphs | None:
        """With `scenes=gold`, what stands in for the vision models. No photo is then needed."""
        require_choice("scenes", scenes or "null", ("null", "gold"))
        self.needs = Needs.SCENE if scenes else Needs.PHOTO
        return GoldGraphs(executor or Executor()) if scenes else None
