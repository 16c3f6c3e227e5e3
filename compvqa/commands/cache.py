"""Shows the cache's size, and prunes it."""

import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from vqa_core.errors import InputError
from vqa_core.io.cache import cache_folder

_ENTRY = re.compile(r"([a-z0-9-]+?)(-v\d+)?-([0-9a-f]{16}|\d+-\d+-\d+)(-[0-9a-f]{16})?(\.h5)?(\.partial)?")
"""The folder may hold files of the user's too, so only these names are ours."""
_REPLIES = {"local-replies-v1": "local models' replies", "replies-v1": "servers' replies"}
_KEPT = ("servers' replies", "toy")
DAYS = 30


def _entries(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.glob("*")):
        if path.name in _REPLIES:
            yield from ((_REPLIES[path.name], reply) for reply in path.glob("*/*"))
        elif named := _ENTRY.fullmatch(path.name):
            yield named[1], path


def _size(path: Path) -> int:
    return sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())


def _remove_if_unused(path: Path, since: float) -> bool:
    """An entry's lock is touched whenever it is used, and held while it is built."""
    if not _ENTRY.fullmatch(path.name):  # a reply
        if is_old := path.stat().st_mtime <= since:
            path.unlink()
        return is_old
    lock = path.with_name(f"{path.name.removesuffix('.partial')}.lock")
    if (lock if lock.exists() else path).stat().st_mtime <= since:
        with suppress(Timeout), FileLock(lock, timeout=0):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
            path.with_name(f"{path.name}.sizes").unlink(missing_ok=True)
            return True
    return False


def cache(arguments: Sequence[str]) -> str:
    """Pruning leaves a server's replies, which cost money, and the toy set, on which runs may rest."""
    if not (asked := re.fullmatch(r"(prune(?: days=(\d+))?)?", " ".join(arguments))):
        raise InputError("Write `cache` to see its size, or `cache prune [days=N]`.")
    folder, since = cache_folder(), time.time() - 86_400 * int(asked[2] or DAYS)
    sizes, freed = Counter[str](), 0
    for kind, path in _entries(folder):
        size = _size(path)
        if asked[1] and kind not in _KEPT and _remove_if_unused(path, since):
            freed += size
        else:
            sizes[kind] += size
    lines = [f"Removed {freed / 1e6:,.1f} MB that had not been used for {asked[2] or DAYS} days."] if asked[1] else []
    lines += [f"{size / 1e6:>12,.1f} MB  {kind}" for kind, size in sizes.most_common()]
    return "\n".join([*lines, f"{sizes.total() / 1e6:>12,.1f} MB  in all, in {folder}"])
