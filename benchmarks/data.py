"""Start-up and memory on a generated training set, against loading the same files into memory.

The full one has GQA's 943,000 questions, spread over a tenth of its 148,000 images. Each measurement is a process of
its own, whose clock starts once its imports are done.
"""

import base64
import json
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from operator import itemgetter
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import psutil
import torch

from benchmarks.gqa_set import LEXICON, generated_set
from benchmarks.timing import REPEATS, Result, outcome, peak_gigabytes
from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from datamodules.loaders import ResumableLoader
from datamodules.tasks.answering import Answering
from lightning_modules.lxmert_exec.batches import LxmertCollator
from models.lxmert.tokenizer import build_tokenizer, collect_words
from vqa_core.executor import Executor
from vqa_core.question import Needs

SIZES = {"small": (94_300, 1_480), "full": (943_000, 14_800)}
BATCH_SIZE, WORKERS, LOADED_BATCHES = 32, 4, 1000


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
    return {"seconds": perf_counter() - start, "gigabytes": peak_gigabytes(), "check": float(batch.double().sum())}


def _served(root: Path, workers: int) -> ResumableLoader:
    data = DataModule(GQA(root))
    questions = data.training.questions
    collate = LxmertCollator(
        tokenizer=build_tokenizer(collect_words(question.text for question in questions[:2000])),
        max_tokens=512,
        answer_ids={answer: index for index, answer in enumerate(sorted(questions.summary.answers))},
        executor=Executor(LEXICON),
    )
    (task := Answering(data, Needs.REGIONS | Needs.PROGRAM | Needs.SCENE)).check(training=True)
    loader = ResumableLoader(task.training_samples, collate, BATCH_SIZE)
    loader.num_workers, loader.prefetch_factor = workers, 2 if workers else None  # also where there are fewer cores
    return loader


def _prepare(root: Path) -> dict[str, Any]:
    start = perf_counter()
    _served(root, 0)
    return {"seconds": perf_counter() - start, "gigabytes": peak_gigabytes()}


def _start(root: Path) -> dict[str, Any]:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    torch.multiprocessing.set_start_method("fork", force=True)
    start = perf_counter()
    loader = _served(root, WORKERS)
    next(batches := iter(loader))
    seconds = perf_counter() - start
    for _ in islice(batches, LOADED_BATCHES):
        pass
    processes = [psutil.Process(), *psutil.Process().children()]
    # Each process's share of what they hold together, less what is mapped from files and can be dropped.
    private = sum(m.pss for p in processes for m in p.memory_maps(grouped=False) if not m.path.startswith("/"))
    check = sum(float(loader.dataset[index].regions.features.astype(float).sum()) for index in range(BATCH_SIZE))
    return {"seconds": seconds, "gigabytes": private / 1e9, "check": check}


def _alone(measure: Callable[[Path], Any], root: Path) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(measure, root).result()


def data(size: str = "full", seed: int = 0) -> Result:
    """Our time includes preparing, which is done once, and the peak memory is that of preparing."""
    questions, images = SIZES[size]
    runs = []
    with generated_set(questions, images, seed, "train", "regions") as root:
        for number in range(REPEATS):
            os.environ["COMPVQA_CACHE"] = str(root.parent / f"cache{number}")
            runs.append([_alone(measure, root) for measure in (_in_memory, _prepare, _start)])
    in_memory, prepare, start = (
        sorted(side, key=itemgetter("seconds"))[REPEATS // 2] for side in zip(*runs, strict=True)
    )
    assert np.isclose(in_memory["check"], start["check"]), "the features differ"
    return outcome(prepare["seconds"] + start["seconds"], in_memory["seconds"], prepare["gigabytes"]) | {
        "input": f"{questions:,} questions, from their files to the first batch",
        "baseline": "loading the files into memory",
        "baseline_gigabytes": round(in_memory["gigabytes"], 2),
        "seconds_once_prepared": round(start["seconds"], 2),
        "private_gigabytes_with_workers": round(start["gigabytes"], 2),
    }
