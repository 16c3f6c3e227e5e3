"""The one GQA datamodule, for every model and method."""

import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from datamodules import gqa_files
from datamodules.base import TRAIN, Photos, QuestionData, answers_by_id
from datamodules.gqa_parquet import read_parquet_questions, unpacked_photos
from datamodules.practice import practice_questions
from datamodules.prepared import Questions, prepared
from datamodules.region_files import find_region_files
from datamodules.region_scenes import RegionScenes
from datamodules.region_store import RegionStore
from datamodules.samples import ProgramOf, Samples, Scenes
from datamodules.table import Table
from vqa_core.errors import InputError, require_choice, some_of
from vqa_core.executor import Executor
from vqa_core.metrics.gqa import GQAMetrics
from vqa_core.metrics.grounding import grounding
from vqa_core.photos import find_photos
from vqa_core.question import Choices, Needs
from vqa_core.record import Record
from vqa_core.scene import Scene

_STANFORD, _LXMERT = "https://nlp.stanford.edu/data/gqa", "https://nlp.cs.unc.edu/data/lxmert_data/vg_gqa_imgfeat"
QUESTIONS, GRAPHS, CHOICES = (f"{_STANFORD}/{name}.zip" for name in ("questions1.2", "sceneGraphs", "eval"))
PHOTOS = "https://downloads.cs.stanford.edu/nlp/data/gqa/images.zip"
_ANNOTATED = ("train", "val")


