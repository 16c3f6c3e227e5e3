"""Runs the README's GQA commands for a few steps, on generated data of GQA's size and with random weights.

Each is started and killed, then resumed and killed again, and then run to its report on a sample.
"""

import os
import shutil
import signal
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from subprocess import STDOUT
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil

from benchmarks.gqa_set import write_whole_gqa

PROJECT = Path(__file__).parents[1]
IMAGES_WITH_REGIONS = 1000
_FROZEN = "vision.name={models}/vlm detector.name={models}/owl"


class Command(NamedTuple):
    """`options` are added to the README's, and `sample` to those of the run that finishes."""

    script: str
    options: str
    sample: str


COMMANDS = {
    "program_parser": Command(
        "train",
        "model=program_parser",
        "data.split=testdev epochs=1 trainer.limit_train_batches=60 trainer.limit_val_batches=4",
    ),
    "scene_parser": Command(
        "train", "model=scene_parser model.pretrained=false detector_training.batch_size=2", "limit=2 epochs=1"
    ),
    "lxmert_training": Command(
        "train",
        "model=lxmert_exec model.pretrained={models}/lxmert-base-uncased "
        "model.pretrained_answers={models}/all_ans.json",
        "limit=32 epochs=1",
    ),
    "lxmert_evaluation": Command("evaluate", "method=lxmert_exec", "limit=128"),
    "hybrid": Command("evaluate", f"method=hybrid {_FROZEN} batch_size=1", "limit=1"),
    "pyramidcoder": Command(
        "evaluate",
        f"method=pyramidcoder limit=50 {_FROZEN} llm.name={{models}}/llm batch_size=1 method.coder.max_code_tokens=8",
        "limit=1",
    ),
}


def _gigabytes(process: psutil.Process) -> float:
    """With its workers. On Linux, a page that they share counts once."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            total += getattr(memory := each.memory_full_info(), "pss", memory.rss)
    return total / 1e9


def measure(folder: Path, script: str, options: list[str], killed_after: int = 0) -> str:
    """The cells of a row. It fails unless the command ends as it should: by the signal, or with its report."""
    notes, log = folder / "steps.txt", folder / "output.txt"
    notes.write_text("")
    command = [sys.executable, "-m", "benchmarks.rehearsal_probe", str(notes), str(killed_after), script, *options]
    environment = os.environ | {"WANDB_MODE": "offline", "COMPVQA_CACHE": str(folder / "cache")}
    start, before, peak = time.time(), 0.0, 0.0
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=STDOUT, cwd=PROJECT, env=environment)
        while process.poll() is None:
            peak = max(peak, _gigabytes(process))
            before = before if notes.stat().st_size else peak
            time.sleep(0.5)
    seconds, printed = time.time() - start, log.read_text()
    if process.returncode != (128 + signal.SIGTERM if killed_after else 0):
        sys.exit(f"{script} {' '.join(options)} ended with {process.returncode}:\n{printed}")
    (began, cpu), (ended, _) = (map(float, line.split()) for line in notes.read_text().splitlines()[:2])
    phase = ("resumed" if "Resuming" in printed else "started") + (", killed" if killed_after else ", report")
    return (
        f"{phase} | {began - start:.0f} | {cpu:.0f} | {ended - began:.1f} | {seconds:.0f} | {before:.1f} | {peak:.1f}"
    )


def rehearse(folder: Path, name: str, command: Command) -> None:
    options = [each.format(models=folder / "models") for each in command.options.split()]
    options += ["data=gqa", f"data.root={folder / 'data'}", f"runs={folder / 'runs'}", "trainer.precision=bf16-mixed"]
    killed, finished = folder / "runs" / f"{name}-killed", folder / "runs" / name
    for run in (killed, finished):
        shutil.rmtree(run, ignore_errors=True)
    runs = [([f"out={killed}"], 1), ([f"out={killed}"], 1), ([*command.sample.split(), f"out={finished}"], 0)]
    for more, killed_after in runs:
        print(f"| {name} | {measure(folder, command.script, options + more, killed_after)} |", flush=True)
    shutil.rmtree(killed, ignore_errors=True)


def _write_models(folder: Path) -> None:
    from benchmarks.rehearsal_models import write_models

    write_models(folder)


def _make_once(path: Path, write: Callable[..., None], *arguments: Any) -> None:
    """In a process of its own, which gives its memory back."""
    if not path.exists():
        shutil.rmtree(staging := path.with_suffix(".partial"), ignore_errors=True)
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write, (staging, *arguments))
        staging.rename(path)


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.rehearsal", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(COMMANDS)}; by default all")
    parser.add_argument("--folder", type=Path, help="keeps the data, models, cache and runs for another rehearsal")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - COMMANDS.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(COMMANDS)}")
    with TemporaryDirectory(prefix="rehearsal-") as temporary:
        folder = (arguments.folder or Path(temporary)).resolve()
        _make_once(folder / "data", write_whole_gqa, IMAGES_WITH_REGIONS)
        _make_once(folder / "models", _write_models)
        print("| Command | Run | To the first step, s | of CPU | That step | In all | GB until then | GB in all |")
        print("|---" * 8 + "|", flush=True)
        for name in arguments.names or COMMANDS:
            rehearse(folder, name, COMMANDS[name])


if __name__ == "__main__":
    main()
