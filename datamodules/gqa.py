"""The one GQA datamodule, for every model and method."""

import random
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader

from datamodules.cache import fingerprint
from datamodules.gqa_files import read_choices, read_questions, read_scenes
from datamodules.practice import practice_questions
from datamodules.region_files import find_region_files
from datamodules.region_scenes import RegionScenes
from datamodules.region_store import RegionStore
from datamodules.samples import Samples
from vqa_core.errors import InputError, did_you_mean, require_choice, some_of
from vqa_core.executor import Executor
from vqa_core.photos import find_photos
from vqa_core.program import Program
from vqa_core.question import Choices, Needs, Question, Sample
from vqa_core.scene import Scene

TRAIN = "train"


class GQADataModule(LightningDataModule):
    """Reads a folder laid out as GQA's archives unpack. A file is opened only when something needs it."""

    def __init__(
        self,
        *,
        root: str | Path,
        split: str = "val",
        subset: str = "balanced",
        limit: int | None = None,
        seed: int = 0,
        batch_size: int = 32,
        workers: int = 0,
        shuffle_features: bool = False,
    ) -> None:
        super().__init__()
        self.root = Path(root).expanduser()
        if not self.root.is_dir():
            raise InputError(f"data.root={root} is not a folder. Give the one that holds GQA's files.")
        require_choice("data.subset", subset, ("balanced", "all"))
        self.split, self.subset, self.limit, self.seed = split, subset, limit, seed
        self.batch_size, self.shuffle_features = batch_size, shuffle_features
        self.workers = min(workers, suggested_max_num_workers(1))
        self.fingerprints: dict[str, str] = {}
        self._questions: dict[str, list[Question]] = {}
        self._collate: Callable[[list[Sample]], Any] = list

    def _file(self, name: str, archive: str) -> Path:
        path = self.root / name
        if not path.is_file():
            hint = did_you_mean(name, [found.name for found in self.root.glob("*" + name[name.rindex("_") :])])
            raise InputError(f"{path} is missing.{hint} Check data.root and data.split, or unpack {archive} there.")
        self.fingerprints[name] = fingerprint([path])
        return path

    def all_questions(self, split: str) -> list[Question]:
        if split not in self._questions:
            path = self._file(f"{split}_{self.subset}_questions.json", "questions1.2.zip")
            self._questions[split] = read_questions(path)
        return self._questions[split]

    def questions(self, split: str) -> list[Question]:
        """The split's questions in the file's order, or a seeded sample of `limit` of them."""
        questions = self.all_questions(split)
        if self.limit is None or self.limit >= len(questions):
            return questions
        chosen = set(random.Random(self.seed).sample(sorted(question.id for question in questions), self.limit))
        return [question for question in questions if question.id in chosen]

    def choices(self) -> dict[str, Choices]:
        """The evaluated split's valid and plausible answers, if it has them."""
        name = f"{self.split}_choices.json"
        if not (self.root / name).is_file():
            return {}
        return read_choices(self._file(name, "eval.zip"), {question.id for question in self.questions(self.split)})

    @cached_property
    def store(self) -> RegionStore:
        sources = find_region_files(self.root)
        self.fingerprints["regions"] = fingerprint(sources)
        return RegionStore.converted_from(sources)

    def photos(self, questions: Sequence[Question]) -> dict[str, Path]:
        """The photos of some questions, as far as the folder has them."""
        folder = self.root / "images"
        names = find_photos(folder)
        return {key: folder / names[key] for key in {question.image_id for question in questions} & names.keys()}

    def serve(
        self,
        needs: Needs,
        collate: Callable[[list[Sample]], Any],
        *,
        training_needs: Needs | None = None,
        programs: Mapping[str, Program] | None = None,
        scenes: str = "regions",
    ) -> None:
        """Loads a method's inputs and checks that every question has them. Without `programs`, they are gold."""
        self._collate = collate
        self._evaluated_samples = self._load(self.split, needs, programs, scenes)
        if training_needs is not None:
            self._training_samples = self._load(TRAIN, needs | training_needs, programs, scenes, training=True)

    def add_practice(self, executor: Executor, count: int) -> int:
        """Adds up to `count` practice questions to the training set, which must have programs and scenes."""
        real = self._training_samples
        made = list(islice(practice_questions(real, executor, random.Random(self.seed)), count))
        self._training_samples = replace(real, questions=[*real.questions, *made])
        return len(made)

    def _load(
        self, split: str, needs: Needs, programs: Mapping[str, Program] | None, scenes: str, training: bool = False
    ) -> Samples:
        questions = self.questions(split)
        samples = Samples(questions, with_answers=training)
        if Needs.PROGRAM in needs:
            samples.programs = programs or self.gold_programs(split)
        if Needs.REGIONS in needs or (Needs.SCENE in needs and scenes == "regions"):
            _require_images(questions, self.store, f"region features in {self.root}")
        if Needs.REGIONS in needs:
            samples.store = self.store
            if self.shuffle_features:
                samples.feature_donors = self._derange(sorted({question.image_id for question in questions}))
        if Needs.SCENE in needs:
            samples.scenes = self._scenes(split, scenes)
        if Needs.PHOTO in needs:
            samples.photos = self.photos(questions)
            _require_images(questions, samples.photos, f"photo in {self.root / 'images'}")
        return samples

    def gold_programs(self, split: str) -> dict[str, Program]:
        questions = self.questions(split)
        if lacking := [question.id for question in questions if not question.program]:
            raise InputError(
                f"{len(lacking)} questions of the {split} split in {self.root} have no program ({some_of(lacking)}). "
                "Training needs them all; to evaluate without them, pass a trained parser as programs=RUN."
            )
        return {question.id: question.program or () for question in questions}

    def _scenes(self, split: str, source: str) -> Mapping[str, Scene] | RegionScenes:
        require_choice("scenes", source, ("gold", "regions"))
        if source == "regions":
            return RegionScenes(self.store, self.root)
        questions = self.questions(split)
        path = self._file(f"{split}_sceneGraphs.json", "sceneGraphs.zip (which covers train and val only)")
        scenes = read_scenes(path, {question.image_id for question in questions})
        _require_images(questions, scenes, f"scene graph in {path}")
        return scenes

    def _derange(self, image_ids: list[str]) -> dict[str, str]:
        random.Random(self.seed).shuffle(image_ids)
        return dict(zip(image_ids, image_ids[1:] + image_ids[:1], strict=True))

    def _loader(self, samples: Samples, shuffle: bool = False) -> DataLoader:
        return DataLoader(
            samples,
            batch_size=self.batch_size,
            shuffle=shuffle,
            collate_fn=self._collate,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            pin_memory=torch.cuda.is_available(),
        )

    def train_dataloader(self) -> DataLoader:
        return self._loader(self._training_samples, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self._evaluated_samples)

    def predict_dataloader(self) -> DataLoader:
        return self.val_dataloader()


def _require_images(questions: Sequence[Question], available: Container[str], what: str) -> None:
    if lacking := [question for question in questions if question.image_id not in available]:
        raise InputError(
            f"{len(lacking)} questions have no {what}: the first is question {lacking[0].id}, and the images are "
            f"{some_of({question.image_id for question in lacking})}. Add them, or remove those questions."
        )
