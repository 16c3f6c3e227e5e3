"""What a data set's reader provides. It finds and decodes files, and neither stores nor serves them."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from datamodules.folder import DataFolder
from datamodules.formats import prediction_files
from datamodules.storage.prepared import Questions
from vqa_core.io.identity import Identified
from vqa_core.io.photos import find_photos
from vqa_core.language.short_answers import opening_verdict
from vqa_core.metrics.answers import AnswerMetrics
from vqa_core.question import Choices, Question

TRAIN = "train"
REGION_FILE = "the region file"
"""Stands for the detector that made it."""
Photos = dict[str, tuple[Path, ...]]


class Exposure(NamedTuple):
    """A model's contamination: it was trained on a split's photos, or with `has_answers` on its answers too.

    `option` chooses that model, and `instead` is a choice of it that is not contaminated. Without `moves_split`, a run
    is flagged and keeps its default split.
    """

    cause: str
    has_answers: bool = False
    advice: str = "Choose another data.split."
    option: str = ""
    instead: str = ""
    moves_split: bool = True


class Reader(Identified):
    """Finds and decodes one data set's files. A subclass writes `question_files` and `read_questions`.

    Any data folder may also hold scene graphs and region features in GQA's formats. A `source` is an archive's address,
    or words that say where to get the files.
    """

    photo_source = ""
    borrows_models = True
    """Whether a model that is left unnamed may have been trained on other data."""
    scores_groups = False
    """Whether a sample must have all of a group's questions or none."""
    unkeyed: tuple[str, ...] = ("root", "download", "mirror")

    def __init__(self, root: str | Path, download: bool = False, mirror: str | None = None) -> None:
        self.folder = DataFolder(root, download, mirror)
        self.root = self.folder.root

    def question_files(self, split: str) -> list[Path]:
        """Returns the files that hold a split's questions and answers."""
        raise NotImplementedError

    def read_questions(self, files: list[Path]) -> Iterable[Question]:
        """Decodes the files that `question_files` returned. The result is cached until they or this code change."""
        raise NotImplementedError

    def select(self, split: str, questions: Questions) -> list[int] | None:
        """Returns the places of a split's questions among all that its files hold, or None if it has them all."""
        return None

    def photos(self, split: str, image_ids: Collection[str]) -> Photos:
        """Returns as many of these images' photos as the folder has. By default they are `images/ID.jpg`."""
        return photos_in(self.folder.find("images"), image_ids)

    def metrics(self, questions: Mapping[str, Question], choices: Mapping[str, Choices]) -> AnswerMetrics:
        """Returns the data set's scorer for these questions, by their ids. By default it is exact match."""
        return AnswerMetrics(questions)

    def parent_split(self, split: str) -> str:
        """Returns the split that this one is a part of, and whose scene graphs it shares. Most are their own."""
        return split

    def choices_file(self, split: str) -> Path | None:
        """Returns the file of each question's valid and plausible answers, if the split has one."""
        return None

    def graph_source(self, split: str) -> str:
        """Returns where to get the split's scene graphs."""
        return ""

    def region_source(self, split: str) -> str:
        """Returns where to get the split's region features."""
        return ""

    def own_region_files(self, split: str, files: list[Path]) -> list[Path]:
        """Returns those of the files that should have the split's images, so that the others need no conversion."""
        return files

    def fetch_regions(self, split: str) -> None:
        """Downloads the split's region features, if they are missing and that is allowed."""

    def exposures(self, split: str, models: Collection[str]) -> list[Exposure]:
        """Returns how these pretrained models, by their names, are known to have met the public split of this name."""
        return []

    def may_be_seen(self, image_ids: Collection[str]) -> bool:
        """False for images that are in no model's training, whatever their split is called here."""
        return True

    def shaped_the_parser(self, split: str, image_ids: Collection[str]) -> bool:
        """Whether the built-in parser's templates and word lists were written with such questions in view."""
        return False

    def unseen_split(self, with_regions: bool) -> str | None:
        """Returns a split with answers that the usual models have not met, if the folder has or may download one."""
        return None

    def more_training(self, evaluated: str) -> list[str]:
        """Returns the splits besides train that the published recipe trains on, of those that the folder has."""
        return []

    def scores_as_written(self, predictions: Path) -> bool:
        """Whether this file of predictions is scored without `tidy_prediction`."""
        return False

    def tidy_prediction(self, answer: str) -> str:
        """Returns a model's answer as the usual converters submit it, and `yes` for "Yes, it is"."""
        return opening_verdict(answer) or answer.strip().removesuffix(".").lower()

    def other_ids(self, split: str) -> list[str]:
        """Returns the ids that a submission needs, though they are not in the split."""
        return []

    def write_predictions(self, folder: Path, answers: Mapping[str, str]) -> None:
        """Writes answers by question id into a run's folder, in the format that the data set's scorer reads."""
        prediction_files.write_predictions(folder / "predictions.json", answers)


def photos_in(folders: list[Path], image_ids: Collection[str]) -> Photos:
    """Returns the photo of each image that the folders have, from the first folder that has it."""
    photos: Photos = {}
    for folder in reversed(folders):
        photos |= {key: (folder / name,) for key, name in find_photos(folder).items() if key in image_ids}
    return photos
