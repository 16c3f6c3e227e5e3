"""Finds GQA's files, and knows where each can be downloaded."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from pathlib import Path

from datamodules.formats.region_files import find_region_files
from datamodules.gqa.ood import PARENT_SPLITS, ood_files, read_ood_questions
from datamodules.gqa.parquet import read_parquet_questions, unpacked_photos
from datamodules.gqa.questions import read_questions
from datamodules.pretraining import photo_exposures
from datamodules.reader import REGION_FILE, TRAIN, Exposure, Photos, Reader, photos_in
from vqa_core.errors import require_choice
from vqa_core.metrics.gqa import GQAMetrics, OODMetrics
from vqa_core.question import Choices, Question

_STANFORD = "https://nlp.stanford.edu/data/gqa"
_LXMERT = "https://nlp.cs.unc.edu/data/lxmert_data/vg_gqa_imgfeat"
QUESTIONS = f"{_STANFORD}/questions1.2.zip"
GRAPHS = f"{_STANFORD}/sceneGraphs.zip"
CHOICES = f"{_STANFORD}/eval.zip"
_WITH_GRAPHS = ("train", "val")


class GQA(Reader):
    """Reads GQA and GQA-OOD from `root`. `subset` is `balanced` or `all`."""

    photo_source = "https://downloads.cs.stanford.edu/nlp/data/gqa/images.zip"
    borrows_models = False

    def __init__(
        self, root: str | Path, subset: str = "balanced", download: bool = False, mirror: str | None = None
    ) -> None:
        require_choice("data.subset", subset, ("balanced", "all"))
        super().__init__(root, download, mirror)
        self.subset = subset

    def parent_split(self, split: str) -> str:
        return PARENT_SPLITS.get(split, split)

    def _file_prefix(self, split: str) -> str:
        """Returns how the names of a split's files start, as `val_balanced`."""
        subset = "all" if split == "submission" else self.subset
        return f"{self.parent_split(split)}_{subset}"

    def _parquet(self, name: str) -> list[Path]:
        """Returns the Parquet files that have this name, or lie in a folder that has it."""
        return [path for path in self.folder.find("*.parquet") if name in (path.parent.name.lower(), path.stem.lower())]

    def question_files(self, split: str) -> list[Path]:
        """Returns the split's one JSON file, the JSON files in its folder, or its Parquet files."""
        folder = self.folder
        if split.startswith("ood"):
            return ood_files(folder, split)
        name = f"{self._file_prefix(split)}_questions"
        if not folder.find(f"{name}*.json"):
            tables = self._parquet(f"{self._file_prefix(split)}_instructions")
            if tables:
                return folder.noted(name, tables)
            folder.obtain(QUESTIONS)
        shards = [path for path in folder.find("*.json") if path.parent.name == name]
        if shards and not folder.find(f"{name}.json"):
            return folder.noted(name, shards)
        return [folder.file(f"{name}.json", QUESTIONS)]

    def read_questions(self, files: list[Path]) -> Iterable[Question]:
        if files[0].suffix.lower() == ".parquet":
            return read_parquet_questions(files)
        if files[0].stem.lower() in PARENT_SPLITS:
            return read_ood_questions(*files)
        return chain.from_iterable(map(read_questions, files))

    def photos(self, split: str, image_ids: Collection[str]) -> Photos:
        tables = self._parquet(f"{self._file_prefix(split)}_images")
        if tables and not self.folder.find("images"):
            return photos_in([unpacked_photos(tables)], image_ids)
        return super().photos(split, image_ids)

    def metrics(self, questions: Mapping[str, Question], choices: Mapping[str, Choices]) -> GQAMetrics:
        has_head_or_tail = any(question.category for question in questions.values())
        return OODMetrics(questions, choices) if has_head_or_tail else GQAMetrics(questions, choices)

    def choices_file(self, split: str) -> Path | None:
        split = self.parent_split(split)
        name = f"{split}_choices.json"
        if not self.folder.find(name) and split in _WITH_GRAPHS:
            self.folder.obtain(CHOICES)
        return self.folder.file(name, CHOICES) if self.folder.find(name) else None

    def _has_questions(self, split: str) -> bool:
        """Whether the folder has a split's questions, or may download them."""
        prefix = self._file_prefix(split)
        is_there = self.folder.find(f"{prefix}_questions*") or self._parquet(f"{prefix}_instructions")
        return self.folder.download or bool(is_there)

    def exposures(self, split: str, models: Collection[str]) -> list[Exposure]:
        """Returns how the models have met val, whose photos are Visual Genome's. Testdev's are in no data set."""
        if self.parent_split(split) != "val":
            return []
        found = []
        for name in models:
            if re.search(r"lxmert-(base|gqa|vqa)", name):
                advice = "Add testdev's questions and gqa_testdev_obj36.tsv to the data, or data.download=true."
                found.append(Exposure(f"{name} was pretrained on GQA val's questions and answers", True, advice))
            elif "blip-vqa" in name:
                found.append(Exposure(f"{name} was trained on other questions about GQA val's photos"))
            elif name == REGION_FILE:
                found.append(Exposure("the detector behind GQA's region files was trained on photos of val"))
            else:  # a detector, which a scene parser may have. Its scores need val's scene graphs.
                found += [each._replace(moves_split=False) for each in photo_exposures([name], "GQA val")]
        return found

    def may_be_seen(self, image_ids: Collection[str]) -> bool:
        """False for testdev's images, whose ids start with `n` under any split's name."""
        return not all(key.startswith("n") for key in image_ids)

    def shaped_the_parser(self, split: str, image_ids: Collection[str]) -> bool:
        """True for testdev, against which the parser's templates and word lists were written."""
        return self.parent_split(split) == "testdev" or not self.may_be_seen(image_ids)

    def unseen_split(self, with_regions: bool) -> str | None:
        if not self._has_questions("testdev"):
            return None
        may_cover_testdev = any(path.name != "vg_gqa_obj36.tsv" for path in find_region_files(self.folder))
        return "testdev" if not with_regions or self.folder.download or may_cover_testdev else None

    def more_training(self, evaluated: str) -> list[str]:
        needs_val = self.parent_split(evaluated) in (TRAIN, "val")
        return ["val"] if not needs_val and self._has_questions("val") else []

    def graph_source(self, split: str) -> str:
        has_graphs = self.parent_split(split) in _WITH_GRAPHS
        return GRAPHS if has_graphs else "sceneGraphs.zip, which covers train and val only"

    def region_source(self, split: str) -> str:
        images = "gqa_testdev" if self.parent_split(split) == "testdev" else "vg_gqa"
        return f"{_LXMERT}/{images}_obj36.zip"

    def own_region_files(self, split: str, files: list[Path]) -> list[Path]:
        split = self.parent_split(split)
        own = [path for path in files if ("testdev" in path.name) == (split == "testdev")]
        return own if own and split in (*_WITH_GRAPHS, "testdev") else files

    def fetch_regions(self, split: str) -> None:
        split = self.parent_split(split)
        for_other_splits = "vg_gqa_obj36.tsv" if split == "testdev" else "gqa_testdev_obj36.tsv"
        if all(path.name == for_other_splits for path in find_region_files(self.folder)):
            self.folder.obtain(self.region_source(split))
