"""Questions, or images, joined with whatever inputs a method needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from datamodules.formats.region_scenes import RegionScenes
from datamodules.storage.prepared import Questions
from datamodules.storage.region_store import RegionStore
from vqa_core.language.wording import YES_NO, is_statement
from vqa_core.program import Program
from vqa_core.question import ImageSample, Question, Sample
from vqa_core.scene import Regions, Scene

Scenes = Mapping[str, Scene] | RegionScenes
ProgramOf = Callable[[Question], Program]
Selections = list[list[int]]
"""For each step of a program that yields objects, the indices of the regions that lie on them."""
SelectionsOf = Callable[[Question], Selections]


@dataclass(slots=True)
class SampleWithSelections(Sample):
    """A sample whose program has already been run."""

    selections: Selections = field(default_factory=list)


def choices_of(question: Question) -> tuple[str, ...]:
    """A statement is true or false, so every method has to choose between yes and no."""
    return question.choices or (YES_NO if is_statement(question.text) else ())


@dataclass
class Samples(Dataset[Sample]):
    """Inputs that are None were not asked for. `feature_donors` gives an image another one's features."""

    questions: Sequence[Question]
    with_answers: bool
    program_of: ProgramOf | None = None
    scenes: Scenes | None = None
    store: RegionStore | None = None
    photos: Mapping[str, tuple[Path, ...]] | None = None
    feature_donors: Mapping[str, str] = field(default_factory=dict)
    selections_of: SelectionsOf | None = None

    def __len__(self) -> int:
        return len(self.questions)

    def all_ids(self) -> list[str]:
        return self.questions.ids() if isinstance(self.questions, Questions) else [q.id for q in self.questions]

    @cached_property
    def unreadable(self) -> dict[str, str]:
        """By image id, why a scene parser could not read the photo."""
        return getattr(self.store, "unreadable", {}) | getattr(self.scenes, "unreadable", {})

    def __getitem__(self, index: int) -> Sample:
        question = self.questions[index]
        image_id = question.image_id
        answer = question.answer if self.with_answers else None
        if self.selections_of is None:
            sample = Sample(question.id, image_id, question.text, answer)
        else:
            selections = self.selections_of(question)
            sample = SampleWithSelections(question.id, image_id, question.text, answer, selections=selections)
        sample.choices = choices_of(question)
        if self.program_of is not None:
            sample.program = self.program_of(question)
        if self.scenes is not None:
            sample.scene = self.scenes[image_id]
        if self.store is not None:
            sample.regions = regions = self.store.regions(image_id)
            if donor := self.feature_donors.get(image_id):
                donated = np.resize(self.store.read("features", donor), regions.features.shape)
                sample.regions = Regions(regions.boxes, donated)
        if self.photos is not None:
            sample.photos = self.photos[image_id]
        return sample


@dataclass
class ImageSamples(Dataset[ImageSample]):
    """Inputs that are None were not asked for. An image need not have a gold graph."""

    ids: Sequence[str]
    photos: Mapping[str, tuple[Path, ...]] | None = None
    gold_scenes: Mapping[str, Scene] | None = None
    found: RegionStore | None = None
    labelled: RegionScenes | None = None
    at_gold_boxes: RegionStore | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def all_ids(self) -> list[str]:
        return list(self.ids)

    @property
    def unreadable(self) -> dict[str, str]:
        return self.found.unreadable if self.found else {}

    def __getitem__(self, index: int) -> ImageSample:
        key = self.ids[index]
        return ImageSample(
            key,
            photos=self.photos.get(key, ()) if self.photos else (),
            gold=self.gold_scenes.get(key) if self.gold_scenes else None,
            found=self.found.regions(key) if self.found else None,
            labelled=self.labelled[key] if self.labelled else None,
            at_gold_boxes=self.at_gold_boxes.regions(key) if self.at_gold_boxes else None,
        )


@dataclass
class Batches(Dataset[list[Any]]):
    """Given batches of some samples."""

    samples: Dataset[Any]
    batches: Sequence[range]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> list[Any]:
        return [self.samples[place] for place in self.batches[index]]
