"""What the datamodules of all data sets share."""

from collections.abc import Callable, Container, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset

from datamodules.folder import DataFolder
from datamodules.prepared import Questions
from datamodules.samples import Samples
from vqa_core.errors import InputError, some_of
from vqa_core.question import Needs, Question
from vqa_core.record import Record, Status, TraceStep

TRAIN = "train"
Photos = dict[str, tuple[Path, ...]]
Collate = Callable[[list[Any]], Any]


class QuestionData(LightningDataModule):
    """Reads a folder laid out as a data set's archives unpack. A file is opened only when something needs it."""

    photo_source = ""
    """Where the photos come from."""

    def __init__(
        self,
        *,
        root: str | Path,
        split: str = "val",
        limit: int | None = None,
        seed: int = 0,
        batch_size: int = 32,
        workers: int = 0,
        download: bool = False,
        mirror: str | None = None,
    ) -> None:
        super().__init__()
        self.folder = DataFolder(root, download, mirror)
        self.root = self.folder.root
        self.split, self.limit, self.seed, self.batch_size = split, limit, seed, batch_size
        self.workers = min(workers, suggested_max_num_workers(1))
        self.collate: Collate = list
        self.training_samples: Any = None
        self.evaluation_samples: Any = None
        self.unreadable: dict[str, str] = {}
        """Why an upstream stage could not read an image's photo."""
        self._all: dict[str, Questions] = {}
        self._sampled: dict[str, Questions] = {}

    def read_questions(self, split: str) -> Questions:
        raise NotImplementedError

    def photos(self, split: str) -> Photos:
        """The photos of a split's questions by image id, as far as the folder has them."""
        raise NotImplementedError

    @cached_property
    def metrics(self) -> Any:
        """Its `score` gives the data set's official metrics for some Records."""
        raise NotImplementedError

    def read_predictions(self, path: Path) -> dict[str, str]:
        """A submission file, as question id to answer."""
        raise NotImplementedError

    def write_predictions(self, folder: Path, records: Iterable[Record]) -> None:
        raise NotImplementedError

    def all_questions(self, split: str) -> Questions:
        if split not in self._all:
            self._all[split] = self.read_questions(split)
        return self._all[split]

    def questions(self, split: str) -> Questions:
        """The split's questions in the file's order, or a seeded sample of `limit` of them."""
        if split not in self._sampled:
            every = self.all_questions(split)
            self._sampled[split] = (
                every.sample(self.limit or 0, self.seed) if 0 < (self.limit or 0) < len(every) else every
            )
        return self._sampled[split]

    @cached_property
    def evaluated(self) -> dict[str, Question]:
        """The evaluated split's questions by id, in the file's order. The training split's stay on disk."""
        return {question.id: question for question in self.questions(self.split)}

    def graded(self, record: Record, by_program: bool = False) -> Record:
        """With its question, and what its answer earns, or its program."""
        question = self.evaluated[record.question_id]
        if (cause := self.unreadable.get(question.image_id)) is not None:  # what came of a blank photo is no answer
            trace = (TraceStep("open the photo", cause),)
            record = replace(record, answer=None, status=Status.UNREADABLE_PHOTO, trace=trace, scene=None)
        expected, credit = None if by_program else question.answer, None
        if by_program and question.program:
            credit = float(record.program == question.program)
        elif expected is not None and question.is_balanced:
            credit = float(self.metrics.credit(question, record.answer or ""))
        return replace(record, question=question.text, image_id=question.image_id, expected=expected, credit=credit)

    def image_ids(self, split: str) -> list[str]:
        return sorted(self.questions(split).summary.image_ids)

    def required_photos(self, split: str) -> Photos:
        photos = self.photos(split)
        if len(photos) < len(self.image_ids(split)) and self.folder.obtain(self.photo_source):
            photos = self.photos(split)
        self.require_images(split, photos, f"photo in {self.root}", self.photo_source)
        return photos

    def require_images(self, split: str, available: Container[str], what: str, source: str = "") -> None:
        if missing := {key for key in self.image_ids(split) if key not in available}:
            lacking = [question.id for question in self.questions(split) if question.image_id in missing]
            raise InputError(
                f"{len(lacking)} questions have no {what}: the first is question {lacking[0]}, and the images are "
                f"{some_of(missing)}. Add them, or remove those questions. {self.folder.advice(source)}"
            )

    def samples(self, needs: Needs, training: bool = False) -> Samples:
        """Loads a method's inputs for the training or the evaluated split, and checks that every question has them."""
        if needs & ~Needs.PHOTO:
            raise InputError("This method needs GQA's programs, graphs or regions. Use data=gqa.")
        questions = self.questions(split := TRAIN if training else self.split)
        if not training:  # in the order of their images, so that each image is read and encoded once
            questions = questions.at(np.argsort([q.image_id for q in self.evaluated.values()], kind="stable"))
        return Samples(questions, training, photos=self.required_photos(split) if Needs.PHOTO in needs else None)

    def serve(self, needs: Needs, collate: Collate, training_needs: Needs | None = None) -> None:
        """Sets what the data loaders give."""
        self.collate, self.evaluation_samples = collate, self.samples(needs)
        if training_needs is not None:
            self.training_samples = self.samples(needs | training_needs, training=True)

    def loader(self, samples: Dataset[Any], collate: Collate, size: int | None, shuffle: bool = False) -> DataLoader:
        """Without a batch `size`, each of the samples is a batch."""
        on_gpu = torch.cuda.is_available()
        return DataLoader(samples, size, shuffle, collate_fn=collate, num_workers=self.workers, pin_memory=on_gpu)

    def train_dataloader(self) -> DataLoader:
        return self.loader(self.training_samples, self.collate, self.batch_size, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return self.loader(self.evaluation_samples, self.collate, self.batch_size)


def answers_by_id(records: Iterable[Record]) -> Mapping[str, str]:
    return {record.question_id: record.answer or "" for record in records}
