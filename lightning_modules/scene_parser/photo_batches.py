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
    """`pixels` [B, 3, S, S] are bytes. Each image has its true `boxes` [R, 4], as shares of it, their `classes` [R]
    and their `attributes` [R, attributes]. An `unreadable` photo is blank. `extents` [B, 4] are the shares of the
    square that the photos fill, once for each of a box's coordinates."""

    ids: list[str]
    pixels: Tensor
    boxes: list[Tensor]
    classes: list[Tensor]
    attributes: list[Tensor]
    unreadable: dict[str, str]
    extents: Tensor


@dataclass
class PhotoCollator:
    side: int
    vocabulary: SceneVocabulary
    resample: Image.Resampling = Image.Resampling.BILINEAR
    pads: bool = False

    def __call__(self, samples: list[ImageSample]) -> PhotoBatch:
        photos, unreadable = [], {}
        for sample in samples:
            try:
                photos.append(self._scaled(side_by_side(sample.photos, LONGEST_SIDE)[0]))
            except InputError as error:
                photos.append(Image.new("RGB", (self.side, self.side)))
                unreadable[sample.id] = str(error)
        gold_scenes = [sample.gold or Scene([]) for sample in samples]
        squares = [photo.crop((0, 0, self.side, self.side)) for photo in photos]  # black beyond the photo
        return PhotoBatch(
            [sample.id for sample in samples],
            torch.from_numpy(np.array(squares)).permute(0, 3, 1, 2),
            [torch.from_numpy(gold.boxes()).float() for gold in gold_scenes],
            [torch.from_numpy(self.vocabulary.classes_of(gold.names())) for gold in gold_scenes],
            [torch.from_numpy(self.vocabulary.attributes_of(gold)) for gold in gold_scenes],
            unreadable,
            torch.tensor([photo.size * 2 for photo in photos]) / self.side,
        )

    def _scaled(self, photo: Image.Image) -> Image.Image:
        width, height = (max(round(self.side * side / max(photo.size)), 1) for side in photo.size)
        return photo.resize((width, height) if self.pads else (self.side, self.side), self.resample)
