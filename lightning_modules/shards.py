"""Sharing the work on one cache entry among a run's processes."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torch import distributed

from vqa_core.io.cache import build_once, cache_folder, digest, results_folder


@dataclass(frozen=True)
class Shards:
    """The cache entry `name`, of whose `count` rows each process builds a share.

    `build(path, rows)` writes some of the rows, and `merge(path, shards)` joins what it wrote. A single process builds
    all the rows at once, and merges nothing.

    A shard is whole batches, so the entry is what one process would make. The processes meet only at the cache's
    locks: the one that merges builds any shard that no other has begun.
    """

    name: str
    count: int
    batch_size: int
    build: Callable[[Path, slice], object]
    merge: Callable[[Path, list[Path]], object]

    def entry[T](self, open_entry: Callable[[Path], T]) -> T:
        """Returns the entry as `open_entry` gives it, and builds it first if the cache lacks it."""
        shares = self._shares()
        if len(shares) <= 1:
            return build_once(self.name, lambda path: self.build(path, slice(None)), open_entry, results_folder())
        own_shards = []

        def build_own_shard() -> None:
            if distributed.get_rank() < len(shares):
                own_shards.append(self._shard(shares[distributed.get_rank()]))

        def merge_all(path: Path) -> None:
            shards = [self._shard(rows) for rows in shares]
            self.merge(path, shards)
            _remove(shards)

        entry = build_once(self.name, merge_all, open_entry, results_folder(), prepare=build_own_shard)
        if entry is not None:  # a late process builds a shard that has been merged already
            _remove(own_shards)
        return entry

    def _shares(self) -> list[slice]:
        """Returns each process's rows. With `cache=false` they have no folder in common, so each builds them all."""
        is_shared = distributed.is_initialized() and results_folder() == cache_folder()
        processes = distributed.get_world_size() if is_shared else 1
        batches = max(math.ceil(self.count / self.batch_size), 1)
        size = math.ceil(batches / processes) * self.batch_size
        return [slice(start, start + size) for start in range(0, self.count, size)]

    def _shard(self, rows: slice) -> Path:
        """Returns the path of a shard, which is built once. It has a folder, so `build` may write beside it."""

        def build(folder: Path) -> None:
            folder.mkdir()
            self.build(folder / self.name, rows)

        return build_once(f"shard-{digest(self.name, rows)}", build) / self.name


def _remove(shards: list[Path]) -> None:
    for shard in shards:
        shutil.rmtree(shard.parent, ignore_errors=True)
