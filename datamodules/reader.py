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
    """That a model has met a split: its photos, or even its answers. `option` chooses that model, and
    `instead` is a choice of it that has not. Without `moves_split`, a run is flagged and keeps its default split."""

    cause: str
    has_answers: bool = False
    advice: str = "Choose another data.split."
    option: str = ""
    instead: str = ""
    moves_split: bool = True


class Reader(Identified):
    """A subclass writes `question_files` and `read_questions`. Any data folder may also hold scene graphs and region
    features in GQA's formats. A `source` is an archive's address, or words that say where to get the files."""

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
        raise NotImplementedError

    def read_questions(self, files: list[Path]) -> Iterable[Question]:
        raise NotImplementedError

    def select(self, split: str, questions: Questions) -> list[int] | None:
        """Where splits share their files, the places of this one's questions among all that were read."""
        return None

    def photos(self, split: str, image_ids: Collection[str]) -> Photos:
        """As many of these images' photos as the folder has. By default they are `images/ID.jpg`."""
        return photos_in(self.folder.find("images"), image_ids)

    def metrics(self, questions: Mapping[str, Question], choices: Mapping[str, Choices]) -> AnswerMetrics:
        return AnswerMetrics(questions)

    def parent_split(self, split: str) -> str:
        """Returns the split that this one is a part of, and whose scene graphs it shares. Most are their own."""
        return split

    def choices_file(self, split: str) -> Path | None:
        return None

    def graph_source(self, split: str) -> str:
        return ""

    def region_source(self, split: str) -> str:
        return ""

    def own_region_files(self, split: str, files: list[Path]) -> list[Path]:
        """Those that should have the split's images. A file for another split then costs no new conversion."""
        return files

    def fetch_regions(self, split: str) -> None:
        """Downloads the split's region features, if they are missing and that is allowed."""

    def exposures(self, split: str, models: Collection[str]) -> list[Exposure]:
        """How these pretrained models, by their names, are known to have met the public split of this name."""
        return []

    def may_be_seen(self, image_ids: Collection[str]) -> bool:
        """False for images that are in no model's training, whatever their split is called here."""
        return True

    def shaped_the_parser(self, split: str, image_ids: Collection[str]) -> bool:
        """Whether the built-in parser's templates and word lists were written with such questions in view."""
        return False

    def unseen_split(self, with_regions: bool) -> str | None:
        """One with answers that the usual models have not met, if the folder has it or may download it."""
        return None

    def more_training(self, evaluated: str) -> list[str]:
        """The splits that the published recipe also trains on, and that the folder has."""
        return []

    def scores_as_written(self, predictions: Path) -> bool:
        """Whether this file of predictions is left untidied."""
        return False

    def tidy_prediction(self, answer: str) -> str:
        """What the usual converters make of a model's answer before they submit it, and `yes` of "Yes, it is."."""
        return opening_verdict(answer) or answer.strip().removesuffix(".").lower()

    def other_ids(self, split: str) -> list[str]:
        """The ids that a submission needs, though they are not in the split."""
        return []

    def write_predictions(self, folder: Path, answers: Mapping[str, str]) -> None:
        prediction_files.write_predictions(folder / "predictions.json", answers)


def photos_in(folders: list[Path], image_ids: Collection[str]) -> Photos:
    """An earlier folder's photo counts before a later one's."""
    return {key: (top / name,) for top in folders[::-1] for key, name in find_photos(top).items() if key in image_ids}
