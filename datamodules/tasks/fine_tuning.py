"""Answering from photos, with training batches in which a photo's questions come together."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from datamodules.datamodule import DataModule
from datamodules.samples import Samples
from datamodules.tasks.answering import Answering
from vqa_core.errors import InputError
from vqa_core.question import Needs

log = logging.getLogger(__name__)


@dataclass
class SamplesByPhoto(Samples):
    """Samples that are shuffled in groups of up to `group_size` questions about one photo."""

    group_size: int = 1

    @cached_property
    def _photo_numbers(self) -> NDArray[np.int64]:
        """For each question, its photo's number, counted in the order of first appearance."""
        numbers: dict[str, int] = {}
        return np.fromiter((numbers.setdefault(each.image_id, len(numbers)) for each in self.questions), np.int64)

    def shuffled(self, seed: int) -> NDArray[np.int64]:
        """Returns every sample's index once. Each seed makes other groups, and another order of them."""
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(self))
        order = order[np.argsort(self._photo_numbers[order], kind="stable")]
        photos = self._photo_numbers[order]
        place_in_photo = np.arange(len(order)) - np.searchsorted(photos, photos)
        groups = np.cumsum(place_in_photo % self.group_size == 0) - 1
        turns = rng.permutation(groups[-1] + 1)
        return order[np.argsort(turns[groups], kind="stable")]


class FineTuning(Answering):
    """Answering from photos, which trains on the questions that have an answer."""

    def __init__(self, data: DataModule, questions_per_photo: int) -> None:
        super().__init__(data, Needs.PHOTO)
        self.questions_per_photo = questions_per_photo

    @cached_property
    def training_samples(self) -> SamplesByPhoto:
        questions = self.training.questions
        unanswered = questions.summary.without_answer
        if unanswered == len(questions):
            raise InputError(f"No training question in {self.data.reader.root} has an answer to learn from.")
        if unanswered:
            log.warning("Not learning from %d training questions that have no answer.", unanswered)
            questions = questions.at([place for place, each in enumerate(questions) if each.answer is not None])
        return SamplesByPhoto(questions, True, photos=self.training.photos, group_size=self.questions_per_photo)
