"""From images' samples to the detector's tensors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from models.scene_parser.vocabulary import SceneVocabulary
from vqa_core.errors import InputError
from vqa_core.io.photos import side_by_side
from vqa_core.question import ImageSample
from vqa_core.scene import Scene

LONGEST_SIDE = 2048


class PhotoBatch(NamedTuple):
    """B photos, each in a square of side S.

    - `pixels` [B, 3, S, S]: RGB bytes.
    - `boxes` [R, 4], `classes` [R] and `attributes` [R, attributes]: each image's gold objects. The boxes are fractions
      of the photo's sides.
    - `unreadable`: by image id, why a photo could not be read. Such a photo is blank.
    - `extents` [B, 4]: the fractions of the square that a photo fills, once for each of a box's coordinates.
    """

    ids: list[str]
    pixels: Tensor
    boxes: list[Tensor]
    classes: list[Tensor]
    attributes: list[Tensor]
    unreadable: dict[str, str]
    extents: Tensor


@dataclass
class PhotoCollator:
    """Makes a `PhotoBatch` of samples. A photo is stretched to the square, unless the detector `pads`."""

    side: int
    vocabulary: SceneVocabulary
    resample: Image.Resampling = Image.Resampling.BILINEAR
    pads: bool = False

    def __call__(self, samples: list[ImageSample]) -> PhotoBatch:
        photos = []
        unreadable = {}
        for sample in samples:
            try:
                joined = side_by_side(sample.photos, LONGEST_SIDE)[0]
                photos.append(self._scaled(joined))
            except InputError as error:
                photos.append(Image.new("RGB", (self.side, self.side)))
                unreadable[sample.id] = str(error)
        gold_scenes = [sample.gold or Scene([]) for sample in samples]
        squares = [photo.crop((0, 0, self.side, self.side)) for photo in photos]  # black beyond the photo
        return PhotoBatch(
            ids=[sample.id for sample in samples],
            pixels=torch.from_numpy(np.array(squares)).permute(0, 3, 1, 2),
            boxes=[torch.from_numpy(gold.boxes()).float() for gold in gold_scenes],
            classes=[torch.from_numpy(self.vocabulary.classes_of(gold.names())) for gold in gold_scenes],
            attributes=[torch.from_numpy(self.vocabulary.attributes_of(gold)) for gold in gold_scenes],
            unreadable=unreadable,
            extents=torch.tensor([(*photo.size, *photo.size) for photo in photos]) / self.side,
        )

    def _scaled(self, photo: Image.Image) -> Image.Image:
        """Returns the photo stretched to the square, or with `pads` scaled to fit into it."""
        if not self.pads:
            return photo.resize((self.side, self.side), self.resample)
        longest = max(photo.size)
        width = max(round(self.side * photo.width / longest), 1)
        height = max(round(self.side * photo.height / longest), 1)
        return photo.resize((width, height), self.resample)
