"""Reads `run.json`, which describes a run."""

import logging
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import msgspec

from compvqa.config.trees import Tree, leaves
from compvqa.runs.migration import FORMAT, migrated
from vqa_core.errors import InputError
from vqa_core.io.files import read_json

type Description = dict[str, Any]
"""The content of `run.json`. `Run.start` and `RunJob.open_run` make it."""
type Scores = dict[str, Any]
"""The content of `metrics.json`."""

DESCRIPTION = "run.json"
_HARMLESS = (
    *("out", "runs", "cache", "config_dir", "size.*", "logger.*", "trainer.enable_progress_bar"),
    *("*workers", "data.download", "data.mirror"),
    *("*.concurrency", "*.retries", "*.timeout", "*.max_rows", "*.cache_gigabytes", "*.thinking_tokens"),
)
"""Patterns of the options that have no bearing on a run's results."""
_HARMLESS_IN_EVALUATION = ("trainer.devices", "trainer.num_nodes", "trainer.strategy*", "*batch_size", "*.device")
log = logging.getLogger(__name__)


class _Heading(msgspec.Struct):
    """The fields that every format has."""

    format: int
    kind: str
    config: dict[str, Any]
    finished: str | None


def describe(folder: Path) -> Description:
    """Returns a folder's `run.json` in today's format, or an empty dict if it has none."""
    path = folder / DESCRIPTION
    if not path.exists():
        return {}
    description = read_json(path, dict[str, Any])
    try:
        if msgspec.convert(description, _Heading).format > FORMAT:
            raise InputError(f"{folder} was written by a newer compvqa. Upgrade to open it.")
        return migrated(description)
    except (msgspec.ValidationError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} does not describe a run: {error}.") from None


def describe_if_readable(folder: Path) -> Description:
    """Returns a folder's `run.json` in today's format, or an empty dict if it has none that can be read."""
    try:
        return describe(folder)
    except InputError:
        return {}


def runs_in(folder: Path) -> Iterator[tuple[Path, Description]]:
    """Yields each run directly inside a folder, with its description. One that cannot be read gets a warning."""
    for path in sorted(folder.glob(f"*/{DESCRIPTION}")):
        try:
            yield path.parent, describe(path.parent)
        except InputError as error:
            log.warning("Passing over a run: %s", error)


def options_that_count(kind: str, config: Tree) -> dict[str, object]:
    """Returns the options that bear on a run's results, by their dotted keys."""
    harmless = _HARMLESS + _HARMLESS_IN_EVALUATION if kind == "eval" else _HARMLESS
    return {key: value for key, value in leaves(config) if not any(fnmatch(key, pattern) for pattern in harmless)}
