"""Writes made-up questions, graphs, regions and photos as GQA's archives unpack."""

import base64
import math
import os
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from benchmarks.gqa_questions import KINDS, LEXICON, NAMES, Draft, draw_question, draw_scene
from datamodules.formats.gqa import write_scenes
from datamodules.formats.region_files import LABEL_LISTS
from vqa_core.scene import Scene

VAL = {"small": (12_578, 398), "full": (132_062, 10_234)}
"""The questions and images of GQA's balanced testdev and val."""
SPLITS = {"train": (943_000, 74_942), "val": (132_062, 10_696), "testdev": VAL["small"]}
"""The questions of each balanced split, and its graphs or photos."""
REGIONS, FEATURES = 36, 2048
_VALID = LEXICON.listed("attributes", "color")[:15]


def _write_keyed(path: Path, records: Iterable[Any], first: int = 0) -> None:
    """One at a time, so that writing adds nothing to a benchmark's peak memory."""
    with path.open("wb") as file:
        for number, record in enumerate(records):
            text = msgspec.json.format(msgspec.json.encode(record), indent=0)
            file.write(b'%s"%08d": %s' % (b", " if number else b"{", first + number, text))
        file.write(b"}")


def _record(draft: Draft, image: str, entailed: list[str]) -> dict[str, Any]:
    """It has every field of an official one."""
    mentioned = {str(place): f"{image}-{index}" for place, index in enumerate(draft.objects)}
    return {
        "semantic": [{"operation": name, "dependencies": [0], "argument": argument} for name, argument in draft.steps],
        "entailed": entailed,
        "equivalent": entailed[:1],
        "question": draft.text,
        "imageId": image,
        "isBalanced": True,
        "groups": {"global": draft.steps[-1][1][:5] or None, "local": None},
        "answer": draft.answer,
        "semanticStr": "->".join(map(": ".join, draft.steps)),
        "annotations": {"answer": {}, "question": mentioned, "fullAnswer": {}},
        "types": {"detailed": draft.steps[-1][0], "semantic": draft.steps[1][0], "structural": draft.structural_type},
        "fullAnswer": draft.answer,
    }


def _records(scenes: dict[str, Scene], count: int, rng: random.Random) -> Iterator[dict[str, Any]]:
    for image in rng.choices(list(scenes), k=count):
        entailed = [f"{rng.randrange(8 * count):08}" for _ in range(4)]
        yield _record(draw_question(scenes[image], rng), image, entailed)


def _write_regions(path: Path, scenes: dict[str, Scene], arrays: np.random.Generator) -> None:
    """An image's regions lie on its objects, each twice or more, and have their labels."""

    def encoded(values: Any, dtype: type = np.float32) -> str:
        return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()

    attributes = [value for kind in KINDS for value in LEXICON.listed("attributes", kind)]
    for name, labels in zip(LABEL_LISTS, (NAMES, attributes), strict=True):
        path.with_name(name).write_text("\n".join(labels))
    name_ids = {name: index for index, name in enumerate(NAMES)}
    features = [encoded(arrays.random((REGIONS, FEATURES))) for _ in range(16)]
    with path.open("w") as file:
        for number, (image, scene) in enumerate(scenes.items()):
            nodes = (scene.objects * 3)[:REGIONS]
            names = [name_ids[node.name] for node in nodes]
            looks = [attributes.index(next(iter(node.attributes), "white")) for node in nodes]
            labels = [
                cell for ids in (names, looks) for cell in (encoded(ids, np.int64), encoded(arrays.random(REGIONS)))
            ]
            boxes = np.array([node.box for node in nodes]) * 500 + arrays.random((REGIONS, 4)) * 10
            print(image, 510, 510, *labels, REGIONS, encoded(boxes), features[number % 16], sep="\t", file=file)


def write_photo(path: Path, rng: random.Random) -> None:
    pixels = np.random.default_rng(rng.getrandbits(32)).integers(256, size=(30, 40, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((640, 480)).save(path)


@contextmanager
def generated_set(questions: int, images: int, seed: int, *parts: str) -> Iterator[Path]:
    """A temporary data folder, with an empty cache beside it.

    It has a `val` split, and the `parts` that are named: `graphs`, `choices`, `regions`, `photos`, and `train`,
    which gets the questions and leaves `val` a hundred.
    """
    rng = random.Random(seed)
    scenes = {str(image): draw_scene(rng) for image in range(images)}
    with TemporaryDirectory() as folder:
        os.environ["COMPVQA_CACHE"] = str(Path(folder) / "cache")
        (root := Path(folder) / "data").mkdir()
        for split, count in ({"train": questions, "val": 100} if "train" in parts else {"val": questions}).items():
            _write_keyed(root / f"{split}_balanced_questions.json", _records(scenes, count, rng))
        if "graphs" in parts:
            write_scenes(root / "val_sceneGraphs.json", scenes)
        if "choices" in parts:
            choices = ({"valid": [*_VALID, "yes"], "plausible": rng.sample(_VALID, 2)} for _ in range(questions))
            _write_keyed(root / "val_choices.json", choices)
        if "regions" in parts:
            _write_regions(root / "obj36.tsv", scenes, np.random.default_rng(seed))
        for image in range(images if "photos" in parts else 0):
            (root / "images").mkdir(exist_ok=True)
            write_photo(root / "images" / f"{image}.jpg", rng)
        scenes.clear()
        yield root


def write_whole_gqa(root: Path, with_regions: int, share: float = 1.0) -> None:
    """GQA's three splits, with this `share` of their questions, graphs and photos.

    Features would take 100 GB, so a split's questions are about its first `with_regions` images. The photos are
    links to a hundred files.
    """
    rng, arrays, first = random.Random(0), np.random.default_rng(0), 0
    (photos := root / "images").mkdir(parents=True)
    regions: dict[str, dict[str, Scene]] = {"vg_gqa_obj36.tsv": {}, "gqa_testdev_obj36.tsv": {}}
    for split, counts in SPLITS.items():
        questions, images = (math.ceil(share * count) for count in counts)
        is_testdev = split == "testdev"
        ids = [f"n{number}" if is_testdev else str(first + number) for number in range(images)]
        scenes = {image: draw_scene(rng) for image in ids}
        asked = dict(islice(scenes.items(), with_regions))
        regions["gqa_testdev_obj36.tsv" if is_testdev else "vg_gqa_obj36.tsv"] |= asked
        _write_keyed(root / f"{split}_balanced_questions.json", _records(asked, questions, rng), first)
        if not is_testdev:
            write_scenes(root / f"{split}_sceneGraphs.json", scenes)
        for number, image in enumerate(ids):
            if number < 100:
                write_photo(photos / f"{image}.jpg", rng)
            else:
                (photos / f"{image}.jpg").hardlink_to(photos / f"{ids[number % 100]}.jpg")
        first += questions
    for name, scenes in regions.items():
        _write_regions(root / name, scenes, arrays)
