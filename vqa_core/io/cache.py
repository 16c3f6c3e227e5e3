"""Where prepared data and the models' results live: outside the data folder, which may be read-only."""

import errno
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

READ_EACH_TIME, LARGEST_READ, ANNOUNCED_READ = 5e6, 200e6, 1e9
"""In bytes: of a set of files whose checksums are not cached, of one file, and of a set whose reading is logged."""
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
    """Returns a digest that changes when one of the files is moved or gets other contents.

    A file of more than `LARGEST_READ` bytes is not read: its time of modification stands for its contents.
    """
    stats = [(path, path.stat()) for path in paths]
    small = [path for path, stat in stats if stat.st_size <= LARGEST_READ]
    contents = dict(zip(small, content_digests(small), strict=True))
    return digest([(str(path.resolve()), stat.st_size, contents.get(path, stat.st_mtime_ns)) for path, stat in stats])


def fingerprint_by_time(paths: Iterable[Path]) -> str:
    """Returns the fingerprint that releases up to 0.5 stored, which rests on each file's place, size and time."""
    stats = [(path, path.stat()) for path in paths]
    return digest([(str(path.resolve()), stat.st_size, stat.st_mtime_ns) for path, stat in stats])


def content_digest(path: Path) -> str:
    """Returns a digest of a file's bytes, or an empty string if it cannot be read."""
    try:
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ""


def content_digests(paths: Sequence[Path]) -> list[str]:
    """Returns each file's `content_digest`. Where that is much to read, the list is cached until a file is touched."""
    stats = [path.stat() for path in paths]
    size = sum(stat.st_size for stat in stats)
    if size <= READ_EACH_TIME:
        return [content_digest(path) for path in paths]

    def write(target: Path) -> None:
        if size > ANNOUNCED_READ:
            log.info("Reading %d files (%.1f GB) for their checksums, once.", len(paths), size / 1e9)
        target.write_text(json.dumps([content_digest(path) for path in paths]))

    # No copying tool can preserve a file's ctime, as `cp -p` does its mtime.
    states = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    name = f"checksums-v1-{digest([path.name for path in paths], states)}"
    known = build_once(name, write, lambda stored: json.loads(stored.read_text()))
    return [each or content_digest(path) for each, path in zip(known, paths, strict=True)]  # a failure is tried again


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
