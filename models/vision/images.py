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
"""Left, top, right and bottom."""
type CropKey = tuple[str, PixelBox]
LONGEST_SIDE = 1333
"""No vision model here reads more pixels than this."""


class QuestionImage:
    """The photo that a question is about, or its two photos side by side, as one image.

    `places` has each photo's box in `pixels`, and `key` is a digest of their contents. A gold `scene` may stand in for
    the photos, on blank pixels.
    """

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
    """A part of a question's image, or all of it."""

    image: QuestionImage
    box: PixelBox

    @property
    def key(self) -> CropKey:
        """What tells this crop from any other in a cache, wherever its photos lie."""
        return self.image.key, self.box

    @property
    def is_whole(self) -> bool:
        return self.box == self.image.whole

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height, in pixels."""
        left, top, right, bottom = self.box
        return right - left, bottom - top

    def pixels(self) -> Image.Image:
        return self.image.pixels.crop(self.box)

    def photos(self) -> list[Image.Image]:
        """Returns the pixels for a model that takes several images: the whole of two photos is then two images."""
        if not self.is_whole or len(self.image.paths) < 2:
            return [self.pixels()]
        return [side_by_side([path], LONGEST_SIDE)[0] for path in self.image.paths]


def open_images(samples: Iterable[Sample]) -> dict[str, QuestionImage | InputError]:
    """Opens each of the samples' images once. Returns, by image id, the image or why it cannot be read."""
    one_per_image = {sample.image_id: sample for sample in samples}
    images: dict[str, QuestionImage | InputError] = {}
    for image_id, sample in one_per_image.items():
        try:
            images[image_id] = QuestionImage(sample.photos, None if sample.photos else sample.scene)
        except InputError as error:
            images[image_id] = error
    return images
