"""Makes a run folder, or takes up an unfinished one."""

import json
import logging
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Self
from uuid import uuid4

import msgspec
from filelock import FileLock, Timeout

from compvqa import __version__
from compvqa.config.settings import Settings
from compvqa.runs.basis import BASIS, Basis
from compvqa.runs.description import DESCRIPTION, Description, describe
from compvqa.runs.migration import FORMAT
from compvqa.runs.resuming import prepare_to_resume
from vqa_core.errors import InputError
from vqa_core.io.files import write_whole

CHECKPOINT = "model.ckpt"
RECORDS = "records.jsonl"
_RESULTS = ("*.ckpt", "records*.jsonl", "metrics.json", "predictions.*", "report.html", "*_sceneGraphs.json")
"""Patterns of the files that a run may write, and so would overwrite."""
_LIBRARIES = ("torch", "pytorch-lightning", "transformers")
log = logging.getLogger(__name__)


@dataclass
class Run:
    """A run folder that is being filled."""

    folder: Path
    description: Description

    @classmethod
    def start(cls, settings: Settings, basis: Basis, facts: Description, stack: ExitStack) -> Self:
        """Opens a new folder, or that of an unfinished run of the same work. It is locked until `stack` closes."""
        try:
            folder = settings.out or _new_folder(settings)
            _require_unfinished(folder)  # before the lock's file is made, so that a finished run stays untouched
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
            run = cls(folder, _new_description(settings, facts))
            run._take_up_earlier_results(basis)
            run.write_json(BASIS, msgspec.to_builtins(basis))
            run.update()
        except Timeout:
            raise InputError(f"Another job is running in {folder}. Wait for it, or choose another out=.") from None
        except OSError as error:
            place = str(settings.out or settings.runs)[:200]
            raise InputError(f"Cannot write to {place}: {error.strerror}. Choose another out=.") from None
        log.info("Run folder: %s", folder)
        return run

    def _take_up_earlier_results(self, basis: Basis) -> None:
        """Goes on from the results that the folder has. Raises an InputError if they are of other work."""
        earlier = _require_unfinished(self.folder)
        results = sorted(path for pattern in _RESULTS for path in self.folder.glob(pattern))
        if not results:
            return
        if not earlier:
            raise InputError(f"{results[0]} is not of a run, and would be overwritten. Choose another out=.")
        prepare_to_resume(self.folder, earlier, self.description, basis)
        self.add_facts({key: earlier[key] for key in ("id", "models") if key in earlier})

    def add_facts(self, facts: Description) -> None:
        """Adds to the description, which is written with the next update."""
        self.description |= facts

    def update(self, **facts: object) -> None:
        """Adds to the description, and writes it."""
        self.add_facts(facts)
        self.write_json(DESCRIPTION, self.description)

    def finish(self) -> None:
        """Marks the run as finished, after which nothing writes to it."""
        self.update(finished=datetime.now(UTC).isoformat())

    def write_json(self, name: str, content: object) -> None:
        """Writes a file in the run folder, either whole or not at all."""
        with write_whole(self.folder / name) as file:
            file.write(json.dumps(content, indent=2).encode() + b"\n")


def _new_description(settings: Settings, facts: Description) -> Description:
    description = {
        "format": FORMAT,
        "id": uuid4().hex[:12],
        "kind": settings.kind,
        "stage": settings.name,
        "finished": None,
        "versions": {"compvqa": __version__} | {name: version(name) for name in _LIBRARIES},
        **facts,
    }
    if settings.asked:
        description["asked"] = settings.asked.options
    return description


def _new_folder(settings: Settings) -> Path:
    """Makes a folder under `runs` that is named by the time. Jobs that start in the same second get a number too."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{settings.kind}-{settings.name}"
    settings.runs.mkdir(parents=True, exist_ok=True)
    folder = settings.runs / stem
    number = 1
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
            folder = settings.runs / f"{stem}-{number}"
        else:
            return folder


def _require_unfinished(folder: Path) -> Description:
    """Returns the description that the folder has, if any. Raises an InputError if that run is finished."""
    earlier = describe(folder)
    if earlier.get("finished"):
        raise InputError(f"{folder} holds a finished run. Choose another out=, or delete it.")
    return earlier
