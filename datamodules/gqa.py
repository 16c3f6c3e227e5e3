"""The one GQA datamodule, for every model and method."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from datamodules.base import Photos, QuestionData, answers_by_id
from datamodules.gqa_files import read_choices, read_predictions, read_questions, read_scenes, write_predictions
from datamodules.practice import practice_questions
from datamodules.region_files import find_region_files
from datamodules.region_scenes import RegionScenes
from datamodules.region_store import RegionStore
from datamodules.samples import Samples, Scenes
from vqa_core.cache import fingerprint
from vqa_core.errors import InputError, require_choice, some_of
from vqa_core.executor import Executor
from vqa_core.metrics.gqa import GQAMetrics
from vqa_core.photos import find_photos
from vqa_core.program import Program
from vqa_core.question import Choices, Needs, Question
from vqa_core.record import Record
from vqa_core.scene import Scene


class GQADataModule(QuestionData):
    """`programs_of`, `scenes_of` and `regions_of` give a split's inputs. An upstream stage takes their place."""

    def __init__(self, *, subset: str = "balanced", shuffle_features: bool = False, **options: Any) -> None:
        super().__init__(**options)
        require_choice("data.subset", subset, ("balanced", "all"))
        self.subset, self.shuffle_features = subset, shuffle_features
        self.programs_of: Callable[[str], Mapping[str, Program]] = self.gold_programs
        self.scenes_of: Callable[[str], Scenes] = self.region_scenes
        self.regions_of: Callable[[str], RegionStore] = self.file_regions

    def read_questions(self, split: str) -> list[Question]:
        return read_questions(self.file(f"{split}_{self.subset}_questions.json", "questions1.2.zip"))

    def photos(self, questions: Sequence[Question]) -> Photos:
        folder = self.root / "images"
        names = find_photos(folder)
        return {key: (folder / names[key],) for key in {question.image_id for question in questions} & names.keys()}

    def choices(self) -> dict[str, Choices]:
        """The evaluated split's valid and plausible answers, if it has them."""
        name = f"{self.split}_choices.json"
        if not (self.root / name).is_file():
            return {}
        return read_choices(self.file(name, "eval.zip"), {question.id for question in self.questions(self.split)})

    @cached_property
    def _metrics(self) -> GQAMetrics:
        return GQAMetrics(self.questions(self.split), self.choices(), sync_on_compute=False)

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        return self._metrics.score(records)

    def read_predictions(self, path: Path) -> dict[str, str]:
        return read_predictions(path)

    def write_predictions(self, folder: Path, records: Sequence[Record]) -> None:
        write_predictions(folder / "predictions.json", answers_by_id(records))

    def gold_programs(self, split: str) -> dict[str, Program]:
        questions = self.questions(split)
        if lacking := [question.id for question in questions if not question.program]:
            raise InputError(
                f"{len(lacking)} questions of the {split} split in {self.root} have no program ({some_of(lacking)}). "
                "Training needs them all; to evaluate without them, pass a trained parser as programs=RUN."
            )
        return {question.id: question.program or () for question in questions}

    def graph_file(self, split: str) -> Path:
        return self.file(f"{split}_sceneGraphs.json", "sceneGraphs.zip (which covers train and val only)")

    def gold_scenes(self, split: str) -> Mapping[str, Scene]:
        path = self.graph_file(split)
        scenes = read_scenes(path, set(self.image_ids(split)))
        self.require_images(split, scenes, f"scene graph in {path}")
        return scenes

    @cached_property
    def store(self) -> RegionStore:
        sources = find_region_files(self.root)
        self.fingerprints["regions"] = fingerprint(sources)
        return RegionStore.converted_from(sources)

    def file_regions(self, split: str) -> RegionStore:
        self.require_images(split, self.store, f"region features in {self.root}")
        return self.store

    def region_scenes(self, split: str) -> RegionScenes:
        return RegionScenes(self.file_regions(split), self.root)

    def samples(self, split: str, needs: Needs, training: bool = False) -> Samples:
        samples = super().samples(split, needs & Needs.PHOTO, training)
        if Needs.PROGRAM in needs:
            samples.programs = self.programs_of(split)
        if Needs.REGIONS in needs:
            samples.store = self.regions_of(split)
            if self.shuffle_features:
                random.Random(self.seed).shuffle(ids := self.image_ids(split))
                samples.feature_donors = dict(zip(ids, ids[1:] + ids[:1], strict=True))
        if Needs.SCENE in needs:
            samples.scenes = self.scenes_of(split)
        return samples

    def add_practice(self, executor: Executor, count: int) -> int:
        """Adds up to `count` practice questions to the training set, which must have programs and scenes."""
        real = self.served[True]
        made = list(islice(practice_questions(real, executor, random.Random(self.seed)), count))
        self.served[True] = replace(real, questions=[*real.questions, *made])
        return len(made)
