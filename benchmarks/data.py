"""Start-up and memory on a generated training set, against loading the same files into memory.

The full one has GQA's 943,000 questions, spread over a tenth of its 148,000 images. Each measurement is a process of
its own, whose clock starts once its imports are done.
"""

import base64
import json
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import psutil
import torch
from lightning_fabric.utilities import move_data_to_device
from transformers import LxmertConfig

from benchmarks.gqa_set import LEXICON, generated_set
from benchmarks.timing import DEVICE, Result, outcome, peak_gigabytes, product_precision
from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from datamodules.loaders import ResumableLoader
from datamodules.tasks.answering import Answering
from lightning_modules.lxmert_batches import LxmertCollator
from models.lxmert.recurrent import RecurrentLxmert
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
    loader.num_workers = workers  # also where there are fewer cores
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


def _loading_share(root: Path) -> float:
    """Of a training step at the paper's size, with the loading done in the same process."""
    batches = iter(_served(root, 0))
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


def data(size: str = "full", seed: int = 0) -> Result:
    """The peak memory is that of preparing."""
    questions, images = SIZES[size]
    with generated_set(questions, images, seed, "train", "regions") as root:
        in_memory, prepare, start = (_alone(measure, root) for measure in (_in_memory, _prepare, _start))
        loading_share = _alone(_loading_share, root) if size == "full" else None
    assert np.isclose(in_memory["check"], start["check"]), "the features differ"
    return outcome(start["seconds"], in_memory["seconds"], prepare["gigabytes"]) | {
        "input": f"{questions:,} prepared questions, to the first batch",
        "baseline": "loading the files into memory",
        "baseline_gigabytes": round(in_memory["gigabytes"], 2),
        "preparing_seconds": round(prepare["seconds"], 1),
        "private_gigabytes_with_workers": round(start["gigabytes"], 2),
        "loading_share_of_step": loading_share and round(loading_share, 4),
    }
