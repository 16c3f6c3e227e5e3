"""The commands as users type them, each timed from the start of its process to the end."""

import json
import os
import random
import re
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import STDOUT
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter, sleep
from typing import NamedTuple

import psutil

from benchmarks import stock_models
from benchmarks.gqa_set import VAL, generated_set
from benchmarks.pyramidcoder import MODELS, draw_samples, model_names
from benchmarks.timing import ON_GPU, Result, outcome

PROJECT = Path(__file__).parents[1]
_STOCK_BLIP = """
import sys, torch
from PIL import Image
from transformers import AutoProcessor, BlipForQuestionAnswering
name, photo, question = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
processor, model = AutoProcessor.from_pretrained(name), BlipForQuestionAnswering.from_pretrained(name).to(device)
tokens = model.generate(**processor(Image.open(photo), question, return_tensors="pt").to(device), max_new_tokens=10)
print("Answer:", processor.decode(tokens[0], skip_special_tokens=True))
"""
_CLOCKED_EVAL = """
from compvqa import cli
cli.load("evaluate")
from benchmarks.timing import clock
from models.lxmert.recurrent import RecurrentLxmert
forward, spent = RecurrentLxmert.forward, []
def clocked(*arguments):
    seconds, scores = clock(forward, *arguments)
    spent.append(seconds)
    return scores
RecurrentLxmert.forward = clocked
cli.evaluate()
print("In the model:", sum(spent))
"""
_IMPORTS = "import hydra, pytorch_lightning, wandb"


class Finished(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def run_command(*arguments: str) -> Finished:
    """`python` with these arguments, in the project's folder. W&B is offline, so that nothing is uploaded."""
    with TemporaryFile("w+") as output:
        start, peak, offline = perf_counter(), 0, os.environ | {"WANDB_MODE": "offline"}
        process = psutil.Popen([sys.executable, *arguments], stdout=output, stderr=STDOUT, cwd=PROJECT, env=offline)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            sleep(0.02)
        seconds = perf_counter() - start
        output.seek(0)
        assert not process.returncode, output.read()
        return Finished(seconds, peak / 1e9, output.read())


def eval_command(size: str = "full", seed: int = 0) -> Result:
    """`eval.py method=lxmert_exec` with an empty cache: imports, preparing, programs, scoring, W&B and the report."""
    with (
        generated_set(64, 8, seed, "train", "regions") as training,
        generated_set(*VAL["small"], seed, "regions", "photos") as root,
    ):
        model, run, common = training.parent / "run", root.parent / "run", ["data=gqa", f"size={size}"]
        untrained = ["model=lxmert_exec", "model.pretrained=null", "min_questions=0", "trainer.max_steps=1"]
        run_command("train.py", *untrained, *common, f"data.root={training}", f"out={model}")
        options = ["method=lxmert_exec", f"checkpoint={model}", "programs=gold", "scenes=regions", f"out={run}"]
        finished = run_command("-c", _CLOCKED_EVAL, *options, *common, f"data.root={root}")
        count = json.loads((run / "metrics.json").read_text())["questions"]
    in_model = float(finished.output.rpartition("In the model:")[2].split()[0])
    return outcome(finished.seconds, in_model, finished.gigabytes, ON_GPU) | {
        "input": f"LXMERT at `size={size}`, {count:,} questions",
        "baseline": "the time in the model",
        "is_floor": True,
    }


def ask(size: str = "full", seed: int = 0, llm: str | None = None) -> Result:
    """The small input is `method=direct`, and the large one `pyramidcoder_plus`. The models are on disk."""
    names = model_names(llm)
    with TemporaryDirectory() as folder:
        os.environ["COMPVQA_CACHE"] = folder
        (sample,) = draw_samples(Path(folder), 1, random.Random(seed))
        asked, blip = [str(sample.photos[0]), sample.text], names["vision.name"]
        options = ["method=direct", f"vision.name={blip}"]
        if size != "small":
            options = ["method=pyramidcoder_plus", *MODELS, *map("=".join, names.items())]
        ours = run_command(*(command := ["ask.py", *asked, "size=small", f"out={folder}", *options]))
        theirs = run_command(*["-c", _STOCK_BLIP, blip, *asked] if size == "small" else command + stock_models.OPTIONS)
    answers = [re.findall("^Answer: .*", finished.output, re.M)[0] for finished in (ours, theirs)]
    assert answers[0] == answers[1] or ON_GPU, f"the answers differ: {answers}"
    return outcome(ours.seconds, theirs.seconds, ours.gigabytes, ON_GPU) | {
        "input": f"a question, `{options[0]}`",
        "baseline": "a script for BLIP" if size == "small" else "one stock call at a time",
    }


def start_up(size: str = "full", seed: int = 0) -> Result:
    """The best of three. The large input is one question of a prepared split, up to a whole run folder."""
    if size == "small":
        ours, theirs, what = ["eval.py", "--help"], ["-c", _IMPORTS], "`eval.py --help`"
        return _best_of_three(ours, theirs) | {"input": what, "baseline": "importing Lightning, Hydra and W&B"}
    with generated_set(*VAL["full"], seed, "graphs") as root:
        ours = ["eval.py", "method=symbolic", "programs=gold", "scenes=gold", "limit=1"]
        ours += ["data=gqa", f"data.root={root}", f"runs={root.parent / 'runs'}"]
        loading = f"{_IMPORTS}, json, sys; data = [json.load(open(path)) for path in sys.argv[1:]]"
        result = _best_of_three(ours, ["-c", loading, *map(str, root.glob("*.json"))])
    return result | {"input": f"`limit=1` of {VAL['full'][0]:,} questions", "baseline": "those imports and `json.load`"}


def _best_of_three(ours: list[str], theirs: list[str]) -> Result:
    best, baseline = map(min, zip(*((run_command(*ours), run_command(*theirs)) for _ in range(3)), strict=True))
    return outcome(best.seconds, baseline.seconds, best.gigabytes)
