"""GQA as the scene parser sees it: each image is one question, under the image's own id."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

from datamodules.base import TRAIN, Photos
from datamodules.gqa import GQADataModule
from datamodules.gqa_files import read_scenes, write_scenes
from vqa_core.errors import InputError, some_of
from vqa_core.metrics.scenes import score_graphs
from vqa_core.photos import photo_size
from vqa_core.question import Question
from vqa_core.record import Record
from vqa_core.scene import Scene

SHAPE_TOLERANCE = 0.03


class GQAImages(GQADataModule):
    """A split's images are those of its scene graphs. Where it has none, as testdev, they are its questions'."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._truths: dict[str, Mapping[str, Scene]] = {}

    def truths(self, split: str) -> Mapping[str, Scene]:
        if split not in self._truths:
            has_graphs = split == TRAIN or (self.root / f"{split}_sceneGraphs.json").is_file()
            self._truths[split] = read_scenes(self.graph_file(split)) if has_graphs else {}
            if has_graphs and not self._truths[split]:
                raise InputError(f"{self.graph_file(split)} holds no scene graphs.")
        return self._truths[split]

    def read_questions(self, split: str) -> list[Question]:
        ids = self.truths(split) or dict.fromkeys(question.image_id for question in super().read_questions(split))
        return [Question(key, key, f"Image {key}") for key in ids]

    def require_images(self, split: str, available: Container[str], what: str) -> None:
        if missing := [key for key in self.image_ids(split) if key not in available]:
            raise InputError(f"{len(missing)} images of the {split} split have no {what} ({some_of(missing)}).")

    def required_photos(self, split: str) -> Photos:
        """A photo may have been scaled since it was annotated, but not cropped or turned."""
        photos, truths = super().required_photos(split), self.truths(split)
        for key, (path,) in photos.items() if truths else ():
            (width, height), (true_width, true_height) = photo_size(path), truths[key].size or (1, 1)
            if abs(width * true_height / (height * true_width) - 1) > SHAPE_TOLERANCE + 1 / min(width, height):
                raise InputError(
                    f"{path} is {width} x {height} pixels, but its scene graph is for {true_width:g} x "
                    f"{true_height:g}, which is another shape. Use the photo that was annotated, or remove the graph."
                )
        return photos

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        matches = [record.matches for record in records if record.matches]
        return {"questions": None, "images": len(records), **score_graphs(matches)}

    def write_predictions(self, folder: Path, records: Sequence[Record]) -> None:
        scenes = {record.question_id: record.scene for record in records if record.scene}
        write_scenes(folder / f"{self.split}_sceneGraphs.json", scenes)
