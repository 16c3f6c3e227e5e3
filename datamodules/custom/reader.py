"""Finds a user's file of questions, and parts it for training."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from math import ceil
from pathlib import Path

from datamodules.custom.photos import PhotoFinder
from datamodules.custom.questions import BETWEEN_PHOTOS, read_questions
from datamodules.reader import TRAIN, Photos, Reader
from vqa_core.errors import InputError, require_choice
from vqa_core.metrics.custom import CustomMetrics
from vqa_core.question import Choices, Question

WHOLE = "custom"
"""The split with all of the file's questions."""
_SUFFIXES = (".csv", ".tsv", ".jsonl")


class Custom(Reader):
    """`root` is the file, or a folder with one such file. Photos' paths start from there."""

    def __init__(self, root: str | Path) -> None:
        root = Path(root).expanduser()
        super().__init__(root.parent if root.is_file() else root)
        files = [root] if root.is_file() else [p for p in sorted(root.iterdir()) if p.suffix.lower() in _SUFFIXES]
        if len(files) != 1:
            raise InputError(f"data.root={root} must be one .csv or .jsonl file, or a folder with just one.")
        self.path = files[0]

    def question_files(self, split: str) -> list[Path]:
        require_choice("data.split", split, (WHOLE, TRAIN, "val"))
        return [self.path]

    def read_questions(self, files: list[Path]) -> Iterator[Question]:
        return read_questions(*files)

    def select(self, split: str, questions: Sequence[Question]) -> list[int] | None:
        """A fifth of the photos, with their questions, are `val`, and the others `train`."""
        if split == WHOLE:
            return None
        if len(images := sorted({question.image_id for question in questions})) < 2:
            raise InputError(f"{self.path} needs two photos or more, so that one can be held out for validation.")
        held_out = set(random.Random(0).sample(images, ceil(len(images) / 5)))
        return [place for place, each in enumerate(questions) if (each.image_id in held_out) == (split != TRAIN)]

    def metrics(self, questions: Mapping[str, Question], choices: Mapping[str, Choices]) -> CustomMetrics:
        return CustomMetrics(questions)

    def photos(self, split: str, image_ids: Collection[str]) -> Photos:
        find = PhotoFinder(self.root)
        found = {key: [find(name) for name in key.split(BETWEEN_PHOTOS)] for key in image_ids}
        return {key: tuple(filter(None, paths)) for key, paths in found.items() if all(paths)}

    def scores_as_written(self, predictions: Path) -> bool:
        """Its metrics normalise both sides."""
        return True
