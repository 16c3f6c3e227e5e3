"""Questions joined with whatever inputs a method needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from torch.utils.data import Dataset

from datamodules.region_scenes import RegionScenes
from datamodules.region_store import RegionStore
from vqa_core.program import Program
from vqa_core.question import Question, Sample
from vqa_core.scene import Scene


@dataclass
class Samples(Dataset[Sample]):
    """Inputs that are None were not asked for. `feature_donors` gives an image another one's features."""

    questions: Sequence[Question]
    with_answers: bool
    programs: Mapping[str, Program] | None = None
    scenes: Mapping[str, Scene] | RegionScenes | None = None
    store: RegionStore | None = None
    photos: Mapping[str, Path] | None = None
    feature_donors: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.questions)

    def __getitem__(self, index: int) -> Sample:
        question = self.questions[index]
        image_id = question.image_id
        sample = Sample(question.id, image_id, question.text, question.answer if self.with_answers else None)
        if self.programs is not None:
            sample.program = self.programs[question.id]
        if self.scenes is not None:
            sample.scene = self.scenes[image_id]
        if self.store is not None:
            sample.regions = regions = self.store.regions(image_id)
            if donor := self.feature_donors.get(image_id):
                regions.features = np.resize(self.store.read("features", donor), regions.features.shape)
        if self.photos is not None:
            sample.photo = self.photos[image_id]
        return sample
