"""A question's image, and the crops of it that models are shown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path

from PIL import Image

from models.runtime.reply_cache import PhotoKey
from vqa_core.errors import InputError
from vqa_core.io.photos import side_by_side
from vqa_core.question import Sample
from vqa_core.scene import Scene

PixelBox = tuple[int, int, int, int]
LONGEST_SIDE = 1333
"""No vision model here reads more pixels than this."""


class QuestionImage:
    """Two photos lie side by side in `pixels`, at `places`. A gold `scene` may stand in for them, on blank pixels."""

    def __init__(self, paths: Sequence[Path], scene: Scene | None = None) -> None:
        self.paths = paths
        self.scene = scene
        if scene:
            width, height = scene.size or (1, 1)
            scale = min(LONGEST_SIDE / max(width, height), 1)
            self.pixels = Image.new("1", (ceil(width * scale), ceil(height * scale)))
            self.places = [(0, 0, *self.pixels.size)]
        else:
            self.pixels, self.places = side_by_side(paths, LONGEST_SIDE)
        self.whole: PixelBox = (0, 0, *self.pixels.size)
        self.key = PhotoKey.of(paths)


@dataclass(frozen=True)
class Crop:
    image: QuestionImage
    box: PixelBox

    @property
    def key(self) -> tuple[str, PixelBox]:
        return self.image.key, self.box

    def pixels(self) -> Image.Image:
        return self.image.pixels.crop(self.box)

    def photos(self) -> list[Image.Image]:
        """For a model that takes several: the whole of two photos as two, each at its own size."""
        if self.box != self.image.whole or len(self.image.paths) < 2:
            return [self.pixels()]
        return [side_by_side([path], LONGEST_SIDE)[0] for path in self.image.paths]


def open_images(samples: Iterable[Sample]) -> dict[str, QuestionImage | InputError]:
    """By image id, each image or why it cannot be read."""
    images: dict[str, QuestionImage | InputError] = {}
    for key, sample in {sample.image_id: sample for sample in samples}.items():
        try:
            images[key] = QuestionImage(sample.photos, None if sample.photos else sample.scene)
        except InputError as error:
            images[key] = error
    return images
