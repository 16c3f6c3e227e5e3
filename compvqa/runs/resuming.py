"""Tells whether the run in a folder does the same work as a command, so that it can be resumed or reused."""

import logging
from pathlib import Path

from compvqa import __version__
from compvqa.config.settings import UNNAMED, Settings
from compvqa.config.trees import Tree, leaves
from compvqa.runs.basis import BASIS, CODE, Basis, files_of_options
from compvqa.runs.description import Description, describe, options_that_count
from compvqa.runs.migration import FORMER_SPLIT
from vqa_core.errors import InputError, some_of
from vqa_core.io.files import read_json

log = logging.getLogger(__name__)


def prepare_to_resume(folder: Path, earlier: Description, now: Description, basis: Basis) -> None:
    """Readies an unfinished run for going on. Raises an InputError if it had other options, files or code."""
    options = _changed_options(earlier, earlier["config"], now["config"])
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
    if is_older and earlier["kind"] == "eval":
        _set_records_aside(folder)
        return
    if is_older and CODE in earlier.get("data_fingerprints", {}):
        _set_records_aside(folder)
    files = _changed_files(earlier, basis.fingerprints_by_time() if is_older else now["data_fingerprints"])
    if files:
        raise InputError(f"{folder} holds results from before {some_of(files)} changed. Choose another out=.")


def is_finished(settings: Settings) -> bool:
    """Returns whether `out` holds a finished run with these options.

    Raises an InputError if it does, but its files or its code have changed since.
    """
    if settings.out is None:
        return False
    earlier = describe(settings.out)
    if not earlier.get("finished") or not _has_same_options(earlier, settings):
        return False
    files = _changed_files(earlier, _fingerprints_now(settings.out, earlier))
    if files:
        raise InputError(
            f"{settings.out} holds a finished run, from before {some_of(files)} changed. "
            "Choose another out=, or delete it."
        )
    return True


def _has_same_options(earlier: Description, settings: Settings) -> bool:
    """Compares the settings with a run's options, both as they were asked for and as they were used.

    Where the settings leave an input to the newest run, whichever run was taken then counts as the same.
    """
    unnamed = {key for key, value in settings.named.items() if value in UNNAMED}
    for config in (earlier.get("config"), earlier.get("asked")):
        if config and unnamed.issuperset(_changed_options(earlier, config, settings.config.options)):
            return True
    return False


def _changed_options(earlier: Description, old_config: Tree, new_config: Tree) -> list[str]:
    """Returns the keys whose values differ. An option that only one of two releases has is no change."""
    before = options_that_count(earlier["kind"], old_config)
    now = options_that_count(earlier["kind"], new_config)
    release = earlier.get("versions", {}).get("compvqa", __version__)
    is_other_release = "migrated_from" in earlier or release != __version__
    keys = before.keys() & now.keys() if is_other_release else before.keys() | now.keys()
    return sorted(key for key in keys if before.get(key) != now.get(key))


def _changed_files(earlier: Description, fingerprints: dict[str, str]) -> list[str]:
    """Returns the names for which a run has recorded another fingerprint."""
    before = earlier.get("data_fingerprints", {})
    return [name for name, fingerprint in fingerprints.items() if name in before and before[name] != fingerprint]


def _set_records_aside(folder: Path) -> None:
    """Renames the records that an earlier release's code wrote, so that one score does not mix two releases."""
    for path in sorted(folder.glob("records*.jsonl")):
        kept = path.rename(path.with_name(f"earlier-{path.name}"))
        log.info("An earlier release began this run, so its questions are answered again. Its answers are in %s.", kept)


def _fingerprints_now(folder: Path, earlier: Description) -> dict[str, str]:
    """Returns today's fingerprints of all that a finished run rested on."""
    if (folder / BASIS).exists():
        basis = read_json(folder / BASIS, Basis)
        return basis.fingerprints() | basis.code_fingerprint()

    # Releases up to 0.5 listed no files, so those are found by the run's data root and its options.
    in_data_root = {name: Path(earlier["data_root"], name) for name in earlier.get("data_fingerprints", {})}
    files = {name: [path] for name, path in in_data_root.items() if path.is_file()}
    files |= files_of_options(dict(leaves(earlier["config"])))
    return Basis.of(files).fingerprints_by_time()
