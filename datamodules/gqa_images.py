"""GQA as the scene parser sees it: each image is one question, under the image's own id."""

from collections.abc import Container, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from datamodules.base import TRAIN, Photos
from datamodules.gqa import GQADataModule
from datamodules.gqa_files import write_scenes
from datamodules.prepared import Questions
from vqa_core.errors import InputError, some_of
from vqa_core.metrics.scenes import SceneMetrics
from vqa_core.photos import photo_size
from vqa_core.question import Question
from vqa_core.record import Record
from vqa_core.scene import Scene

SHAPE_TOLERANCE = 0.03


class GQAImages(GQADataModule):
    """A split's images are those of its scene graphs. Where it has none, as testdev, they are its questions'."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._checked_photos: dict[str, Photos] = {}

    def read_questions(self, split: str) -> Questions:
        if truths := self.graphs(split) if split == TRAIN else self.truths(split):
            source, ids = self.graph_file(split), list(truths)
        else:
            asked = super().read_questions(split)
            source, ids = asked.table.folder / "rows.bin", sorted(asked.summary.image_ids)
        return Questions.prepared("image", [source], lambda: (Question(key, key, f"Image {key}") for key in ids))

    def require_images(self, split: str, available: Container[str], what: str, source: str = "") -> None:
        if missing := [key for key in self.image_ids(split) if key not in available]:
            advice = self.folder.advice(source)
            raise InputError(
                f"{len(missing)} images of the {split} split have no {what} ({some_of(missing)}). {advice}"
            )

    def required_photos(self, split: str) -> Photos:
        if split not in self._checked_photos:
            self._checked_photos[split] = self._with_true_shapes(super().required_photos(split), self.truths(split))
        return self._checked_photos[split]

    @staticmethod
    def _with_true_shapes(photos: Photos, truths: Mapping[str, Scene]) -> Photos:
        """A photo may have been scaled since it was annotated, but not cropped or turned."""
        for key, (path,) in photos.items() if truths else ():
            try:
                (width, height), (true_width, true_height) = photo_size(path), truths[key].size or (1, 1)
            except InputError:  # it is named, and counted, when it is read
                continue
            if abs(width * true_height / (height * true_width) - 1) > SHAPE_TOLERANCE + 1 / min(width, height):
                raise InputError(
                    f"{path} is {width} x {height} pixels, but its scene graph is for {true_width:g} x "
                    f"{true_height:g}, which is another shape. Use the photo that was annotated, or remove the graph."
                )
        return photos

    @cached_property
    def metrics(self) -> Any:
        return SceneMetrics()

    def write_predictions(self, folder: Path, records: Iterable[Record]) -> None:
        scenes = {record.question_id: record.scene for record in records if record.scene}
        write_scenes(folder / f"{self.split}_sceneGraphs.json", scenes)
