"""The task with a Record for each image: its scene graph."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from datamodules.datamodule import DataModule
from datamodules.formats.gqa import write_scenes
from datamodules.samples import ImageSamples
from datamodules.splits import ImageSplit
from datamodules.tasks.base import Task
from vqa_core.metrics.means import NamedScores
from vqa_core.metrics.scenes import score_graphs
from vqa_core.record import Record, unreadable

log = logging.getLogger(__name__)


class SceneGraphs(Task):
    """Making a scene graph of each image.

    `detect` gives a split's images with their regions: from their photos with `reads_photos`, or else from a file.
    """

    main_score = "sgdet_recall@50"
    split: ImageSplit
    training: ImageSplit

    def __init__(self, data: DataModule, detect: Callable[[ImageSplit], ImageSamples], reads_photos: bool) -> None:
        self.training = data.training.as_images
        self.split = data.evaluated.as_images
        self.detect = detect
        self.reads_photos = reads_photos

    @property
    def ids(self) -> list[str]:
        drawn = set(self.split.image_ids)
        return [key for key in self.split.all_image_ids if key in drawn]

    @property
    def total(self) -> int:
        return len(self.split.all_image_ids)

    @property
    def training_share(self) -> float:
        return len(self.training.image_ids) / len(self.training.all_image_ids)

    @cached_property
    def training_samples(self) -> ImageSamples:
        samples = self.detect(self.training)
        return dataclasses.replace(samples, ids=self.training.well_shaped_ids) if self.reads_photos else samples

    @cached_property
    def evaluation_samples(self) -> ImageSamples:
        return self.detect(self.split)

    def check(self, training: bool) -> None:
        """Opens the region files, or checks the photos' shapes. It runs no detector, which may have yet to learn."""
        splits = [self.training, self.split] if training else [self.split]
        for split in splits:
            if not self.reads_photos:
                self.detect(split)
            elif split.misshapen:
                example = min(split.misshapen.values())
                log.warning(
                    "Skipping %d of %d %s photos. %s", len(split.misshapen), len(split.image_ids), split.name, example
                )

    def grade(self, record: Record) -> Record:
        key = record.question_id
        if self.reads_photos and key in self.split.misshapen:  # its gold boxes cannot be placed
            record = unreadable(key, self.split.misshapen[key])
        return replace(self.unless_unreadable(record, key), question=f"Image {key}", image_id=key)

    def measure(self, records: Sequence[Record]) -> NamedScores:
        matches = [record.matches for record in records if record.matches]
        return {"questions": None, "images": len(records), **score_graphs(matches)}

    def export(self, folder: Path, records: Sequence[Record]) -> None:
        scenes = {record.question_id: record.scene for record in records if record.scene}
        write_scenes(folder / f"{self.split.name}_sceneGraphs.json", scenes)

    def row(self, record: Record) -> dict[str, str | None]:
        return {"answer": f"{len(record.scene.objects)} objects"} if record.scene else {}

    def notes(self) -> list[str]:
        return ["PredCls and SGCls are given the gold boxes; SGDet is given nothing."]
