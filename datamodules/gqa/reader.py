"""Finds GQA's files, and knows where each can be downloaded."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from pathlib import Path

from datamodules.gqa.parquet import read_parquet_questions, unpacked_photos
from datamodules.gqa.questions import read_questions
from datamodules.reader import Photos, Reader, photos_in
from datamodules.region_files import find_region_files
from vqa_core.errors import require_choice
from vqa_core.metrics.gqa import GQAMetrics
from vqa_core.question import Choices, Question

_STANFORD, _LXMERT = "https://nlp.stanford.edu/data/gqa", "https://nlp.cs.unc.edu/data/lxmert_data/vg_gqa_imgfeat"
QUESTIONS, GRAPHS, CHOICES = (f"{_STANFORD}/{name}.zip" for name in ("questions1.2", "sceneGraphs", "eval"))
_WITH_GRAPHS = ("train", "val")


class GQA(Reader):
    photo_source = "https://downloads.cs.stanford.edu/nlp/data/gqa/images.zip"
    borrows_models = False

    def __init__(
        self, root: str | Path, subset: str = "balanced", download: bool = False, mirror: str | None = None
    ) -> None:
        require_choice("data.subset", subset, ("balanced", "all"))
        super().__init__(root, download, mirror)
        self.subset = subset

    def _named(self, split: str) -> str:
        return f"{split}_{'all' if split == 'submission' else self.subset}"

    def _parquet(self, name: str) -> list[Path]:
        return [path for path in self.folder.find("*.parquet") if name in (path.parent.name.lower(), path.stem.lower())]

    def question_files(self, split: str) -> list[Path]:
        """One JSON file, a folder of them, or Parquet."""
        name, folder = f"{self._named(split)}_questions", self.folder
        if not folder.find(f"{name}*.json"):
            if tables := self._parquet(f"{self._named(split)}_instructions"):
                return folder.noted(name, tables)
            folder.obtain(QUESTIONS)
        shards = [] if folder.find(f"{name}.json") else [p for p in folder.find("*.json") if p.parent.name == name]
        return folder.noted(name, shards) if shards else [folder.file(f"{name}.json", QUESTIONS)]

    def read_questions(self, files: list[Path]) -> Iterable[Question]:
        if files[0].suffix.lower() == ".parquet":
            return read_parquet_questions(files)
        return chain.from_iterable(map(read_questions, files))

    def photos(self, split: str, image_ids: Collection[str]) -> Photos:
        if not self.folder.find("images") and (tables := self._parquet(f"{self._named(split)}_images")):
            return photos_in([unpacked_photos(tables)], image_ids)
        return super().photos(split, image_ids)

    def metrics(self, questions: Mapping[str, Question], choices: Mapping[str, Choices]) -> GQAMetrics:
        return GQAMetrics(questions, choices)

    def choices_file(self, split: str) -> Path | None:
        name = f"{split}_choices.json"
        if not self.folder.find(name) and split in _WITH_GRAPHS:
            self.folder.obtain(CHOICES)
        return self.folder.file(name, CHOICES) if self.folder.find(name) else None

    def graph_source(self, split: str) -> str:
        return GRAPHS if split in _WITH_GRAPHS else "sceneGraphs.zip, which covers train and val only"

    def region_source(self, split: str) -> str:
        return f"{_LXMERT}/{'gqa_testdev' if split == 'testdev' else 'vg_gqa'}_obj36.zip"

    def fetch_regions(self, split: str) -> None:
        for_other_splits = "vg_gqa_obj36.tsv" if split == "testdev" else "gqa_testdev_obj36.tsv"
        if all(path.name == for_other_splits for path in find_region_files(self.folder)):
            self.folder.obtain(self.region_source(split))
