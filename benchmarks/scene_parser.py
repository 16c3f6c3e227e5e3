"""An epoch of the graph heads on cached regions, against running the frozen detector at every step.

The model is the paper's size with random weights, and the photos are drawn. Both sides start from files and take the
same steps with the same heads.
"""

import random
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import torch
from lightning_fabric.utilities import move_data_to_device
from PIL import Image

from benchmarks.timing import DEVICE, product_precision, race
from datamodules.region_store import RegionStore, StoreWriter
from datamodules.samples import ImageSamples
from lightning_modules.detector import read_photos
from lightning_modules.scene_batches import PhotoCollator
from lightning_modules.scene_parser import SceneParser
from models.scene_parser.vocabulary import Vocabulary
from vqa_core.question import ImageSample
from vqa_core.scene import Regions, Scene, SceneObject

OBJECTS, RELATIONS, MAX_OBJECTS = 17, 6, 36
"""An average GQA graph's objects, and its relations other than left and right."""
SIZES: dict[str, Any] = {
    "full": ({"name": "resnet101", "stages": [1, 2, 3, 4], "width": 256}, (800, 256, 1024), (512, 256)),
    "small": ({"name": "resnet18", "stages": [2, 3, 4], "width": 96}, (320, 128, 512), (128, 192)),
}


def _draw_scene(rng: random.Random) -> Scene:
    objects = []
    for _ in range(OBJECTS):
        (x1, x2), (y1, y2) = (sorted([rng.random(), rng.random()]) for _ in range(2))
        objects.append(SceneObject(f"n{rng.randrange(500)}", (x1, y1, x2, y2), 1.0, {f"a{rng.randrange(400)}": 1.0}))
    for subject, target in (rng.sample(range(OBJECTS), 2) for _ in range(RELATIONS)):
        objects[subject].relations[target] = {f"r{rng.randrange(50)}": 1.0}
    return Scene(objects)


def make_parser(size: str, rng: random.Random) -> SceneParser:
    backbone, (side, proposals, features), (width, pairs) = SIZES[size]
    scenes = [_draw_scene(rng) for _ in range(500)]
    rcnn = {"side": side, "proposals": proposals, "feature_size": features}
    parser = SceneParser(
        words=Vocabulary.of(scenes, names=500, attributes=400, relations=50, sideways=False).words(),
        detector={"kind": "torchvision", "backbone": backbone | {"frozen_stages": 0}, **rcnn},
        file_extractor=None,
        max_objects=MAX_OBJECTS,
        graph={"feature_size": features, "width": width, "layers": 2, "pairs": pairs}
        | {"dropout": 0.1, "prior": "bias", "by_category": False},
        learn_left_right=False,
        lr=0.0,
        weight_decay=0.0,
    )
    assert parser.detector is not None
    # An untrained detector would be sure of nothing, and so leave the heads one box an image.
    parser.detector.get_parameter("rcnn.roi_heads.box_predictor.scores.bias").data[1] = 5.0
    parser.detector.requires_grad_(False)
    return parser.to(DEVICE).eval()


def draw_photos(folder: Path, count: int, rng: random.Random) -> ImageSamples:
    ids, pixels = [str(number) for number in range(count)], np.random.default_rng(rng.getrandbits(32))
    for key in ids:
        Image.fromarray(pixels.integers(256, size=(30, 40, 3), dtype=np.uint8)).resize((640, 480)).save(
            folder / f"{key}.jpg"
        )
    return ImageSamples(ids, {key: (folder / f"{key}.jpg",) for key in ids}, {key: _draw_scene(rng) for key in ids})


def relation_train(batches: int = 3, seed: int = 0, size: str = "full") -> dict[str, Any]:
    torch.manual_seed(seed)
    rng, batch_size = random.Random(seed), 16 if DEVICE.type == "cuda" else 4
    parser = make_parser(size, rng)
    detector, optimizer = parser.detector, torch.optim.AdamW(parser.graph.parameters(), 1e-4, fused=True)
    assert detector is not None
    to_tensors = PhotoCollator(detector.side, parser.vocabulary)

    def detect(indices: range) -> list[Any]:
        with torch.no_grad(), product_precision():
            batch = move_data_to_device(to_tensors([photos[index] for index in indices]), DEVICE)
            return list(read_photos(detector, batch, MAX_OBJECTS))

    def with_detector(indices: range) -> list[ImageSample]:
        regions = [[Regions(each.boxes, each.features) for each in pair] for pair in detect(indices)]
        return [
            ImageSample("", (), photos[i].truth, found, None, true)
            for i, (found, true) in zip(indices, regions, strict=True)
        ]

    def loss(samples: list[ImageSample]) -> torch.Tensor:
        with product_precision():
            return parser.loss(move_data_to_device(parser.collate(samples), DEVICE))

    def step(samples: list[ImageSample]) -> None:
        loss(samples).backward()
        optimizer.step()
        optimizer.zero_grad()

    with TemporaryDirectory() as name:
        folder = Path(name)
        photos = draw_photos(folder, (batches + 1) * batch_size, rng)
        items = [range(start, start + batch_size) for start in range(0, len(photos), batch_size)]
        start = perf_counter()
        with StoreWriter(folder / "found.h5") as found, StoreWriter(folder / "true.h5") as true:
            for regions, true_boxes in (pair for indices in items for pair in detect(indices)):
                found.add(regions)
                true.add(true_boxes)
        caching = (perf_counter() - start) / len(items)
        stores = {name: RegionStore(folder / f"{name}.h5") for name in ("found", "true")}
        cached = ImageSamples(photos.ids, None, photos.truths, stores["found"], None, stores["true"])
        torch.testing.assert_close(loss([cached[index] for index in items[0]]), loss(with_detector(items[0])))
        parser.graph.train()
        result = race(lambda ids: step([cached[i] for i in ids]), lambda ids: step(with_detector(ids)), items)
        regions_per_image = np.mean([len(stores["found"].regions(key).boxes) for key in photos.ids])
    return result | {"caching_seconds_per_batch": round(caching, 2), "regions_per_image": float(regions_per_image)}
