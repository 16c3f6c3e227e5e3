"""Writes the toy set as GQA's archives unpack."""

import base64
import json
import logging
import random
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from datamodules.formats.region_files import LABEL_LISTS
from datamodules.toy.questions import Asker, Draft
from datamodules.toy.world import NAMES, PAINTS, SIDE, Thing, draw, edges, make_things, stacks
from vqa_core.io.cache import build_once
from vqa_core.language.grammar import dependencies
from vqa_core.program import read_step

VERSION = 2
QUESTIONS_PER_IMAGE = 8
PATCH = 12
"""A region's features are its pixels, scaled to this many a side."""

log = logging.getLogger(__name__)


def toy_root(train_images: int, val_images: int, seed: int) -> Path:
    """The toy set's folder in the cache, drawn on first use."""
    name = f"toy-v{VERSION}-{train_images}-{val_images}-{seed}"
    return build_once(name, lambda root: write_toy_set(root, train_images, val_images, seed))


def write_toy_set(root: Path, train_images: int, val_images: int, seed: int) -> None:
    log.info("Drawing the toy set, once.")
    (root / "images").mkdir(parents=True)
    for name, labels in zip(LABEL_LISTS, (NAMES, PAINTS), strict=True):
        (root / name).write_text("\n".join(labels) + "\n")
    with (root / "obj36.tsv").open("w") as table:
        for split, prefix, count in (("train", 1, train_images), ("val", 2, val_images)):
            questions, graphs, choices = {}, {}, {}
            for number in range(count):
                image_id = f"{prefix}{number:06}"
                rng = random.Random(f"{seed} {image_id}")
                things = make_things(rng, image_id)
                picture = draw(things, rng)
                picture.save(root / "images" / f"{image_id}.jpg", quality=92)
                table.write(_region_row(image_id, things, picture, rng))
                graphs[image_id] = _graph(things)
                for index, draft in enumerate(Asker(things, rng).ask(QUESTIONS_PER_IMAGE)):
                    key = f"0{image_id}{index}"
                    questions[key] = question_record(image_id, draft)
                    choices[key] = {"valid": draft.valid, "plausible": draft.valid}
            for name, records in (("balanced_questions", questions), ("sceneGraphs", graphs), ("choices", choices)):
                (root / f"{split}_{name}.json").write_text(json.dumps(records))


def _region_row(image_id: str, things: list[Thing], picture: Image.Image, rng: random.Random) -> str:
    """What a good detector would give: slightly moved boxes in any order, each with its name and colour."""

    def encode(values: ArrayLike, dtype: type) -> str:
        return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()

    things = rng.sample(things, len(things))
    boxes = [[side + rng.randint(-1, 1) for side in thing.box] for thing in things]
    patches = [picture.resize((PATCH, PATCH), Image.Resampling.BOX, (x1, y1, x2, y2)) for x1, y1, x2, y2 in boxes]
    columns = [
        *(image_id, SIDE, SIDE),
        encode([NAMES.index(thing.name) for thing in things], np.int64),
        encode([rng.uniform(0.7, 1) for _ in things], np.float32),
        encode([list(PAINTS).index(thing.attributes["color"]) for thing in things], np.int64),
        encode([rng.uniform(0.7, 1) for _ in things], np.float32),
        len(things),
        encode(boxes, np.float32),
        encode(np.array(patches) / 127.5 - 1, np.float32),
    ]
    return "\t".join(map(str, columns)) + "\n"


def _graph(things: list[Thing]) -> dict[str, Any]:
    related = edges(things) + stacks(things)
    objects = {}
    for thing in things:
        x1, y1, x2, y2 = thing.box
        objects[thing.id] = {
            "name": thing.name,
            **{"x": x1, "y": y1, "w": x2 - x1, "h": y2 - y1},
            "attributes": list(thing.attributes.values()),
            "relations": [{"name": name, "object": other.id} for subject, name, other in related if subject is thing],
        }
    return {"width": SIDE, "height": SIDE, "objects": objects}


def question_record(image_id: str, draft: Draft) -> dict[str, Any]:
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