class GQADataModule(QuestionData):
    """`programs_of`, `scenes_of` and `regions_of` give a split's inputs. An upstream stage takes their place."""

    photo_source = PHOTOS

    def __init__(self, *, subset: str = "balanced", shuffle_features: bool = False, **options: Any) -> None:
        super().__init__(**options)
        require_choice("data.subset", subset, ("balanced", "all"))
        self.subset, self.shuffle_features = subset, shuffle_features
        self.programs_of: Callable[[str], ProgramOf] = self.gold_programs
        self.scenes_of: Callable[[str], Scenes] = self.region_scenes
        self.regions_of: Callable[[str], RegionStore] = self.file_regions
        self._stores: dict[tuple[Path, ...], RegionStore] = {}

    def _named(self, split: str) -> str:
        return f"{split}_{'all' if split == 'submission' else self.subset}"

    def _parquet(self, name: str) -> list[Path]:
        return [path for path in self.folder.find("*.parquet") if name in (path.parent.name.lower(), path.stem.lower())]

    def read_questions(self, split: str) -> Questions:
        """From one JSON file, from a folder of them, or from Parquet."""
        name, folder = f"{self._named(split)}_questions", self.folder
        if not folder.find(f"{name}*.json") and (tables := self._parquet(f"{self._named(split)}_instructions")):
            return Questions.prepared("gqa", folder.noted(name, tables), lambda: read_parquet_questions(tables))
        if not folder.find(f"{name}*.json"):
            folder.obtain(QUESTIONS)
        shards = [] if folder.find(f"{name}.json") else [p for p in folder.find("*.json") if p.parent.name == name]
        paths = folder.noted(name, shards) if shards else [folder.file(f"{name}.json", QUESTIONS)]
        return Questions.prepared("gqa", paths, lambda: chain.from_iterable(map(gqa_files.read_questions, paths)))

    def photos(self, split: str) -> Photos:
        folders = self.folder.find("images")
        if not folders and (tables := self._parquet(f"{self._named(split)}_images")):
            folders = [unpacked_photos(tables)]
        wanted = self.questions(split).summary.image_ids
        return {key: (top / name,) for top in folders[::-1] for key, name in find_photos(top).items() if key in wanted}

    def choices(self) -> Mapping[str, Choices]:
        """The evaluated split's valid and plausible answers, if it has them."""
        name = f"{self.split}_choices.json"
        if not self.folder.find(name) and self.split in _ANNOTATED:
            self.folder.obtain(CHOICES)
        if not self.folder.find(name):
            return {}
        return prepared("choices", self.folder.file(name, CHOICES), gqa_files.read_choices, Choices)

    @cached_property
    def metrics(self) -> GQAMetrics:
        return GQAMetrics(self.evaluated, self.choices())

    def graded(self, record: Record, by_program: bool = False) -> Record:
        """The executor's selections get their grounding too, where the split has true graphs."""
        record = super().graded(record, by_program)
        question = self.evaluated[record.question_id]
        can_be_grounded = record.program and record.trace and record.credit is not None and question.object_ids
        if can_be_grounded and (truth := self._truths.get(question.image_id)):
            return msgspec.structs.replace(record, grounding=grounding(record.trace, truth, question.object_ids))
        return record

    @cached_property
    def _truths(self) -> Mapping[str, Scene]:
        return self.truths(self.split)

    def read_predictions(self, path: Path) -> dict[str, str]:
        return gqa_files.read_predictions(path)

    def write_predictions(self, folder: Path, records: Iterable[Record]) -> None:
        gqa_files.write_predictions(folder / "predictions.json", answers_by_id(records))

    def gold_programs(self, split: str) -> ProgramOf:
        questions = self.questions(split)
        if questions.summary.without_program:
            lacking = [question.id for question in questions if not question.program]
            raise InputError(
                f"{len(lacking)} questions of the {split} split in {self.root} have no program ({some_of(lacking)}). "
                "Training needs them all; to evaluate without them, pass a trained parser as programs=RUN."
            )
        return attrgetter("program")

    def graph_file(self, split: str) -> Path:
        source = GRAPHS if split in _ANNOTATED else "sceneGraphs.zip, which covers train and val only"
        return self.folder.file(f"{split}_sceneGraphs.json", source)

    def graphs(self, split: str) -> Table[Scene]:
        return prepared("graphs", self.graph_file(split), gqa_files.read_scenes, Scene)

    def truths(self, split: str) -> Mapping[str, Scene]:
        """The split's true graphs, or none where it has no file of them."""
        return self.graphs(split) if self.folder.find(f"{split}_sceneGraphs.json") else {}

    def gold_scenes(self, split: str) -> Mapping[str, Scene]:
        self.require_images(split, scenes := self.graphs(split), f"scene graph in {self.graph_file(split)}")
        return scenes

    def _region_source(self, split: str) -> str:
        return f"{_LXMERT}/{'gqa_testdev' if split == 'testdev' else 'vg_gqa'}_obj36.zip"

    def store(self, split: str) -> RegionStore:
        """The folder's region files as one store. Without any for this split, they are downloaded if allowed."""
        names = [path.name for path in find_region_files(self.folder)]
        if all(name == ("vg_gqa_obj36.tsv" if split == "testdev" else "gqa_testdev_obj36.tsv") for name in names):
            self.folder.obtain(self._region_source(split))
        if not (sources := tuple(find_region_files(self.folder))):
            raise InputError(
                f"{self.root} has no region features: no *obj36.tsv and no gqa_objects_info.json. "
                f"{self.folder.advice(self._region_source(split))} Or use a scene parser's own, with regions=RUN."
            )
        if sources not in self._stores:
            self._stores[sources] = RegionStore.converted_from(self.folder.noted("regions", list(sources)))
        return self._stores[sources]

    def file_regions(self, split: str) -> RegionStore:
        store = self.store(split)
        self.require_images(split, store, f"region features in {self.root}", self._region_source(split))
        return store

    def region_scenes(self, split: str) -> RegionScenes:
        return RegionScenes(self.file_regions(split), self.folder)

    def samples(self, needs: Needs, training: bool = False) -> Samples:
        samples, split = super().samples(needs & Needs.PHOTO, training), TRAIN if training else self.split
        if Needs.PROGRAM in needs:
            samples.program_of = self.programs_of(split)
        if Needs.REGIONS in needs:
            samples.store = self.regions_of(split)
            if self.shuffle_features:
                random.Random(self.seed).shuffle(ids := self.image_ids(split))
                samples.feature_donors = dict(zip(ids, ids[1:] + ids[:1], strict=True))
        if Needs.SCENE in needs:
            samples.scenes = self.scenes_of(split)
        if training and self.unreadable:
            questions = self.questions(split)
            samples.questions = questions.at([i for i, q in enumerate(questions) if q.image_id not in self.unreadable])
        return samples

    def add_practice(self, executor: Executor, count: int) -> int:
        """Adds up to `count` practice questions to the training set, which must have programs and scenes."""
        real = self.training_samples
        made = list(islice(practice_questions(real, executor, random.Random(self.seed)), count))
        self.training_samples = replace(real, questions=[*real.questions, *made])
        return len(made)
