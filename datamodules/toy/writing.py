"""Writes the toy set as GQA's archives unpack."""

import base64
import json
import logging
import random
import re
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from datamodules.formats.region_files import LABEL_LISTS
from datamodules.toy.questions import QuestionDraft, QuestionWriter
from datamodules.toy.world import NAMES, PAINTS, SIDE, Shape, draw, edges, make_things, stacks
from vqa_core.io.cache import build_once
from vqa_core.language.grammar import dependencies
from vqa_core.program import read_step

VERSION = 2
QUESTIONS_PER_IMAGE = 8
PATCH = 12
"""A region's features are its pixels, scaled to this many a side."""

log = logging.getLogger(__name__)


def toy_root(train_images: int, val_images: int, seed: int) -> Path:
    """Returns the toy set's folder in the cache, which is drawn on first use."""
    name = f"toy-v{VERSION}-{train_images}-{val_images}-{seed}"
    return build_once(name, lambda root: write_toy_set(root, train_images, val_images, seed))


def write_toy_set(root: Path, train_images: int, val_images: int, seed: int) -> None:
    """Writes the photos, questions, scene graphs, choices and region features of a train and a val split."""
    log.info("Drawing the toy set, once.")
    (root / "images").mkdir(parents=True)
    for name, labels in zip(LABEL_LISTS, (NAMES, PAINTS), strict=True):
        (root / name).write_text("\n".join(labels) + "\n")
    with (root / "obj36.tsv").open("w") as regions:
        _write_split(root, "train", [f"1{number:06}" for number in range(train_images)], seed, regions)
        _write_split(root, "val", [f"2{number:06}" for number in range(val_images)], seed, regions)


def _write_split(root: Path, split: str, image_ids: list[str], seed: int, regions: TextIO) -> None:
    """Writes one split's photos and JSON files, and adds its rows to the file of `regions`."""
    questions = {}
    graphs = {}
    choices = {}
    for image_id in image_ids:
        rng = random.Random(f"{seed} {image_id}")
        shapes = make_things(rng, image_id)
        picture = draw(shapes, rng)
        picture.save(root / "images" / f"{image_id}.jpg", quality=92)
        regions.write(_region_row(image_id, shapes, picture, rng))
        graphs[image_id] = _graph(shapes)
        for index, draft in enumerate(QuestionWriter(shapes, rng).ask(QUESTIONS_PER_IMAGE)):
            key = f"0{image_id}{index}"
            questions[key] = _question_record(image_id, draft)
            choices[key] = {"valid": draft.valid, "plausible": draft.valid}
    for name, records in (("balanced_questions", questions), ("sceneGraphs", graphs), ("choices", choices)):
        (root / f"{split}_{name}.json").write_text(json.dumps(records))


def _region_row(image_id: str, shapes: list[Shape], picture: Image.Image, rng: random.Random) -> str:
    """Returns a TSV line as a good detector gives it: slightly moved boxes in any order, with names and colours."""

    def encode(values: ArrayLike, dtype: type) -> str:
        return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()

    shapes = rng.sample(shapes, len(shapes))
    boxes = [[side + rng.randint(-1, 1) for side in shape.box] for shape in shapes]
    patches = [picture.resize((PATCH, PATCH), Image.Resampling.BOX, (x1, y1, x2, y2)) for x1, y1, x2, y2 in boxes]
    columns = [
        image_id,
        SIDE,
        SIDE,
        encode([NAMES.index(shape.name) for shape in shapes], np.int64),
        encode([rng.uniform(0.7, 1) for _ in shapes], np.float32),
        encode([list(PAINTS).index(shape.attributes["color"]) for shape in shapes], np.int64),
        encode([rng.uniform(0.7, 1) for _ in shapes], np.float32),
        len(shapes),
        encode(boxes, np.float32),
        encode(np.array(patches) / 127.5 - 1, np.float32),
    ]
    return "\t".join(map(str, columns)) + "\n"


def _graph(shapes: list[Shape]) -> dict[str, object]:
    """Returns a picture's scene graph in GQA's format."""
    related = edges(shapes) + stacks(shapes)
    objects = {}
    for shape in shapes:
        x1, y1, x2, y2 = shape.box
        objects[shape.id] = {
            "name": shape.name,
            "x": x1,
            "y": y1,
            "w": x2 - x1,
            "h": y2 - y1,
            "attributes": list(shape.attributes.values()),
            "relations": [{"name": name, "object": other.id} for subject, name, other in related if subject is shape],
        }
    return {"width": SIDE, "height": SIDE, "objects": objects}


def _question_record(image_id: str, draft: QuestionDraft) -> dict[str, object]:
    """Returns a question in GQA's format."""
    inputs = dependencies(tuple(read_step(*step) for step in draft.steps))
    return {
        "question": draft.text,
        "imageId": image_id,
        "answer": draft.answer,
        "isBalanced": True,
        "semantic": [
            {"operation": operation, "argument": argument, "dependencies": reads}
            for (operation, argument), reads in zip(draft.steps, inputs, strict=True)
        ],
        "types": {
            "structural": draft.structural,
            "semantic": draft.semantic,
            "detailed": "twoCommon" if draft.steps[-1][0] == "common" else draft.structural,
        },
        "groups": {"global": draft.group},
        "entailed": [],
        "annotations": {"question": dict(enumerate(re.findall(r"\d+", str(draft.steps)))), "fullAnswer": {}},
    }
