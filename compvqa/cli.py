"""The entry points. Heavy libraries are imported only once the options are known to be good."""

import atexit
import errno
import gc
import logging
import os
import select
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from signal import SIGTERM, Signals
from types import ModuleType
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from compvqa.config import options
from compvqa.machine.messages import PACKAGES, is_later_process, message_handler, message_level
from compvqa.machine.signals import Stopped, watch
from compvqa.runs.folder import is_finished
from vqa_core.errors import InputError, printable

_RESUME = "To resume, run the same command with its run folder as out=."
_STDOUT = 1
_HELP = {"-h", "--help"}
_COMMANDS = {"train": "train", "eval": "evaluate"}
_RUNNERS = {"train": "compvqa.runs.training", "evaluate": "compvqa.runs.evaluation"}
_TOOLS = ("results", "compare", "diagnose", "table", "refit", "cache")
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
    _hydra_main("train")


def evaluate() -> None:
    _hydra_main("eval")


def ask() -> None:
    if len(sys.argv) < 2 or _HELP & set(sys.argv):
        print(_ASK_USAGE)
        return
    with friendly_errors():
        load("ask").ask_command(sys.argv[1:])


def main() -> None:
    name, arguments = next(iter(sys.argv[1:]), ""), sys.argv[2:]
    if name not in _TOOLS or not (arguments or name == "cache") or _HELP & set(arguments):
        print(_TOOLS_USAGE)
        sys.exit(0 if _HELP & set(sys.argv) else 2)
    with friendly_errors():
        print(getattr(load(name), name)(arguments))


def load(command: str) -> ModuleType:
    """The libraries make many objects that stay. Left alone by the collector, they load in two thirds the time."""
    gc.disable()
    try:
        return import_module(_RUNNERS.get(command, f"compvqa.commands.{command}"))
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # Triton would report its frozen objects as leaks


def _hydra_main(kind: str) -> None:
    with friendly_errors():
        if _HELP & set(sys.argv):
            print(options.describe_options(kind, sys.argv[1:]))
            return
        folder, arguments = options.take_config_dir(sys.argv[1:])
        is_sweep = bool({"-m", "--multirun"} & set(arguments))
        overrides = [options.for_hydra(each, is_sweep) for each in arguments if "=" in each and each[0] != "-"]
        flags = [each for each in arguments if "=" not in each or each[0] == "-"]
        os.environ["HYDRA_FULL_ERROR"] = "1"  # its errors reach us, and are not printed on the way
        with options.explaining(kind, overrides, folder):
            overrides = _for_sweep(overrides) if is_sweep else overrides
            sys.argv[1:] = [*overrides, *flags, *([f"--config-dir={folder}"] if folder else [])]

            @hydra.main(str(options.CONFIGS), kind, version_base="1.3")
            def job(config: DictConfig) -> None:
                _run_job(kind, folder, config)

            # Python 3.14 checks that each flag's help is a string, and Hydra 1.3 has one that is not.
            with patch.object(ArgumentParser, "_check_help", create=True):
                job()


def _for_sweep(overrides: list[str]) -> list[str]:
    """Runs with other seeds get the same sample, and runs with one `out` a numbered folder each in it."""
    swept, given = options.swept_keys(overrides), {options.key_of(each): each for each in overrides}
    if "seed" in swept:
        given.setdefault("data.seed", "data.seed=0")
    if "out" not in swept and (out := given.get("out", "")).endswith("'") and "${" not in out:
        given["out"] = out[:-1] + "/${hydra:job.num}'"
    return list(given.values())


def _run_job(kind: str, folder: str | None, config: DictConfig) -> None:
    job = HydraConfig.get()
    logging.basicConfig(level=logging.WARNING, force=True)  # Hydra would show every library's chatter
    with friendly_errors():  # Hydra would print a job's error and go on to the next
        options.import_from(folder)
        with options.explaining(kind, overrides := list(job.overrides.task), folder):
            settings = options.settings_of(kind, config, overrides, folder)
        if job.mode == RunMode.MULTIRUN and is_finished(settings):
            print(f"{settings.out} is finished already.")
        else:
            getattr(load(_COMMANDS[kind]), _COMMANDS[kind])(settings)


def _system_error(error: BaseException | None) -> OSError | None:
    """Libraries turn a full disk into errors of their own."""
    while error and not (isinstance(error, OSError) and error.errno):
        error = error.__cause__ or error.__context__
    return error if isinstance(error, OSError) else None


def _is_output_closed() -> bool:
    """Whether the reader of standard output has gone, as after `| head`."""
    poller = select.poll()
    poller.register(_STDOUT, select.POLLERR | select.POLLHUP)
    return bool(poller.poll(0))


@contextmanager
def friendly_errors() -> Iterator[None]:
    """Shows the packages' messages. Bad input, a signal or the system's refusal ends in one, without a traceback."""
    for logger in map(logging.getLogger, PACKAGES):
        logger.handlers = [message_handler()]
        logger.propagate = False
        logger.setLevel(message_level())
    watch.start()
    try:
        yield
    except (Stopped, Exception) as error:
        if isinstance(error, BrokenPipeError) and _is_output_closed():
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)
            return
        if isinstance(error, Stopped) or watch.received:  # the signal may have ended a worker first
            if not is_later_process():
                print(f"\nStopped by {Signals(watch.received or SIGTERM).name}. {_RESUME}", file=sys.stderr)
            sys.exit(128 + (watch.received or SIGTERM))
        if isinstance(error, InputError):  # a data loader's worker sends its traceback along, before the message
            sys.exit(printable(f"Error: {str(error).rpartition('InputError: ')[2].strip()}"))
        if isinstance(error, BrokenPipeError):
            sys.exit(f"Error: A worker or another process that this one writes to has ended. {_RESUME}")
        cause = _system_error(error)
        if cause and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            place = f" {Path(cause.filename).parent}" if cause.filename else " the run folder or the cache"
            sys.exit(printable(f"Error: Cannot write to{place}: {cause.strerror}. Make room there. {_RESUME}"))
        if cause is error and cause.filename:
            sys.exit(printable(f"Error: {str(cause.filename)[:400]}: {cause.strerror}."))
        raise
