"""Making a run folder, or taking up an unfinished one."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatch
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
from filelock import FileLock, Timeout

from compvqa import __version__
from compvqa.config.settings import Settings, leaves
from compvqa.runs.basis import CODE, Basis, files_of_options
from compvqa.runs.migration import FORMAT, FORMER_SPLIT, migrated
from vqa_core.errors import InputError, some_of
from vqa_core.io.files import read_json, write_whole

CHECKPOINT, RECORDS, DESCRIPTION = "model.ckpt", "records.jsonl", "run.json"
BASIS = "basis.json"
_RESULTS = ("*.ckpt", "records*.jsonl", "metrics.json", "predictions.*", "report.html", "*_sceneGraphs.json")
_HARMLESS: tuple[str, ...] = ("out", "runs", "cache", "config_dir", "size.*", "logger.*", "*workers", "data.download")
_HARMLESS += (
    "data.mirror",
    "trainer.enable_progress_bar",
    "*.concurrency",
    "*.retries",
    "*.timeout",
    "*.max_rows",
    "*.cache_gigabytes",
    "*.thinking_tokens",
)
_HARMLESS_IN_EVALUATION = ("trainer.devices", "trainer.num_nodes", "trainer.strategy*", "*batch_size", "*.device")
_LIBRARIES = ("torch", "pytorch-lightning", "transformers")
log = logging.getLogger(__name__)


class _Heading(msgspec.Struct):
    format: int
    kind: str
    config: dict[str, Any]
    finished: str | None


@dataclass
class Run:
    """A run folder. `description` is the content of its `run.json`."""

    folder: Path
    description: dict[str, Any]

    @classmethod
    def start(cls, settings: Settings, lock: ExitStack, basis: Basis, **facts: Any) -> "Run":
        """A new folder, or that of an unfinished run of the same work. No other job gets it while `lock` is open."""
        versions = {"compvqa": __version__} | {name: version(name) for name in _LIBRARIES}
        description = {"format": FORMAT, "id": uuid4().hex[:12], "kind": settings.kind, "stage": settings.name}
        description |= {"finished": None, "versions": versions, **facts}
        description |= {"asked": settings.asked.options} if settings.asked else {}
        try:
            folder = settings.out or _new_folder(settings)
            _require_unfinished(folder)
            folder.mkdir(parents=True, exist_ok=True)
            lock.enter_context(FileLock(folder / ".lock", timeout=0))
            earlier = _require_unfinished(folder)
            if (results := sorted(path for name in _RESULTS for path in folder.glob(name))) and not earlier:
                raise InputError(f"{results[0]} is not of a run, and would be overwritten. Choose another out=.")
            if results:
                _take_up(folder, earlier, description, basis)
                description |= {key: earlier[key] for key in ("id", "models") if key in earlier}
            run = cls(folder, description)
            run.write_json(BASIS, msgspec.to_builtins(basis))
            run.update()
        except Timeout:
            raise InputError(f"Another job is running in {folder}. Wait for it, or choose another out=.") from None
        except OSError as error:
            place = str(settings.out or settings.runs)[:200]
            raise InputError(f"Cannot write to {place}: {error.strerror}. Choose another out=.") from None
        log.info("Run folder: %s", folder)
        return run

    def add_facts(self, facts: dict[str, Any]) -> None:
        """Adds to the description, which is written with the next update."""
        self.description |= facts

    def update(self, **facts: Any) -> None:
        self.description |= facts
        self.write_json(DESCRIPTION, self.description)

    def finish(self) -> None:
        self.update(finished=datetime.now(UTC).isoformat())

    def write_json(self, name: str, content: Any) -> None:
        with write_whole(self.folder / name) as file:
            file.write(json.dumps(content, indent=2).encode() + b"\n")


def _new_folder(settings: Settings) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{settings.kind}-{settings.name}"
    settings.runs.mkdir(parents=True, exist_ok=True)
    for attempt in count(1):
        with suppress(FileExistsError):
            (folder := settings.runs / (stem if attempt == 1 else f"{stem}-{attempt}")).mkdir()
            break
    return folder


def describe(folder: Path) -> dict[str, Any]:
    """A run's `run.json` in today's format, or nothing where there is none."""
    if not (folder / DESCRIPTION).exists():
        return {}
    description = read_json(folder / DESCRIPTION, dict[str, Any])
    try:
        if msgspec.convert(description, _Heading).format > FORMAT:
            raise InputError(f"{folder} was written by a newer compvqa. Upgrade to open it.")
        return migrated(description)
    except (msgspec.ValidationError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / DESCRIPTION} does not describe a run: {error}.") from None


def runs_in(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Those that can be read, with their descriptions. One that cannot does not stand in the others' way."""
    for path in sorted(folder.glob(f"*/{DESCRIPTION}")):
        try:
            yield path.parent, describe(path.parent)
        except InputError as error:
            log.warning("Passing over a run: %s", error)


