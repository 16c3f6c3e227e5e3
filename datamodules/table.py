"""Records by id, kept on disk and decoded one at a time, so that they cost a process no memory of its own."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

FORMAT = 1
T = TypeVar("T")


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


class Table(Mapping[str, T]):
    def __init__(self, folder: Path, schema: Any) -> None:
        self.folder, self.schema = folder, schema
        self._decode = msgspec.msgpack.Decoder(schema).decode
        self._rows = np.memmap(folder / "rows.bin", mode="r").data
        self._ends, self._ids, self.rows_by_id = (
            np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in ("ends", "ids", "order")
        )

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
        if (row := self.row_of(key)) is None:
            raise KeyError(key)
        return self.at(row)

    def ids(self, rows: Any = None) -> list[str]:
        return [key.decode() for key in (self._ids if rows is None else self._ids[rows]).tolist()]

    def repeated(self) -> set[str]:
        ordered = self._ids[self.rows_by_id]
        return {key.decode() for key in ordered[1:][ordered[1:] == ordered[:-1]]}

    def row_of(self, key: str) -> int | None:
        wanted = key.encode()
        # A longer key would make NumPy widen, and so copy, all the ids.
        place = self._ids.searchsorted(np.array(wanted, self._ids.dtype), sorter=self.rows_by_id)
        return (
            int(self.rows_by_id[place]) if place < len(self) and self._ids[self.rows_by_id[place]] == wanted else None
        )

    def at(self, row: int) -> T:
        return self._decode(self._rows[self._ends[row] : self._ends[row + 1]])
