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
from typing import overload

from filelock import FileLock
from platformdirs import user_cache_path

READ_EACH_TIME = 5e6
"""Up to this many bytes, a set of files is read again for its checksums, and they are not cached."""
LARGEST_READ = 200e6
"""A file of more bytes is not read for its fingerprint."""
ANNOUNCED_READ = 1e9
"""Reading more bytes for their checksums is logged."""
_DAMAGE = (OSError, EOFError, LookupError, ValueError)
_temporary_results: list[Path] = []
log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """Returns the folder that COMPVQA_CACHE names, or else compvqa's among the user's caches."""
    return Path(os.environ.get("COMPVQA_CACHE") or user_cache_path("compvqa")).expanduser()


def results_folder() -> Path:
    """Returns the folder for what models made: replies, parsed programs, regions and graphs. See `caching`."""
    return _temporary_results[-1] if _temporary_results else cache_folder()


@contextmanager
def caching(enabled: bool) -> Iterator[None]:
    """Unless `enabled`, sends the models' results to an empty folder that lasts as long as the context."""
    if enabled:
        yield
        return
    with TemporaryDirectory(prefix="compvqa-") as folder:
        _temporary_results.append(Path(folder))
        try:
            yield
        finally:
            _temporary_results.pop()


def digest(*parts: object) -> str:
    """Returns 16 hexadecimal digits that depend on the parts' `repr`."""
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
    """Whether an error says that a place may not be written to."""
    return error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)


@cache
def spare_folder(folder: Path) -> TemporaryDirectory[str]:
    """Returns the temporary folder that stands in for a read-only one, and warns of that once."""
    log.warning("%s is read-only, so what is new is kept for this command alone. See COMPVQA_CACHE.", folder)
    return TemporaryDirectory(prefix="compvqa-")


def _sizes(path: Path) -> dict[str, int]:
    """Returns the size of each file in a cache entry, by its path inside the entry."""
    return {os.path.relpath(entry, path): entry.stat().st_size for entry in [path, *path.rglob("*")] if entry.is_file()}


def _is_whole(path: Path) -> bool:
    """Whether an entry has the files that it was built with, at their sizes. Release 0.3 did not list those."""
    listed = path.with_name(f"{path.name}.sizes")
    return not listed.exists() or json.loads(listed.read_text()).items() <= _sizes(path).items()


def _opened[T](path: Path, open_entry: Callable[[Path], T]) -> T | None:
    """Opens a cache entry. Returns None if it is missing or damaged."""
    try:
        if not path.exists() or not _is_whole(path):
            return None
        entry = open_entry(path)
    except _DAMAGE:
        return None
    with suppress(OSError):
        path.with_name(f"{path.name}.lock").touch()  # pruning goes by the last use
    return entry


def _build_in_place(path: Path, build: Callable[[Path], object]) -> None:
    """Builds an entry in a staging folder, and then moves it to `path`, in place of any damaged one."""
    staging = path.with_name(f"{path.name}.partial")
    built = staging / path.name
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        build(built)
        with suppress(FileNotFoundError):
            path.rename(staging / "damaged")
        path.with_name(f"{path.name}.sizes").write_text(json.dumps(_sizes(built)))
        built.rename(path)
    finally:
        shutil.rmtree(staging)


@overload
def build_once(name: str, build: Callable[[Path], object], *, folder: Path | None = ...) -> Path: ...


@overload
def build_once[T](
    name: str,
    build: Callable[[Path], object],
    open_entry: Callable[[Path], T],
    folder: Path | None = ...,
    prepare: Callable[[], object] = ...,
) -> T: ...


def build_once(
    name: str,
    build: Callable[[Path], object],
    open_entry: Callable[[Path], object] = Path,
    folder: Path | None = None,
    prepare: Callable[[], object] = lambda: None,
) -> object:
    """Returns the cached file or folder `name`, opened by `open_entry`. If it is missing, `build` first writes it.

    One process builds it, and it appears only when it is whole. One that is damaged, or for which `open_entry` gives
    None, is built again. Every process that lacks it calls `prepare` before it waits for its turn.
    """
    folder = folder or cache_folder()
    path = folder / name
    lock = folder / f"{name}.lock"
    entry = _opened(path, open_entry)
    if entry is not None:
        return entry
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.touch()
    except OSError as error:
        if not is_read_only(error):
            raise
        return build_once(name, build, open_entry, Path(spare_folder(folder).name))
    prepare()
    with FileLock(lock):
        entry = _opened(path, open_entry)  # another process may have built it meanwhile
        if entry is not None:
            return entry
        _build_in_place(path, build)
    return open_entry(path)
