"""The commands. Heavy libraries are imported only once the options are known to be good."""

import gc
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib import import_module
from os.path import isfile  # unlike Path.is_file, it takes a text of any length
from pathlib import Path
from types import ModuleType

from compvqa.config import compose_ask_config, compose_config, describe_options
from vqa_core.errors import InputError
from vqa_core.photos import is_photo

_PACKAGES = ("compvqa", "lightning_modules", "models", "datamodules")
_TOOLS = {"compare": "comparing", "diagnose": "diagnosing", "table": "tables"}
_ASK_USAGE = """Usage: python ask.py PHOTO [PHOTO] "question" ["question" ...] [option=value ...]

  method=pyramidcoder_plus     the default; or pyramidcoder, codevqa, cot, tot, direct
  method=symbolic|lxmert_exec  the neuro-symbolic route, with the newest runs under runs/
  checkpoint=RUN programs=RUN scenes=RUN    other runs for it
  size=small|full              small on a CPU (2 GB of models), full on a GPU (18 GB)
  out=FILE.html                the page; by default a new folder under runs/

Every other option of that method in eval.py works too."""
_TOOLS_USAGE = """Usage: python -m compvqa COMMAND ...

  compare RUN RUN [RUN ...] [all]
      Each later run against the first, paired by question. `all` lists every question fixed and broken.
  diagnose RUN | diagnose method=NAME [option=value ...]
      Evaluates again with gold programs, gold scene graphs and both, as far as the data has them.
  table 1|2|3|4 gqa=DIR [vqav2=DIR] [nlvr2=DIR] [out=DIR] [option=value ...]
      Reruns a table of the PyramidCoder paper. Run it again to go on where it stopped."""


def train() -> None:
    _run("train", "training", "train_model")


def evaluate() -> None:
    _run("eval", "evaluation", "evaluate_method")


def ask() -> None:
    if len(sys.argv) < 2 or {"-h", "--help"} & set(sys.argv):
        print(_ASK_USAGE)
        return
    options = [text for text in sys.argv[1:] if re.fullmatch(r"[+~]?[\w.]+=.*", text) and not text.endswith("?")]
    options = [text for text in options if not isfile(text)]
    rest = [text for text in sys.argv[1:] if text not in options]
    photos = rest[:1] + [text for text in rest[1:2] if isfile(text) or is_photo(text)]
    # A terminal in another encoding leaves bytes in the text that no tokenizer takes.
    questions = [text.encode(errors="replace").decode() for text in rest[len(photos) :]]
    with friendly_errors():
        config = compose_ask_config(options)
        if not questions:
            raise InputError('Give a photo and a question: python ask.py PHOTO "Is the cup red?"')
        asking = load("asking")
        paths = asking.checked_photos(photos)
        out = Path(config.out or Path(config.runs) / f"{datetime.now():%Y%m%d-%H%M%S}-ask").expanduser()
        page = out if out.suffix.lower() == ".html" else out / "report.html"
        if (out / "run.json").exists():
            raise InputError(f"{out} holds a run. Choose another out=.")
        answers = asking.Asker(*options).ask_all(paths, questions)
        print(*answers, sep="\n\n")
        try:
            page.parent.mkdir(parents=True, exist_ok=True)
            page.write_text(asking.page_of(answers), encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write to {page}: {error.strerror}. Choose another out=.") from None
        print(f"Page: {page}")


def main() -> None:
    name, arguments = next(iter(sys.argv[1:]), ""), sys.argv[2:]
    if name not in _TOOLS or not arguments or {"-h", "--help"} & set(arguments):
        print(_TOOLS_USAGE)
        sys.exit(0 if {"-h", "--help"} & set(sys.argv) else 2)
    with friendly_errors():
        print(getattr(load(_TOOLS[name]), name)(arguments))


def load(module: str) -> ModuleType:
    """The libraries make many objects that stay. Left alone by the collector, they load in two thirds the time."""
    gc.disable()
    try:
        return import_module(f"compvqa.{module}")
    finally:
        gc.freeze()
        gc.enable()


def _run(name: str, module: str, command: str) -> None:
    arguments = [argument for argument in sys.argv[1:] if argument not in ("-h", "--help")]
    with friendly_errors():
        if len(arguments) < len(sys.argv[1:]):
            print(describe_options(name, arguments))
        else:
            config = compose_config(name, arguments)
            getattr(load(module), command)(config)


def _is_later_process() -> bool:
    return any(os.environ.get(name, "0") != "0" for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID"))


@contextmanager
def friendly_errors() -> Iterator[None]:
    """Shows the packages' messages, and ends on an InputError without a traceback."""
    for package in _PACKAGES:
        logger = logging.getLogger(package)
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.WARNING if _is_later_process() else logging.INFO)
        logger.propagate = False
    try:
        yield
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit("Interrupted. To go on, run the same command with its run folder as out=.")
    except InputError as error:
        # A data loader's worker sends its traceback along, before the message.
        sys.exit(f"Error: {str(error).rpartition('InputError: ')[2].strip()}")
