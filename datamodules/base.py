"""What the datamodules of all data sets share."""

import random
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset

from datamodules.samples import Samples
from vqa_core.cache import fingerprint
from vqa_core.errors import InputError, did_you_mean, some_of
from vqa_core.question import Needs, Question
from vqa_core.record import Record

TRAIN = "train"
Photos = dict[str, tuple[Path, ...]]
Collate = Callable[[list[Any]], Any]


class QuestionData(LightningDataModule):
    """Reads a folder laid out as a data set's archives unpack. A file is opened only when something needs it."""

    def __init__(
        self,
        *,
        root: str | Path,
        split: str = "val",
        limit: int | None = None,
        seed: int = 0,
        batch_size: int = 32,
        workers: int = 0,
    ) -> None:
        super().__init__()
        self.root = Path(root).expanduser()
        if not self.root.is_dir():
            raise InputError(f"data.root={root} is not a folder. Give the one that holds the data set's files.")
        self.split, self.limit, self.seed, self.batch_size = split, limit, seed, batch_size
        self.workers = min(workers, suggested_max_num_workers(1))
        self.fingerprints: dict[str, str] = {}
        self.collate: Collate = list
        self.served: dict[bool, Any] = {}
        """The samples for training (True) and for evaluation (False)."""
        self._questions: dict[str, list[Question]] = {}

    def read_questions(self, split: str) -> list[Question]:
        raise NotImplementedError

    def photos(self, questions: Sequence[Question]) -> Photos:
        """The photos of some questions by image id, as far as the folder has them."""
        raise NotImplementedError

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        """The data set's official metrics."""
        raise NotImplementedError

    def read_predictions(self, path: Path) -> dict[str, str]:
        """A submission file, as question id to answer."""
        raise NotImplementedError

    def write_predictions(self, folder: Path, records: Sequence[Record]) -> None:
        raise NotImplementedError

    def file(self, name: str, archive: str) -> Path:
        path = self.root / name
        if not path.is_file():
            hint = did_you_mean(name, [found.name for found in self.root.glob("*" + name[-14:])])
            raise InputError(f"{path} is missing.{hint} Check data.root and data.split, or unpack {archive} there.")
        self.fingerprints[name] = fingerprint([path])
        return path

    def all_questions(self, split: str) -> list[Question]:
        if split not in self._questions:
            self._questions[split] = self.read_questions(split)
            if not self._questions[split]:
                raise InputError(f"The {split} split in {self.root} holds no questions.")
        return self._questions[split]

    def questions(self, split: str) -> list[Question]:
        """The split's questions in the file's order, or a seeded sample of `limit` of them."""
        questions = self.all_questions(split)
        if self.limit is None or self.limit >= len(questions):
            return questions
        chosen = set(random.Random(self.seed).sample(sorted(question.id for question in questions), self.limit))
        return [question for question in questions if question.id in chosen]

    def image_ids(self, split: str) -> list[str]:
        return sorted({question.image_id for question in self.questions(split)})

    def required_photos(self, split: str) -> Photos:
        photos = self.photos(self.questions(split))
        self.require_images(split, photos, f"photo in {self.root}")
        return photos

    def require_images(self, split: str, available: Container[str], what: str) -> None:
        if missing := {key for key in self.image_ids(split) if key not in available}:
            lacking = [question.id for question in self.questions(split) if question.image_id in missing]
            raise InputError(
                f"{len(lacking)} questions have no {what}: the first is question {lacking[0]}, and the images are "
                f"{some_of(missing)}. Add them, or remove those questions."
            )

    def samples(self, split: str, needs: Needs, training: bool = False) -> Samples:
        """Loads a method's inputs, and checks that every question has them."""
        if needs & ~Needs.PHOTO:
            raise InputError("This method needs GQA's programs, graphs or regions. Use data=gqa.")
        if Needs.PHOTO not in needs:
            return Samples(self.questions(split), with_answers=training)
        by_image = sorted(self.questions(split), key=lambda question: question.image_id)  # each is then encoded once
        return Samples(by_image, with_answers=training, photos=self.required_photos(split))

    def serve(self, needs: Needs, collate: Collate, training_needs: Needs | None = None) -> None:
        """Sets what the data loaders give."""
        self.collate, self.served = collate, {False: self.samples(self.split, needs)}
        if training_needs is not None:
            self.served[True] = self.samples(TRAIN, needs | training_needs, training=True)

    def loader(self, samples: Dataset[Any], collate: Collate, batch_size: int, shuffle: bool = False) -> DataLoader:
        return DataLoader(
            samples,
            batch_size=batch_size,
            shuffle=shuffle,
            collate_fn=collate,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            pin_memory=torch.cuda.is_available(),
        )

    def train_dataloader(self) -> DataLoader:
        return self.loader(self.served[True], self.collate, self.batch_size, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return self.loader(self.served[False], self.collate, self.batch_size)

    def predict_dataloader(self) -> DataLoader:
        return self.val_dataloader()


def answers_by_id(records: Sequence[Record]) -> Mapping[str, str]:
    return {record.question_id: record.answer or "" for record in records}
