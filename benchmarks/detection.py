"""How well a detector finds the names in GQA's gold graphs, and leaves absent things unfound.

    python -m benchmarks.detection detector=owl size=small data.root=DIR [data.split=train] [absent.csv]

A file that is named gets the questions about absent things, for `data=custom`.
"""

import csv
import json
import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.existence_questions import absent_names
from compvqa.config.options import compose_settings
from datamodules.datamodule import DataModule
from models.batching import run, together
from models.vision.images import Crop, QuestionImage
from vqa_core.executor import Executor
from vqa_core.geometry import MIN_IOU, iou

ABSENT_PER_PHOTO = 10


def measure(options: list[str], questions_file: str | None) -> dict[str, float]:
    """Returns the precision, the recall and the share of absent names left unfound, in per cent.

    A name is absent when nothing in the graph is like it. Graphs are incomplete, so precision is a lower bound.
    """
    settings = compose_settings("eval", ["method=hybrid", "data=gqa", *options])
    detector = settings.module.build().detector
    split = DataModule(settings.reader.build(), **settings.data).evaluated
    match = Executor().matcher
    rng = random.Random(settings.seed)
    graphs = {key: split.graphs[key] for key in sorted(split.image_ids)}
    names = sorted({match.lexicon.lemma(name) for scene in graphs.values() for name in scene.names()})
    tally = Counter[str]()
    rows = []
    for key, scene in graphs.items():
        image = QuestionImage(split.photos[key])
        present = sorted(set(scene.names()))
        unlike = absent_names(scene, names, match)
        absent = rng.sample(unlike, min(ABSENT_PER_PHOTO, len(unlike)))
        found = run(together(detector.find(Crop(image, image.whole), name) for name in present + absent))
        for name, detections in zip(present, found, strict=False):
            gold = scene.boxes()[[match.name(name, other) >= 0.5 for other in scene.names()]]
            boxes = np.array([box for box, _ in detections]).reshape(-1, 4) / (image.pixels.size * 2)
            hits = iou(boxes, gold) >= MIN_IOU
            tally.update(boxes=len(boxes), right=int(hits.any(1).sum()), gold=len(gold), met=int(hits.any(0).sum()))
        tally.update(absent=len(absent), unfound=found[len(present) :].count([]))
        rows += [(f"Is there a {name}?", split.photos[key][0].resolve(), "no") for name in absent]
    if questions_file:
        with Path(questions_file).open("w", newline="") as file:
            csv.writer(file).writerows([("question", "image", "answer"), *rows])
    shares = {"precision": ("right", "boxes"), "recall": ("met", "gold"), "absent_unfound": ("unfound", "absent")}
    return {name: round(100 * tally[part] / max(tally[whole], 1), 1) for name, (part, whole) in shares.items()}


if __name__ == "__main__":
    file_name = next((argument for argument in sys.argv[1:] if "=" not in argument), None)
    print(json.dumps(measure([argument for argument in sys.argv[1:] if "=" in argument], file_name)))
