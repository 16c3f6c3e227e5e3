"""`cache`: shows the cache's size, and prunes it."""

import re
from collections.abc import Sequence

from compvqa.machine import disk_cache
from vqa_core.errors import InputError
from vqa_core.io.cache import cache_folder

DEFAULT_DAYS = 30


def cache(arguments: Sequence[str]) -> str:
    """Returns the size of each kind of entry. With `prune`, it first removes those that have not been used lately."""
    folder = cache_folder()
    lines = []
    if arguments:
        prune = re.fullmatch(r"prune(?: days=(?P<days>\d+))?", " ".join(arguments))
        if not prune:
            raise InputError("Write `cache` to see its size, or `cache prune [days=N]`.")
        days = int(prune["days"] or DEFAULT_DAYS)
        freed = disk_cache.prune(folder, days)
        lines.append(f"Removed {freed / 1e6:,.1f} MB that had not been used for {days} days.")
    sizes = disk_cache.sizes_by_kind(folder)
    lines += [f"{size / 1e6:>12,.1f} MB  {kind}" for kind, size in sizes.most_common()]
    lines.append(f"{sizes.total() / 1e6:>12,.1f} MB  in all, in {folder}")
    return "\n".join(lines)
