"""The commands as users type them, against stock scripts. Each is timed from the start of its process to the end."""

import json
import os
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import STDOUT
from tempfile import TemporaryDirectory, TemporaryFile
from time import sleep
from typing import NamedTuple

import psutil
import torch

from benchmarks import weights
from benchmarks.photo_set import Answers, agreement, described, make_samples, write_table
from benchmarks.timing import DTYPE, ON_GPU, Result, median_race
from vqa_core.question import Sample

PROJECT = Path(__file__).parents[1]
_BARE_BLIP = """
import sys, torch
from PIL import Image
from transformers import AutoProcessor, BlipForQuestionAnswering
name, photo, question = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
processor = AutoProcessor.from_pretrained(name, local_files_only=True)
model = BlipForQuestionAnswering.from_pretrained(name, local_files_only=True).to(device)
tokens = model.generate(**processor(Image.open(photo), question, return_tensors="pt").to(device), max_new_tokens=10)
print("Answer:", processor.decode(tokens[0], skip_special_tokens=True))
"""
"""For one question fp32 is the fastest, since the weights are then used as they lie in their file."""


class Finished(NamedTuple):
    gigabytes: float
    output: str


def run_command(*arguments: str) -> Finished:
    """Runs `python` with these arguments, in the project's folder. W&B is offline, so that nothing is uploaded."""
    with TemporaryFile("w+") as output:
        peak = 0
        offline = os.environ | {"WANDB_MODE": "offline"}
        process = psutil.Popen([sys.executable, *arguments], stdout=output, stderr=STDOUT, cwd=PROJECT, env=offline)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            sleep(0.05)
        output.seek(0)
        assert not process.returncode, output.read()
        return Finished(peak / 1e9, output.read())


def _evaluate(table: str, *options: str) -> tuple[float, dict[str, str]]:
    """Runs `eval.py` from an empty cache up to its report. Returns its peak gigabytes and its answers."""
    with TemporaryDirectory() as folder:
        os.environ["COMPVQA_CACHE"] = folder
        run = Path(folder, "run")
        finished = run_command("eval.py", *options, "size=small", "data=custom", f"data.root={table}", f"out={run}")
        records = map(json.loads, (run / "records.jsonl").read_text(encoding="utf-8").splitlines())
        return finished.gigabytes, {record["question_id"]: record.get("answer") for record in records}


def _script(kind: str, name: str, table: str, dtype: torch.dtype) -> Answers:
    """Runs a stock script, and returns the answers that it printed."""
    printed = run_command(f"benchmarks/scripts/{kind}.py", name, table, str(dtype).removeprefix("torch.")).output
    return dict(re.findall(r"^Answer (\S+) (.*)", printed, re.MULTILINE))


def _direct(kind: str, name: str, shape: tuple[int, int], seed: int, root: str | None) -> Result:
    """Races `method=direct` against the script of that `kind`. `shape` is the photos, and the questions on each."""
    name = weights.pretrained_or_random(name)
    options = ["method=direct", f"vision={kind}", f"vision.name={name}"]

    def answer_in_fp32(few: list[Sample]) -> tuple[Answers, Answers]:
        table = write_table(Path(folder, "few.csv"), few)
        _, answers = _evaluate(table, *options, "trainer.precision=32-true")
        return answers, _script(kind, name, table, torch.float32)

    with TemporaryDirectory() as folder:
        samples = make_samples(Path(folder), *shape, seed, root)
        table = write_table(Path(folder, "questions.csv"), samples)
        ours = partial(_evaluate, table, *options)
        result, ((peak, answers), theirs) = median_race(ours, partial(_script, kind, name, table, DTYPE), ON_GPU)
        figures = agreement(samples, answers, theirs, weights.is_random(name), answer_in_fp32)
    return result | {
        "input": described(samples),
        "baseline": "a script that reads each photo once, and batches its questions",
        "peak_gigabytes": round(peak, 2),
        "weights": weights.described(name),
        **figures,
    }


def direct(size: str = "full", seed: int = 0, root: str | None = None) -> Result:
    return _direct("blip", weights.BLIP, {"small": (1, 12), "full": (40, 32)}[size], seed, root)


def direct_vlm(size: str = "full", seed: int = 0, root: str | None = None) -> Result:
    return _direct("vlm", weights.VLM, {"small": (1, 12), "full": (3, 24)}[size], seed, root)


def ask(size: str = "full", seed: int = 0, root: str | None = None) -> Result:
    """Times one question with the default method, which also runs a parser and a detector, and writes a page."""
    blip, owl = map(weights.pretrained_or_random, (weights.BLIP, weights.OWL))
    with TemporaryDirectory() as folder:
        (sample,) = make_samples(Path(folder), 1, 1, seed, root)
        asked = [str(sample.photos[0]), sample.text]
        options = ["size=small", "cache=false", f"vision.name={blip}", f"detector.name={owl}", f"out={folder}"]
        ours = partial(run_command, "ask.py", *asked, *options)
        result, finished = median_race(ours, partial(run_command, "-c", _BARE_BLIP, blip, *asked), ON_GPU)
    assert all(re.search(r"^Answer: \S", side.output, re.M) for side in finished), "a side gave no answer"
    return result | {
        "input": described([sample]),
        "baseline": "a script for BLIP, with no reasoning",
        "is_floor": True,
        "peak_gigabytes": round(finished[0].gigabytes, 2),
    }
