"""Processes share the work on a cache entry. Here they are threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest

from datamodules.storage.table import Table, merge_tables, write_table
from lightning_modules import shards
from lightning_modules.shards import Shards


@pytest.mark.parametrize(("ranks", "builders"), [((0, 1, 2), [0, 0, 0, 0, 1, 1, 1]), ((1,), [1] * 7)])
def test_each_builds_whole_batches_and_one_that_is_alone_builds_all(monkeypatch, tmp_path, ranks, builders):
    own, side_by_side = threading.local(), threading.Barrier(len(set(builders)), timeout=30)
    group = SimpleNamespace(is_initialized=lambda: True, get_world_size=lambda: 3, get_rank=lambda: own.rank)
    monkeypatch.setattr(shards, "distributed", group)
    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path))
    begun = threading.Event()

    def build(path, rows):
        side_by_side.wait()
        begun.set()
        write_table(path, ((str(row), own.rank) for row in range(7)[rows]))

    def work(rank):
        own.rank = rank
        if rank == 2:  # it has no shard, and would take another's if it came first
            begun.wait(30)
        return shards.Shards("entry", 7, 2, build, merge_tables).entry(partial(Table, schema=int))

    with ThreadPoolExecutor(3) as pool:
        for table in pool.map(work, ranks):
            assert list(table.items()) == [(str(row), rank) for row, rank in enumerate(builders)]
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["entry"]


def test_a_process_that_comes_late_leaves_no_shard(tmp_path, monkeypatch):
    def build(path, rows):
        path.write_text("own")
        (tmp_path / "entry").write_text("merged by another")

    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path))
    for name, value in {"is_initialized": True, "get_world_size": 2, "get_rank": 1}.items():
        monkeypatch.setattr(f"torch.distributed.{name}", lambda value=value: value)
    assert Shards("entry", 4, 2, build, None).entry(lambda path: path.read_text()) == "merged by another"
    assert not any(path.is_dir() for path in tmp_path.glob("shard-*"))