def _require_unfinished(folder: Path) -> dict[str, Any]:
    if (earlier := describe(folder)).get("finished"):
        raise InputError(f"{folder} holds a finished run. Choose another out=, or delete it.")
    return earlier


def options_that_count(kind: str, config: dict[str, Any]) -> dict[str, Any]:
    """Those that bear on a run's results, by their dotted keys."""
    harmless = _HARMLESS + (_HARMLESS_IN_EVALUATION if kind == "eval" else ())
    return {key: value for key, value in leaves(config) if not any(fnmatch(key, pattern) for pattern in harmless)}


def _changed_options(earlier: dict[str, Any], config: dict[str, Any]) -> list[str]:
    """An option that only one of two releases has is no change."""
    before, now = (options_that_count(earlier.get("kind", ""), each) for each in (earlier.get("config", {}), config))
    is_older = "migrated_from" in earlier or earlier.get("versions", {}).get("compvqa", __version__) != __version__
    keys = before.keys() & now.keys() if is_older else before.keys() | now.keys()
    return sorted(key for key in keys if before.get(key) != now.get(key))


def _changed_files(earlier: dict[str, Any], fingerprints: dict[str, str]) -> list[str]:
    before = earlier.get("data_fingerprints", {})
    return [name for name, value in fingerprints.items() if before.get(name, value) != value]


def _take_up(folder: Path, earlier: dict[str, Any], now: dict[str, Any], basis: Basis) -> None:
    """Readies an unfinished run for going on, or raises an InputError if it was doing other work."""
    options = _changed_options(earlier, now["config"])
    if options:
        raise InputError(
            f"{folder} holds results from other options ({some_of(options)}). Choose another out=, or delete it."
        )
    if earlier.get(FORMER_SPLIT) and earlier["kind"] == "train":
        raise InputError(
            f"{folder} was begun by an earlier release, which held out other photos of this file. "
            f"Go on from its weights with init={folder} and another out=."
        )
    is_older = "migrated_from" in earlier
    if is_older and (earlier["kind"] == "eval" or CODE in earlier.get("data_fingerprints", {})):
        _set_records_aside(folder)
        if earlier["kind"] == "eval":
            return
    files = _changed_files(earlier, basis.fingerprints_by_time() if is_older else now["data_fingerprints"])
    if files:
        raise InputError(f"{folder} holds results from before {some_of(files)} changed. Choose another out=.")


def _set_records_aside(folder: Path) -> None:
    """Answers that are known to come from an earlier release's code must not be scored together with today's."""
    for path in sorted(folder.glob("records*.jsonl")):
        kept = path.rename(path.with_name(f"earlier-{path.name}"))
        log.info("An earlier release began this run, so its questions are answered again. Its answers are in %s.", kept)


def _fingerprints_now(folder: Path, earlier: dict[str, Any]) -> dict[str, str]:
    """Of what a finished run rested on. An earlier release listed no files, so its options and data root are asked."""
    if (folder / BASIS).exists():
        basis = read_json(folder / BASIS, Basis)
        return basis.fingerprints() | basis.code_fingerprint()
    in_data_root = {name: Path(earlier["data_root"], name) for name in earlier.get("data_fingerprints", {})}
    files = {name: [path] for name, path in in_data_root.items() if path.is_file()}
    return Basis.of(files | files_of_options(dict(leaves(earlier["config"])))).fingerprints_by_time()


def is_finished(settings: Settings) -> bool:
    """Whether `out` holds a finished run with these options. It has the runs that were left unnamed by name.

    Raises an InputError if it does, but its files or its code have changed since.
    """
    earlier = describe(settings.out) if settings.out else {}
    if settings.out is None or not earlier.get("finished"):
        return False
    unnamed = {key for key, value in settings.named.items() if value in (None, "newest")}
    configs = filter(None, (earlier.get("config"), earlier.get("asked")))
    changes = (set(_changed_options(earlier | {"config": each}, settings.config.options)) for each in configs)
    if not any(changed <= unnamed for changed in changes):
        return False
    files = _changed_files(earlier, _fingerprints_now(settings.out, earlier))
    if files:
        raise InputError(
            f"{settings.out} holds a finished run, from before {some_of(files)} changed. "
            "Choose another out=, or delete it."
        )
    return True
