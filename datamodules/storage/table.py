"""Records by id, kept on disk and decoded one at a time, so that they cost a process no memory of its own."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

FORMAT = 1


def write_table(folder: Path, rows: Iterable[tuple[str, Any]]) -> None:
    """`rows.bin` has the records end to end, as MessagePack. The arrays say where each ends, and what its id is."""
    folder.mkdir()
    keys, ends, encoder = [], array("q", [0]), msgspec.msgpack.Encoder()
    with (folder / "rows.bin").open("wb") as file:
        for key, record in rows:
            keys.append(key.encode())
            ends.append(ends[-1] + file.write(encoder.encode(record)))
        file.write(b"\0")  # an empty file cannot be mapped
    ids = np.array(keys, bytes)
    for name, values in {"ends": np.array(ends), "ids": ids, "order": ids.argsort(kind="stable")}.items():
        np.save(folder / f"{name}.npy", values)


def merge_tables(folder: Path, parts: Iterable[Path]) -> None:
    tables: Iterator[Table[msgspec.Raw]] = (Table(part, msgspec.Raw) for part in parts)
    write_table(folder, ((key, table.at(row)) for table in tables for row, key in enumerate(table)))


class Table[T](Mapping[str, T]):
    """The record that was last asked for is kept, since an image's questions come one after another."""

    def __init__(self, folder: Path, schema: Any) -> None:
        self.folder, self.schema = folder, schema
        self._decode = msgspec.msgpack.Decoder(schema).decode
        self._rows = np.memmap(folder / "rows.bin", mode="r").data
        ends, self._ids, self.rows_by_id = (
            np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in ("ends", "ids", "order")
        )
        self._ends, self._order = ends.data, self.rows_by_id.data  # these give plain ints, which is quicker
        self._last: tuple[str, T] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker maps the files itself, and is sent no copy."""
        return Table, (self.folder, self.schema)

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids())

    def __contains__(self, key: object) -> bool:
        return self.row_of(str(key)) is not None

    def __getitem__(self, key: str) -> T:
        if self._last is None or self._last[0] != key:
            if (row := self.row_of(key)) is None:
                raise KeyError(key)
            self._last = key, self.at(row)
        return self._last[1]

    def ids(self, rows: Any = None) -> list[str]:
        return [key.decode() for key in (self._ids if rows is None else self._ids[rows]).tolist()]

    def repeated(self) -> set[str]:
        ordered = self._ids[self.rows_by_id]
        return {key.decode() for key in ordered[1:][ordered[1:] == ordered[:-1]]}

    def row_of(self, key: str) -> int | None:
        wanted, ids = key.encode(), self._ids
        if len(wanted) > ids.itemsize:  # NumPy would widen, and so copy, all the ids
            return None
        place = int(ids.searchsorted(wanted, sorter=self.rows_by_id))
        return self._order[place] if place < len(ids) and ids[self._order[place]] == wanted else None

    def at(self, row: int) -> T:
        return self._decode(self._rows[self._ends[row] : self._ends[row + 1]])
