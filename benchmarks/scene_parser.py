"""The scene parser with random weights, on drawn photos."""

import random
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from lightning_fabric.utilities import move_data_to_device
from PIL import Image

from benchmarks.gqa_questions import draw_scene
from benchmarks.timing import DEVICE, ON_GPU, Result, clock, outcome, peak_gigabytes, product_precision, race
from datamodules.formats.region_files import Detections
from datamodules.samples import ImageSamples
from datamodules.storage.region_store import RegionStore, StoreWriter
from lightning_modules.scene_parser.module import SceneParser
from lightning_modules.scene_parser.photo_batches import PhotoBatch
from models.scene_parser.vocabulary import SceneVocabulary
from vqa_core.question import ImageSample
from vqa_core.scene import Regions, Scene

MAX_OBJECTS = 36
BATCH_SIZE = 16 if ON_GPU else 4
SIZES: dict[str, Any] = {
    "full": ({"name": "resnet101", "stages": [1, 2, 3, 4], "width": 256}, (800, 256, 1024), (512, 256)),
    "small": ({"name": "resnet18", "stages": [2, 3, 4], "width": 96}, (320, 128, 512), (128, 192)),
}


def _make_parser(size: str, rng: random.Random) -> SceneParser:
    backbone, (side, proposals, features), (width, pairs) = SIZES[size]
    scenes = [draw_scene(rng) for _ in range(500)]
    rcnn = {"side": side, "proposals": proposals, "feature_size": features}
    parser = SceneParser(
        words=SceneVocabulary.of(scenes, names=500, attributes=400, relations=50, sideways=False).words(),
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


def _draw_photos(folder: Path, count: int, rng: random.Random) -> ImageSamples:
    ids = [str(number) for number in range(count)]
    for key in ids:
        noise = np.random.default_rng(rng.getrandbits(32)).integers(256, size=(30, 40, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((640, 480)).save(folder / f"{key}.jpg")
    return ImageSamples(ids, {key: (folder / f"{key}.jpg",) for key in ids}, {key: draw_scene(rng) for key in ids})


def _batches(count: int) -> list[range]:
    """Returns the photos' indices for `count` batches, and for one more to warm up with."""
    return [range(number * BATCH_SIZE, (number + 1) * BATCH_SIZE) for number in range(count + 1)]


def _regions(detections: Detections) -> Regions:
    return Regions(detections.boxes, detections.features)


def _detect(parser: SceneParser, batch: PhotoBatch, size: str) -> list[tuple[Detections, Detections]]:
    with torch.no_grad(), product_precision(size == "full"):
        return list(parser.read_photos(move_data_to_device(batch, DEVICE)))


def relation_train(size: str = "full", seed: int = 0, batches: int = 3) -> Result:
    """Times a step of the graph heads on regions from the store, against the same step on regions held in memory.

    Both sides run the frozen detector once, before the clock starts.
    """
    torch.manual_seed(seed)
    rng = random.Random(seed)
    items = _batches(batches)
    parser = _make_parser(size, rng)
    optimizer = torch.optim.AdamW(parser.graph.parameters(), 1e-4, fused=True)

    def loss(samples: ImageSamples | list[ImageSample], indices: range) -> torch.Tensor:
        batch = parser.collate([samples[index] for index in indices])
        with product_precision(size == "full"):
            return parser.loss(move_data_to_device(batch, DEVICE))

    def step(samples: ImageSamples | list[ImageSample], indices: range) -> None:
        loss(samples, indices).backward()
        optimizer.step()
        optimizer.zero_grad()

    with TemporaryDirectory() as name:
        folder = Path(name)
        photos = _draw_photos(folder, items[-1].stop, rng)
        in_memory = []
        with StoreWriter(folder / "found.h5") as found_store, StoreWriter(folder / "gold.h5") as gold_store:
            for indices in items:
                batch = parser.photo_collator()([photos[index] for index in indices])
                for index, (found, gold) in zip(indices, _detect(parser, batch, size), strict=True):
                    found_store.add(found)
                    gold_store.add(gold)
                    in_memory.append(
                        ImageSample("", gold=photos[index].gold, found=_regions(found), at_gold_boxes=_regions(gold))
                    )
        stored = ImageSamples(
            photos.ids,
            gold_scenes=photos.gold_scenes,
            found=RegionStore(folder / "found.h5"),
            at_gold_boxes=RegionStore(folder / "gold.h5"),
        )
        torch.testing.assert_close(loss(stored, items[0]), loss(in_memory, items[0]))
        parser.graph.train()
        result = race(items, partial(step, stored), baseline=partial(step, in_memory))
    return result | {
        "input": f"`size={size}`, a step on {BATCH_SIZE} photos",
        "baseline": "the same heads on regions held in memory",
    }


def scene_parser_eval(size: str = "full", seed: int = 0, batches: int = 3) -> Result:
    """Times what RePN, the aGCN and decoding into Scenes add to the detector. Reading the photos is not timed."""
    torch.manual_seed(seed)
    rng = random.Random(seed)
    items = _batches(batches)
    parser = _make_parser(size, rng)

    def parse(found: list[tuple[Detections, Detections]]) -> list[Scene]:
        samples = [ImageSample("", found=_regions(each)) for each, _ in found]
        with torch.no_grad(), product_precision(size == "full"):
            return parser.parse(move_data_to_device(parser.collate(samples), DEVICE))

    with TemporaryDirectory() as name:
        photos = _draw_photos(Path(name), items[-1].stop, rng)
        pixels = [parser.photo_collator()([ImageSample("", photos[i].photos) for i in indices]) for indices in items]
    detecting, found = zip(*(clock(_detect, parser, batch, size) for batch in pixels), strict=True)
    parsing, scenes = zip(*(clock(parse, batch) for batch in found), strict=True)
    objects = [len(scene.objects) for batch in scenes for scene in batch]
    assert objects == [len(regions.boxes) for batch in found for regions, _ in batch], "objects were lost"
    detector = median(detecting[1:])
    heads = median(parsing[1:])
    return outcome(detector + heads, detector, peak_gigabytes()) | {
        "input": f"`size={size}`, {BATCH_SIZE} photos",
        "baseline": "the detector alone",
        "is_floor": True,
        "added_per_cent": round(100 * heads / detector, 1),
        "objects_per_image": sum(objects) / len(objects),
    }
