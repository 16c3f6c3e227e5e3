"""Questions, or images, joined with whatever inputs a method needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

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
    """Returns a question's own choices, or yes and no for a statement, which is true or false."""
    return question.choices or (YES_NO if is_statement(question.text) else ())


@dataclass
class Samples(Dataset[Sample]):
    """A dataset of questions with their inputs, of which those that are None were not asked for.

    `feature_donors` maps an image to the one whose region features it gets, as a control.
    """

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
        if isinstance(self.questions, Questions):
            return self.questions.ids()  # without decoding them
        return [question.id for question in self.questions]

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
            sample.regions = self._regions(self.store, image_id)
        if self.photos is not None:
            sample.photos = self.photos[image_id]
        return sample

    def _regions(self, store: RegionStore, image_id: str) -> Regions:
        """Returns an image's regions. A donor's features are repeated or cut to fit its boxes."""
        regions = store.regions(image_id)
        donor = self.feature_donors.get(image_id)
        if not donor:
            return regions
        return Regions(regions.boxes, np.resize(store.read("features", donor), regions.features.shape))


@dataclass
class ImageSamples(Dataset[ImageSample]):
    """A dataset of images with their inputs, of which those that are None were not asked for.

    An image need not have a gold graph. `ImageSample` says what each input is.
    """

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
        """By image id, why the detector could not read the photo."""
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
class Batches[T](Dataset[list[T]]):
    """A dataset whose items are whole batches: the samples at each of the given ranges of places."""

    samples: Dataset[T]
    batches: Sequence[range]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> list[T]:
        return [self.samples[place] for place in self.batches[index]]
