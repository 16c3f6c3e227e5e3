"""Finds BLA's files and photos."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from datamodules.bla.captions import TASKS, read_captions
from datamodules.custom.splits import drawn_places
from datamodules.folder import DataFolder
from datamodules.pretraining import photo_exposures
from datamodules.reader import TRAIN, Exposure, Photos, Reader, photos_in
from vqa_core.errors import InputError, require_choice
from vqa_core.metrics.bla import BLAMetrics
from vqa_core.question import Choices, Question

SPLITS = (TRAIN, "val", "test")
_FILE_NAMES = [f"{task}_captions.json" for task in TASKS]
_SOURCE = "BLA_benchmark.zip, which the repository shin-ee-chen/BLA links to"


class BLA(Reader):
    """Reads BLA from `root`, which is one of three things.

    - A folder with `train`, `val` or `test` folders, each with BLA's files. `data.split` names one of them.
    - A folder with one or more of `active_passive_captions.json`, `coordination_captions.json` and
      `relative_clause_captions.json`, at most two folders down, as BLA's archive unpacks.
    - One such file, under any name.

    The last two have no splits, so an evaluation takes all of their sets. A training sets `held_out`: that split then
    has about a fifth of the photos, and `train` the others.

    Photos are `images/ID.jpg`, in `root`, in a split's folder, or beside the folder that has the captions.
    """

    photo_source = _SOURCE
    scores_groups = True

    def __init__(self, root: str | Path, held_out: str | None = None) -> None:
        root = Path(root).expanduser()
        self.file = root if root.is_file() else None
        super().__init__(root.parent if self.file else root)
        self.held_out = held_out
        inner = [] if self.file else [path for path in self.root.iterdir() if path.is_dir()]
        self.split_folders = {path.name.lower(): path for path in sorted(inner) if path.name.lower() in SPLITS}

    def question_files(self, split: str) -> list[Path]:
        require_choice("data.split", split, self.split_folders or SPLITS)
        if self.file:
            return [self.file]
        folder = DataFolder(self.split_folders[split]) if self.split_folders else self.folder
        files = [folder.file(name, _SOURCE) for name in _FILE_NAMES if folder.find(name)]
        if not files:
            raise InputError(f"{folder.root} has none of {', '.join(_FILE_NAMES)}. {folder.advice(_SOURCE)}")
        return files

    def read_questions(self, files: list[Path]) -> Iterable[Question]:
        return chain.from_iterable(map(read_captions, files))

    def select(self, split: str, questions: Sequence[Question]) -> list[int] | None:
        if self.split_folders or not self.held_out:
            return None
        return drawn_places(split, questions, range(len(questions)), self.file or self.root)

    def photos(self, split: str, image_ids: Collection[str]) -> Photos:
        beside_captions = self.question_files(split)[0].resolve().parent.parent / "images"
        return photos_in([*self.folder.find("images"), beside_captions], image_ids)

    def metrics(self, questions: Mapping[str, Question], choices: Mapping[str, Choices]) -> BLAMetrics:
        return BLAMetrics(questions)

    def exposures(self, split: str, models: Collection[str]) -> list[Exposure]:
        return photo_exposures(models, "BLA")
