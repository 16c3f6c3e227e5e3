"""The checks of `make gpu-check` that run whole commands, on a few toy questions.

`frozen` runs `hybrid` with Qwen3-VL and OWLv2: their real weights if those are on this machine, and else their
architectures with random weights. `fine_tuning` trains an adapter for that Qwen3-VL, and answers with the saved run.
`ddp` trains and evaluates LXMERT on two devices. The last line of output says `passed`, or why the check was skipped.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from omegaconf import OmegaConf
from safetensors.torch import load_file

from benchmarks import random_models, weights
from benchmarks.timing import ON_GPU, hardware
from datamodules.toy import write_toy_set

PROJECT = Path(__file__).parents[1]
FULL_SIZE = ("size=full", f"limit={16 if ON_GPU else 1}")


def _run(folder: Path, script: str, name: str, *options: str) -> dict[str, Any]:
    """Runs a command on the toy set in `folder`, and returns its `run.json` with its `metrics`."""
    common = ["data=gqa", f"data.root={folder / 'data'}", "data.split=val", "logger=csv", f"out={folder / name}"]
    environment = os.environ | {"COMPVQA_CACHE": str(folder / "cache")}
    finished = subprocess.run([sys.executable, PROJECT / script, *common, *options], env=environment)
    if finished.returncode:
        sys.exit(finished.returncode)
    description = json.loads((folder / name / "run.json").read_text())
    return description | {"metrics": json.loads((folder / name / "metrics.json").read_text())}


def _model(option: str, make_random: Callable[[], random_models.Parts]) -> str:
    """Returns the model that `size=full` has for an option if it is on this machine, and else a random one."""
    name = OmegaConf.select(OmegaConf.load(PROJECT / "configs/size/full.yaml"), option)
    return name if try_to_load_from_cache(name, "config.json") else weights.save_random(make_random, name)


def frozen(folder: Path) -> str:
    vlm = _model("vlm", random_models.shallow_qwen3_vl)
    owl = _model("owl.name", random_models.owlv2)
    run = _run(folder, "eval.py", "hybrid", "method=hybrid", *FULL_SIZE, f"vision.name={vlm}", f"detector.name={owl}")
    if not set(run["models"]) >= {vlm, owl}:
        sys.exit(f"Only these models answered: {run['models']}")
    models = f"{weights.described(vlm)}, {weights.described(owl)}"
    return f"{run['metrics']['questions']} questions passed; {models} ({hardware(ON_GPU)})"


def fine_tuning(folder: Path) -> str:
    vlm = _model("vlm", random_models.shallow_qwen3_vl)
    _run(folder, "train.py", "tuned", "model=vision", f"vision.name={vlm}", "epochs=2", *FULL_SIZE)
    adapter = load_file(folder / "tuned" / "adapter_model.safetensors")
    if not any(values.any() for name, values in adapter.items() if "lora_B" in name):
        sys.exit("The training left the adapter as it began, at zero")
    run = _run(folder, "eval.py", "served", "method=direct", f"vision.name={folder / 'tuned'}", *FULL_SIZE)
    questions = run["metrics"]["questions"]
    return f"a training passed, and {questions} questions with it; {weights.described(vlm)} ({hardware(ON_GPU)})"


def ddp(folder: Path) -> str:
    if torch.cuda.device_count() == 1:
        return "needs two GPUs"
    training = ["model=lxmert_exec", "size=small", "epochs=2", "min_questions=0", "batch_size=8"]
    together = _run(folder, "train.py", "together", *training, "trainer.devices=2")
    evaluation = ["method=lxmert_exec", "size=small", "programs=gold", "batch_size=8"]
    alone = _run(folder, "eval.py", "alone", *evaluation, f"checkpoint={folder / 'together'}")
    scores = [run["metrics"]["accuracy"] for run in (together, alone)]
    if scores[0] != scores[1]:
        sys.exit(f"Two devices scored {scores[0]}, and one scored the same weights {scores[1]}")
    return f"a training on two devices passed, and one device gives its score ({hardware(ON_GPU)})"


def main(name: str) -> None:
    with TemporaryDirectory(prefix="gpu-check-") as temporary:
        folder = Path(temporary)
        (folder / "data").mkdir()
        write_toy_set(folder / "data", train_images=8, val_images=4, seed=0)
        print({"frozen": frozen, "fine_tuning": fine_tuning, "ddp": ddp}[name](folder))


if __name__ == "__main__":
    main(sys.argv[1])
