"""The entry points of the scripts. Heavy libraries are imported only once the options are known to be good.

`train.py` goes on in `runs/training.py`, `eval.py` in `runs/evaluation.py`, and the others in `commands/`.
"""

import atexit
import gc
import logging
import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from compvqa.config.command import Command
from compvqa.config.options import settings_of
from compvqa.config.overrides import CONFIGS, allow_imports_from, for_hydra, for_sweep, take_config_dir, with_config_dir
from compvqa.config.usage import describe_options
from compvqa.machine.exits import friendly_errors
from compvqa.runs.resuming import is_finished

_TOOLS = ("results", "compare", "diagnose", "table", "refit", "cache")
_MODULES = {
    "train": "compvqa.runs.training",
    "evaluate": "compvqa.runs.evaluation",
    **{name: f"compvqa.commands.{name}" for name in ("ask", *_TOOLS)},
}
_ASK_USAGE = """Usage: python ask.py PHOTO [PHOTO] ["question" ...] [option=value ...]

With no question, it keeps its models loaded and asks for one after another.

  method=hybrid                the default: a program on a detector's boxes, weighed with a vision model
  method=pyramidcoder_plus     the default for two photos, or with an llm option; an LLM writes the programs
  method=pyramidcoder|codevqa|cot|tot|direct|direct_constrained
  method=symbolic|lxmert_exec  the neuro-symbolic route, with the newest runs under runs/
  checkpoint=RUN programs=RUN|builtin scenes=RUN|pretrained    other sources for it
  size=small|full              small on a CPU (2 GB of models), full on a GPU
  out=FILE.html                the page; by default a new folder under runs/
  --notation                   prints the steps as the program has them, not in English

Every other option of that method in eval.py works too, and so does --config-dir DIR."""
_TOOLS_USAGE = """Usage: python -m compvqa COMMAND ...

  results RUN... [format=markdown|csv|latex] [metrics=NAME,NAME] [by_category]
      One table: a row for each experiment, with standard errors over the photos and the spread over its seeds.
  compare RUN RUN [RUN ...] [all] [out=FILE.html]
      Each later run against the first, paired by question. `all` lists every question fixed and broken.
      For two runs, `out` also writes a page, with the difference by kind of question and both traces.
  diagnose RUN | diagnose method=NAME [option=value ...]
      Splits the wrong answers by cause. Then evaluates again with gold programs and scene graphs, where there are any.
  table 1|2|3|4 gqa=DIR [vqav2=DIR] [nlvr2=DIR] [out=DIR] [option=value ...]
      Reruns a table of the PyramidCoder paper. Run it again to resume.
  refit RUN
      Prints weights for method=hybrid weights=FILE, fitted to its run on data.split=train.
  cache [prune [days=30]]
      Shows the cache's size. `prune` removes what has not been used for that long, but never a server's replies."""


def train() -> None:
    """Runs `train.py`."""
    _run_with_hydra("train")


def evaluate() -> None:
    """Runs `eval.py`."""
    _run_with_hydra("eval")


def ask() -> None:
    """Runs `ask.py`."""
    arguments = sys.argv[1:]
    if not arguments or _asks_for_help(arguments):
        print(_ASK_USAGE)
        return
    with friendly_errors():
        load("ask").ask_command(arguments)


def main() -> None:
    """Runs `python -m compvqa COMMAND`. Each command is the function of its name in the file of its name."""
    name, *arguments = sys.argv[1:] or [""]
    if _asks_for_help([name, *arguments]):
        print(_TOOLS_USAGE)
        sys.exit(0)
    if name not in _TOOLS or (not arguments and name != "cache"):
        print(_TOOLS_USAGE)
        sys.exit(2)
    with friendly_errors():
        command = getattr(load(name), name)
        print(command(arguments))


def load(command: str) -> ModuleType:
    """Imports a command's module, with the garbage collector switched off.

    The libraries make many objects that stay. Left alone by the collector, they load in two thirds of the time.
    """
    gc.disable()
    try:
        return import_module(_MODULES[command])
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # Triton would report its frozen objects as leaks


def _asks_for_help(arguments: Sequence[str]) -> bool:
    return "-h" in arguments or "--help" in arguments


def _run_with_hydra(kind: str) -> None:
    """Rewrites the command line in Hydra's grammar, and has Hydra run its job, or each job of its sweep."""
    with friendly_errors():
        if _asks_for_help(sys.argv):
            print(describe_options(kind, sys.argv[1:]))
            return
        config_dir, arguments = take_config_dir(sys.argv[1:])
        is_sweep = "-m" in arguments or "--multirun" in arguments
        flags = [argument for argument in arguments if "=" not in argument or argument.startswith("-")]
        overrides = [for_hydra(argument, is_sweep) for argument in arguments if argument not in flags]
        os.environ["HYDRA_FULL_ERROR"] = "1"  # its errors reach us, and are not printed on the way
        with Command(kind, tuple(overrides), config_dir).explaining_errors():
            if is_sweep:
                overrides = for_sweep(overrides)
            sys.argv[1:] = with_config_dir([*overrides, *flags], config_dir)

            @hydra.main(str(CONFIGS), kind, version_base="1.3")
            def job(config: DictConfig) -> None:
                _run_job(kind, config_dir, config)

            # Python 3.14 checks that each flag's help is a string, and Hydra 1.3 has one that is not.
            with patch.object(ArgumentParser, "_check_help", create=True):
                job()


def _run_job(kind: str, config_dir: str | None, config: DictConfig) -> None:
    """Trains or evaluates with one composed config. A sweep passes over a job that is finished already."""
    job = HydraConfig.get()
    logging.basicConfig(level=logging.WARNING, force=True)  # Hydra would show every library's chatter
    with friendly_errors():  # Hydra would print a job's error and go on to the next
        allow_imports_from(config_dir)
        command = Command(kind, tuple(job.overrides.task), config_dir)
        with command.explaining_errors():
            settings = settings_of(command, config)
        if job.mode == RunMode.MULTIRUN and is_finished(settings):
            print(f"{settings.out} is finished already.")
        elif kind == "train":
            load("train").train(settings)
        else:
            load("evaluate").evaluate(settings)
