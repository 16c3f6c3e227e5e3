"""The symbolic executor on gold programs and graphs, against the time that `json.load` takes to read the questions."""

import gc
import json
from pathlib import Path
from typing import Any

from benchmarks.gqa_questions import LEXICON
from benchmarks.gqa_set import VAL, generated_set
from benchmarks.timing import Result, clock, outcome, peak_gigabytes
from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from datamodules.loaders import make_loader
from datamodules.sources import Sources, gold_scenes
from lightning_modules.symbolic import Symbolic
from vqa_core.executor import Executor

BATCH_SIZE = 256


def load_json(path: Path) -> Any:
    with path.open() as file:
        return json.load(file)


def json_load_seconds(root: Path) -> float:
    """The better of two reads. The libraries' objects are kept from the collector, which would slow it down."""
    gc.freeze()
    return min(clock(load_json, root / "val_balanced_questions.json")[0] for _ in range(2))


def symbolic(size: str = "full", seed: int = 0) -> Result:
    """From samples to Records with their traces, with nothing remembered at the start."""
    seconds, right = 0.0, 0
    with generated_set(*VAL[size], seed, "graphs") as root:
        task = DataModule(GQA(root), Sources(scenes=gold_scenes)).task(method := Symbolic(Executor(LEXICON)))
        loader = make_loader(task.evaluation_samples, list, BATCH_SIZE)
        gc.freeze()  # as the commands do
        for batch in loader:
            elapsed, records = clock(method.predict_step, batch)
            seconds += elapsed
            right += sum(record.answer == task.questions[record.question_id].answer for record in records)
        peak, reading = peak_gigabytes(), json_load_seconds(root)
    accuracy = 100 * right / len(task.questions)
    assert accuracy > 95, f"only {accuracy:.1f}% of the answers are right"
    return outcome(seconds, reading, peak) | {
        "input": f"{len(task.questions):,} questions",
        "baseline": "`json.load` of the questions",
        "is_floor": True,
        "times_json_load": round(seconds / reading, 2),
        "accuracy": round(accuracy, 1),
    }
