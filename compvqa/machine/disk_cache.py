"""Measures and prunes the cache folder."""

import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

_ENTRY = re.compile(r"(?P<kind>[a-z0-9-]+?)(-v\d+)?-([0-9a-f]{16}|\d+-\d+-\d+)(-[0-9a-f]{16})?(\.h5)?(\.partial)?")
"""The folder may hold files of the user's too, so only these names are ours."""
_REPLY_FOLDERS = {"local-replies-v1": "local models' replies", "replies-v1": "servers' replies"}
_NEVER_PRUNED = ("servers' replies", "toy")
"""A server's replies cost money, and runs may rest on the toy set."""
_SECONDS_PER_DAY = 86_400


def sizes_by_kind(folder: Path) -> Counter[str]:
    """Returns the bytes that each kind of entry takes."""
    sizes = Counter[str]()
    for kind, path in _entries(folder):
        sizes[kind] += _size(path)
    return sizes


def prune(folder: Path, days: int) -> int:
    """Removes the entries that have not been used for this many days, and returns the bytes that were freed."""
    cutoff = time.time() - days * _SECONDS_PER_DAY
    freed = 0
    for kind, path in _entries(folder):
        if kind in _NEVER_PRUNED:
            continue
        size = _size(path)
        remove_if_unused = _remove_old_reply if kind in _REPLY_FOLDERS.values() else _remove_old_entry
        if remove_if_unused(path, cutoff):
            freed += size
    return freed


def _entries(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yields the kind and the path of each entry. Each stored reply is an entry of its own."""
    for path in sorted(folder.glob("*")):
        entry = _ENTRY.fullmatch(path.name)
        if path.name in _REPLY_FOLDERS:
            for reply in path.glob("*/*"):
                yield _REPLY_FOLDERS[path.name], reply
        elif entry:
            yield entry["kind"], path


def _size(path: Path) -> int:
    return sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())


def _remove_old_reply(path: Path, cutoff: float) -> bool:
    """Removes a reply that was last used before `cutoff`, and returns whether it did."""
    if path.stat().st_mtime > cutoff:
        return False
    path.unlink()
    return True


def _remove_old_entry(path: Path, cutoff: float) -> bool:
    """Removes an entry that was last used before `cutoff`, and returns whether it did.

    An entry's lock is touched whenever it is used, and held while it is built.
    """
    lock = path.with_name(f"{path.name.removesuffix('.partial')}.lock")
    last_used = (lock if lock.exists() else path).stat().st_mtime
    if last_used > cutoff:
        return False
    try:
        with FileLock(lock, timeout=0):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
            path.with_name(f"{path.name}.sizes").unlink(missing_ok=True)
    except Timeout:
        return False
    return True
