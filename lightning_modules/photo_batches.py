"""From images' samples to the detector's tensors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from models.scene_parser.vocabulary import Vocabulary
from vqa_core.errors import InputError
from vqa_core.photos import side_by_side
from vqa_core.question import ImageSample
from vqa_core.scene import Scene

LONGEST_SIDE = 2048


class PhotoBatch(NamedTuple):
    """`pixels` [B, 3, S, S] are bytes. Each image has its true `boxes` [R, 4], as shares of it, their `classes` [R]
    and their `attributes` [R, attributes]. An `unreadable` photo is blank."""

    ids: list[str]
    pixels: Tensor
    boxes: list[Tensor]
    classes: list[Tensor]
    attributes: list[Tensor]
    unreadable: dict[str, str]


@dataclass
class PhotoCollator:
    side: int
    vocabulary: Vocabulary

    def __call__(self, samples: list[ImageSample]) -> PhotoBatch:
        size, bilinear = (self.side, self.side), Image.Resampling.BILINEAR
        photos, unreadable = [], {}
        for sample in samples:
            try:
                photos.append(side_by_side(sample.photos, LONGEST_SIDE)[0].resize(size, bilinear))
            except InputError as error:
                photos.append(Image.new("RGB", size))
                unreadable[sample.id] = str(error)
        gold_scenes = [sample.gold or Scene([]) for sample in samples]
        return PhotoBatch(
            [sample.id for sample in samples],
            torch.from_numpy(np.array(photos)).permute(0, 3, 1, 2),
            [torch.from_numpy(gold.boxes()).float() for gold in gold_scenes],
            [torch.from_numpy(self.vocabulary.classes_of(gold.names())) for gold in gold_scenes],
            [torch.from_numpy(self.vocabulary.attributes_of(gold)) for gold in gold_scenes],
            unreadable,
        )
