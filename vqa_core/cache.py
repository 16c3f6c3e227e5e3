"""Where prepared data lives: outside the data folder, which may be read-only."""

import os
import shutil
from collections.abc import Callable, Iterable
from hashlib import sha256
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from vqa_core.errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("COMPVQA_CACHE") or user_cache_path("compvqa"))


def digest(*parts: object) -> str:
    return sha256(repr(parts if len(parts) > 1 else parts[0]).encode()).hexdigest()[:16]


def fingerprint(paths: Iterable[Path]) -> str:
    """Changes when one of the files is moved, resized or written to."""
    stats = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return digest(stats)


def build_once(name: str, build: Callable[[Path], object]) -> Path:
    """The cached file or folder `name`. One process builds it, and it appears only when it is whole."""
    folder = cache_folder()
    path, staging = folder / name, folder / f"{name}.partial"
    if path.exists():
        return path
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.lock").touch()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Set COMPVQA_CACHE to another folder.") from None
    with FileLock(folder / f"{name}.lock"):
        if not path.exists():
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                build(staging / name)
                (staging / name).rename(path)
            finally:
                shutil.rmtree(staging)
    return path
