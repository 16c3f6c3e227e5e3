"""Sharing the work on one cache entry among a run's processes."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import distributed

from vqa_core.io.cache import build_once, cache_folder, digest, results_folder


@dataclass(frozen=True)
class Shards:
    """`build(path, rows)` makes the entry `name` from some of `count` rows, and `merge(path, shards)` joins those.

    A shard is whole batches, so the entry is what one process would make. The processes meet only at the cache's
    locks: the one that merges builds any shard that no other has begun.
    """

    name: str
    count: int
    batch_size: int
    build: Callable[[Path, slice], object]
    merge: Callable[[Path, list[Path]], object]

    @property
    def rows(self) -> list[slice]:
        """With `cache=false` the processes have no folder in common, and each does it all."""
        is_shared = distributed.is_initialized() and results_folder() == cache_folder()
        batches = -(-self.count // self.batch_size)
        size = max(-(-batches // (distributed.get_world_size() if is_shared else 1)), 1) * self.batch_size
        return [slice(start, start + size) for start in range(0, self.count, size)]

    def entry(self, open_entry: Callable[[Path], Any], finish: Callable[[Path], object] = lambda _: None) -> Any:
        """As `build_once` gives it. `finish` gets its path just before it appears."""

        def build(path: Path) -> None:
            self._build_whole(path)
            finish(path)

        own: list[Path] = []
        entry = build_once(self.name, build, open_entry, results_folder(), lambda: own.extend(self._build_own()))
        for shard in own if entry is not None else ():  # a late process builds one that has been merged already
            shutil.rmtree(shard.parent, ignore_errors=True)
        return entry

    def _build_own(self) -> list[Path]:
        rows = self.rows
        return [self._shard(each) for each in rows[distributed.get_rank() :][:1]] if len(rows) > 1 else []

    def _build_whole(self, path: Path) -> None:
        if len(self.rows) <= 1:
            self.build(path, slice(None))
            return
        self.merge(path, shards := [self._shard(rows) for rows in self.rows])
        for shard in shards:
            shutil.rmtree(shard.parent)

    def _shard(self, rows: slice) -> Path:
        def build(folder: Path) -> None:
            folder.mkdir()
            self.build(folder / self.name, rows)

        return build_once(f"shard-{digest(self.name, rows)}", build) / self.name
