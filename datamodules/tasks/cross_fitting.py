"""Answering, with the training photos in folds, so that one part of a method is fitted on what another never saw."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

from datamodules.samples import Samples
from datamodules.tasks.answering import Answering
from vqa_core.errors import InputError
from vqa_core.io.cache import digest
from vqa_core.question import Sample

FOLDS = 3
HELD_OUT = 0
"""The fold that is not among the `training_samples`."""
MOST_QUESTIONS = 12_000
"""Photos are chosen until they have this many questions. That is plenty for a few weights and a vector to a word."""


def fold_of(image_id: str) -> int:
    """Returns a photo's fold, which depends on its id alone."""
    return int(digest("fold", image_id), 16) % FOLDS


class CrossFitting(Answering):
    """Answering that trains on a fixed draw of the photos, without those of one fold."""

    @cached_property
    def all_samples(self) -> Samples:
        """The whole training split."""
        return self.join(self.training, self.needs, training=True)

    @cached_property
    def chosen(self) -> list[Sample]:
        """The questions with answers about a fixed draw of the photos, in the order of their photos."""
        questions = self.all_samples.questions
        sizes = Counter(question.image_id for question in questions if question.answer is not None)
        if not sizes:
            raise InputError(f"No training question in {self.data.reader.root} has an answer to learn from.")
        photos = set()
        total = 0
        for image_id in sorted(sizes, key=digest):
            if total < MOST_QUESTIONS:
                photos.add(image_id)
                total += sizes[image_id]
        places = [place for place, each in enumerate(questions) if each.image_id in photos and each.answer is not None]
        return sorted((self.all_samples[place] for place in places), key=lambda sample: sample.image_id)

    @cached_property
    def training_samples(self) -> Samples:
        """The chosen questions, but for those of the held-out fold. A single fold is not parted."""
        ids = {sample.id for sample in self.chosen if fold_of(sample.image_id) != HELD_OUT}
        ids = ids or {sample.id for sample in self.chosen}
        return replace(self.all_samples, questions=[each for each in self.all_samples.questions if each.id in ids])
