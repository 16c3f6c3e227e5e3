"""Where prepared data and the models' results live: outside the data folder, which may be read-only."""

import errno
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

_DAMAGE = (OSError, EOFError, LookupError, ValueError)
_in_place_of_results: list[TemporaryDirectory[str]] = []
log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("COMPVQA_CACHE") or user_cache_path("compvqa")).expanduser()


def results_folder() -> Path:
    """For what models made: replies, parsed programs, regions and graphs."""
    return Path(_in_place_of_results[-1].name) if _in_place_of_results else cache_folder()


@contextmanager
def caching(enabled: bool) -> Iterator[None]:
    """Where it is not enabled, the models' results go to an empty folder that lasts as long as the context."""
    _in_place_of_results.extend([] if enabled else [TemporaryDirectory(prefix="compvqa-")])
    try:
        yield
    finally:
        if not enabled:
            _in_place_of_results.pop().cleanup()


def digest(*parts: object) -> str:
    return sha256(repr(parts if len(parts) > 1 else parts[0]).encode()).hexdigest()[:16]


def fingerprint(paths: Iterable[Path]) -> str:
    """Changes when one of the files is moved, resized or written to."""
    return digest([(str(path.resolve()), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths])


def is_read_only(error: OSError) -> bool:
    return error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)


@cache
def spare_folder(folder: Path) -> TemporaryDirectory[str]:
    log.warning("%s is read-only, so what is new is kept for this command alone. See COMPVQA_CACHE.", folder)
    return TemporaryDirectory(prefix="compvqa-")


def _sizes(path: Path) -> dict[str, int]:
    return {os.path.relpath(entry, path): entry.stat().st_size for entry in [path, *path.rglob("*")] if entry.is_file()}


def _opened(path: Path, open_entry: Callable[[Path], Any]) -> Any:
    """None if it is not there, or is not whole. Entries of release 0.3 have no list of their files' sizes."""
    listed = path.with_name(f"{path.name}.sizes")
    with suppress(*_DAMAGE):
        if path.exists() and (not listed.exists() or json.loads(listed.read_text()).items() <= _sizes(path).items()):
            entry = open_entry(path)
            with suppress(OSError):
                path.with_name(f"{path.name}.lock").touch()  # pruning goes by the last use
            return entry
    return None


def build_once(
    name: str,
    build: Callable[[Path], object],
    open_entry: Callable[[Path], Any] = Path,
    folder: Path | None = None,
    prepare: Callable[[], object] = lambda: None,
) -> Any:
    """The cached file or folder `name`, as `open_entry` gives it. One process builds it, and it appears only when it
    is whole. One that is damaged, or for which `open_entry` gives None, is built again. Every process that lacks it
    calls `prepare` first."""
    folder = folder or cache_folder()
    path, staging = folder / name, folder / f"{name}.partial"
    if (entry := _opened(path, open_entry)) is not None:
        return entry
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.lock").touch()
    except OSError as error:
        if not is_read_only(error):
            raise
        return build_once(name, build, open_entry, Path(spare_folder(folder).name))
    prepare()
    with FileLock(folder / f"{name}.lock"):
        if (entry := _opened(path, open_entry)) is not None:
            return entry
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            build(staging / name)
            with suppress(FileNotFoundError):
                path.rename(staging / "damaged")
            (folder / f"{name}.sizes").write_text(json.dumps(_sizes(staging / name)))
            (staging / name).rename(path)
        finally:
            shutil.rmtree(staging)
    return open_entry(path)
