"""`make gpu-check`: the GPU tests and a few full-size steps of each model, with no network and no data, as one page."""

import json
import os
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

GQA_TRAIN = 943_000
GQA_VAL = 132_062
SCENE_BATCH = 16 if shutil.which("nvidia-smi") else 4
"""As `scene_parser.BATCH_SIZE`, which cannot be imported where a library is missing."""


class Check(NamedTuple):
    """A command to run. One step of it takes `items`, and the README's training takes `trained` of them in all."""

    name: str
    arguments: str
    items: int = 0
    unit: str = "questions"
    trained: int = 0


CHECKS = (
    Check("GPU tests", "pytest -q tests/compvqa/test_gpu.py"),
    Check("program parser, training", "benchmarks program_parser_train", 64, trained=GQA_TRAIN * 2),
    Check("scene graph heads, training", "benchmarks relation_train", SCENE_BATCH, "photos"),
    Check("scene parser, evaluation", "benchmarks scene_parser_eval", SCENE_BATCH, "photos"),
    Check("LXMERT, training", "benchmarks lxmert_train", 32, trained=(GQA_TRAIN + GQA_VAL) * 4),
    Check("LXMERT, evaluation", "benchmarks lxmert_eval", 32),
    Check("generation", "benchmarks generation"),
    Check("hybrid, with BLIP and OWL-ViT", "benchmarks hybrid", 480),
    Check("hybrid, with Qwen3-VL and OWLv2", "benchmarks.gpu_runs frozen"),
    Check("fine-tuning BLIP", "benchmarks fine_tuning", 128),
    Check("fine-tuning Qwen3-VL", "benchmarks.gpu_runs fine_tuning"),
    Check("LXMERT on two devices (DDP)", "benchmarks.gpu_runs ddp"),
)


def run_check(check: Check, options: list[str]) -> tuple[str, str]:
    """Runs a check. Returns its verdict, and its figures or why it did not pass. `options` go to a benchmark."""
    module, *arguments = check.arguments.split()
    command = [sys.executable, "-m", module, *arguments, *(options if module == "benchmarks" else ())]
    finished = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    output = (finished.stdout + finished.stderr).strip()
    if finished.returncode:
        missing = re.search(r"No module named '?(\w+)", output)
        return ("skipped", f"needs {missing[1]}") if missing else ("FAIL", output.rpartition("\n")[2])
    last = finished.stdout.splitlines()[-1]
    if not last.startswith("{"):
        return "pass" if " passed" in last else "skipped", last
    result = json.loads(last)
    rate = check.items / result["seconds"]
    figures = [f"{rate:,.1f} {check.unit} a second"] if rate else []
    figures += [f"{result['speedup']}x {result['baseline']}", f"{result['peak_gigabytes']} GB"]
    figures += [f"{check.trained / rate / 3600:,.1f} hours on GQA"] if check.trained else []
    return "pass", f"{'; '.join(figures)} ({result['hardware']})"


def main(options: list[str], checks: tuple[Check, ...] = CHECKS) -> int:
    """Prints a line for each check, and returns the exit code: 1 if any failed, or if none passed."""
    verdicts = []
    for check in checks:
        verdict, detail = run_check(check, options)
        print(f"{verdict:<8}{check.name:<33}{detail}", flush=True)
        verdicts.append(verdict)
    return int("FAIL" in verdicts or "pass" not in verdicts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
