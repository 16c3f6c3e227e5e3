"""Start-up and memory on a generated set with GQA's counts, against loading the same files into memory.

It has 943,000 questions and features for a tenth of GQA's 148,000 images, over which the questions are spread.
 Each measurement is a process of its own, whose clock starts once its imports are done.
"""

import base64
import json
import os
import random
import resource
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import psutil
import torch
from lightning_fabric.utilities import move_data_to_device
from transformers import LxmertConfig

from benchmarks.timing import DEVICE, hardware, product_precision
from datamodules.base import TRAIN
from datamodules.gqa import GQADataModule
from datamodules.region_files import LABEL_LISTS
from datamodules.toy.questions import Asker
from datamodules.toy.world import make_things
from datamodules.toy.writing import question_record
from lightning_modules.lxmert_batches import LxmertCollator
from models.lxmert.recurrent import RecurrentLxmert
from models.lxmert.tokenizer import build_tokenizer, collect_words
from vqa_core.executor import Executor
from vqa_core.lexicon import Lexicon, built_in_entries
from vqa_core.question import Needs

QUESTIONS, IMAGES, REGIONS, FEATURES = 943_000, 14_800, 36, 2048
BATCH_SIZE, WORKERS, TIMED_BATCHES = 32, 4, 100
_LEXICON = Lexicon(built_in_entries())


def _write_set(root: Path, share: float, seed: int) -> None:
    """A question's record has every field of an official one, and about as many bytes."""
    rng, arrays, images = random.Random(seed), np.random.default_rng(seed), round(IMAGES * share)
    drafts = [draft for _ in range(200) for draft in Asker(make_things(rng, "1"), rng).ask(8)]
    filler = {"entailed": [f"0{n}123456" for n in range(8)], "equivalent": ["01234567"], "fullAnswer": "word " * 8}
    records = [question_record("IMAGE", draft) | filler | {"semanticStr": str(draft.steps)} for draft in drafts]
    texts = [json.dumps(record) for record in records]
    with (root / "train_balanced_questions.json").open("w") as file:
        for number in range(round(QUESTIONS * share)):
            file.write(
                f'{", " if number else "{"}"{number:08}": {rng.choice(texts).replace("IMAGE", str(number % images))}'
            )
        file.write("}")

    def encoded(values: np.ndarray) -> str:
        return base64.b64encode(values.tobytes()).decode()

    words = (
        sorted(_LEXICON.names)[:200] + ["ball", "box", "cone", "star", "ring", "cross"] * 10,
        _LEXICON.listed("attributes", "color"),
    )
    for name, labels in zip(LABEL_LISTS, words, strict=True):
        (root / name).write_text("\n".join(labels))
    features = [encoded(arrays.random((REGIONS, FEATURES), np.float32)) for _ in range(16)]
    with (root / "obj36.tsv").open("w") as file:
        for image in range(images):
            labels = [
                encoded(a)
                for w in words
                for a in (arrays.integers(len(w), size=REGIONS), arrays.random(REGIONS, np.float32))
            ]
            boxes = np.sort(arrays.random((REGIONS, 2, 2), np.float32) * 500, 1)
            print(image, 500, 500, *labels, REGIONS, encoded(boxes), features[image % 16], sep="\t", file=file)


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _in_memory(root: Path) -> dict[str, Any]:
    """What the reference code does before its first batch."""
    start = perf_counter()
    with (root / "train_balanced_questions.json").open() as file:
        questions = json.load(file)
    regions = {}
    with (root / "obj36.tsv").open() as file:
        for row in (line.split("\t") for line in file):
            regions[row[0]] = [np.frombuffer(base64.b64decode(cell), np.float32) for cell in row[-2:]]
    batch = torch.from_numpy(np.stack([regions[q["imageId"]][1] for q in islice(questions.values(), BATCH_SIZE)]))
    return {"seconds": perf_counter() - start, "gigabytes": _peak_gigabytes(), "check": float(batch.double().sum())}


def _served(root: Path, workers: int) -> GQADataModule:
    data = GQADataModule(root=root, split=TRAIN, batch_size=BATCH_SIZE)
    data.workers, questions = workers, data.questions(TRAIN)
    collate = LxmertCollator(
        tokenizer=build_tokenizer(collect_words(question.text for question in questions[:2000])),
        max_tokens=512,
        answer_ids={answer: index for index, answer in enumerate(sorted(questions.summary.answers))},
        executor=Executor(_LEXICON),
    )
    data.serve(Needs.REGIONS | Needs.PROGRAM | Needs.SCENE, collate, Needs.TEXT_ONLY)
    return data


def _prepare(root: Path) -> dict[str, Any]:
    start = perf_counter()
    _served(root, 0)
    return {"seconds": perf_counter() - start, "gigabytes": _peak_gigabytes()}


def _start(root: Path) -> dict[str, Any]:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    torch.multiprocessing.set_start_method("fork", force=True)
    start = perf_counter()
    data = _served(root, WORKERS)
    next(batches := iter(data.train_dataloader()))
    seconds = perf_counter() - start
    for _ in islice(batches, 10 * TIMED_BATCHES):
        pass
    processes = [psutil.Process(), *psutil.Process().children()]
    # Each process's share of what they hold together, less what is mapped from files and can be dropped.
    private = sum(m.pss for p in processes for m in p.memory_maps(grouped=False) if not m.path.startswith("/"))
    check = sum(float(data.served[True][index].regions.features.astype(float).sum()) for index in range(BATCH_SIZE))
    return {"seconds": seconds, "gigabytes": private / 1e9, "check": check}


def _loading_share(root: Path) -> float:
    """Of a training step at the paper's size, with the loading done in the same process."""
    batches = iter(_served(root, 0).train_dataloader())
    start = perf_counter()
    loaded = [batch.inputs for batch in islice(batches, 20)]
    loading = (perf_counter() - start) / len(loaded)
    model = RecurrentLxmert(LxmertConfig(), answers=1842, recurrence="paper").to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    for inputs in loaded[:2]:
        start = perf_counter()
        with product_precision():
            model(move_data_to_device(inputs, DEVICE)).sum().backward()
        optimizer.step()
        float(model.nothing_found.detach().sum())  # waits for a GPU
    return loading / (loading + perf_counter() - start)


def _alone(measure: Callable[[Path], Any], root: Path) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(measure, root).result()


def data(seed: int = 0, size: str = "full") -> dict[str, Any]:
    """`size=small` is a tenth of it all."""
    results: dict[str, Any] = {}
    whole = 1.0 if size == "full" else 0.1
    for name, share in (("tenth", whole / 10), ("whole", whole)):
        with TemporaryDirectory() as folder:
            (root := Path(folder) / "data").mkdir()
            os.environ["COMPVQA_CACHE"] = str(Path(folder) / "cache")
            _write_set(root, share, seed)
            found = {
                "in_memory": _alone(_in_memory, root),
                "prepare": _alone(_prepare, root),
                "start": _alone(_start, root),
            }
            assert np.isclose(found["in_memory"].pop("check"), found["start"].pop("check")), "the features differ"
            results[name] = {
                f"{step}_{unit}": round(value, 2) for step, units in found.items() for unit, value in units.items()
            }
            if name == "whole":
                results["loading_share_of_step"] = round(_alone(_loading_share, root), 4)
    speedup = results["whole"]["in_memory_seconds"] / results["whole"]["start_seconds"]
    return {"speedup": round(speedup, 1), **results, "hardware": hardware()}
