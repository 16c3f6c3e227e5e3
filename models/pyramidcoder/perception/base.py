"""What the vision API asks of a back end, and what the frozen vision models share."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from PIL import Image

from models.hub import FrozenModel
from models.pyramidcoder.plans import Plan
from models.pyramidcoder.replies_cache import through_cache
from vqa_core.cache import fingerprint
from vqa_core.photos import side_by_side
from vqa_core.record import Usage
from vqa_core.scene import Scene

Region = tuple[int, int, int, int]
LONGEST_SIDE = 1333
"""No vision model here reads more pixels than this."""
PICTURES_PER_BATCH, KEPT_PICTURES = 8, 128


class Photo:
    """A question's photo. Two photos lie side by side in one `image`, at `places`.

    A true `scene` may stand in for them, and then the image is blank.
    """

    def __init__(self, paths: Sequence[Path], scene: Scene | None = None) -> None:
        self.key, self.scene = fingerprint(paths), scene
        if scene:
            width, height = scene.size or (1, 1)
            scale = min(LONGEST_SIDE / max(width, height), 1)
            self.image = Image.new("1", (ceil(width * scale), ceil(height * scale)))
            self.places = [(0, 0, *self.image.size)]
        else:
            self.image, self.places = side_by_side(paths, LONGEST_SIDE)
        self.whole: Region = (0, 0, *self.image.size)


@dataclass(frozen=True)
class Picture:
    """The part of a photo that a model is shown."""

    photo: Photo
    region: Region

    @property
    def key(self) -> tuple[str, Region]:
        return self.photo.key, self.region

    def image(self) -> Image.Image:
        return self.photo.image.crop(self.region)


class Reading(NamedTuple):
    answer: str
    confidence: float


class Found(NamedTuple):
    """`box` is in the picture's own pixels."""

    box: list[float]
    confidence: float


class Answerer(Protocol):
    def answer(self, picture: Picture, question: str, usage: Usage) -> Plan[Reading]: ...


class Finder(Protocol):
    def find(self, picture: Picture, phrase: str) -> Plan[list[Found]]:
        """Best first."""


class Look(NamedTuple):
    picture: Picture
    text: str = ""
    options: tuple[str, ...] = ()


class VisionModel(FrozenModel, ABC):
    """Its results are cached on disk, and each picture is encoded once for all that is asked about it."""

    schema: Any

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._encoded: OrderedDict[Any, Any] = OrderedDict()

    @abstractmethod
    def compute(self, looks: list[Look]) -> Iterable[Any]: ...

    def encode(self, images: list[Image.Image]) -> Iterable[Any]:
        """The work that depends on the picture alone."""
        return images

    def work(self, looks: list[Look]) -> list[Any]:
        identity = self.identity()
        with torch.inference_mode():
            results = through_cache(looks, lambda at: (identity, at.picture.key, *at[1:]), self.compute, self.schema)
        return [result for result, _ in results]

    def by_picture(self, looks: list[Look]) -> Iterator[tuple[Any, list[int]]]:
        """Each picture's encoding, and the indices of the looks at it."""
        asking: dict[Any, list[int]] = {}
        for index, look in enumerate(looks):
            asking.setdefault(look.picture.key, []).append(index)
        keys = sorted(asking, key=lambda key: key not in self._encoded)
        for start in range(0, len(keys), PICTURES_PER_BATCH):
            batch = keys[start : start + PICTURES_PER_BATCH]
            if new := [key for key in batch if key not in self._encoded]:
                images = [looks[asking[key][0]].picture.image() for key in new]
                self._encoded.update(zip(new, self.encode(images), strict=True))
            for key in batch:
                self._encoded.move_to_end(key)
                yield self._encoded[key], asking[key]
            while len(self._encoded) > KEPT_PICTURES:
                self._encoded.popitem(last=False)
