"""Records by id, kept on disk and decoded one at a time, so that they cost a process no memory of its own."""

import logging
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from vqa_core.io.cache import build_once, digest, fingerprint

FORMAT = 1
ANNOUNCED_BYTES = 50e6
"""Preparing a table from larger files is logged."""
log = logging.getLogger(__name__)


def write_table(folder: Path, rows: Iterable[tuple[str, object]]) -> None:
    """Writes records with their ids into a new folder.

    `rows.bin` has the records end to end, as MessagePack. `ends.npy` says where each ends, `ids.npy` has their ids, and
    `order.npy` has the rows in the order of their ids.
    """
    folder.mkdir()
    keys = []
    ends = array("q", [0])
    encoder = msgspec.msgpack.Encoder()
    with (folder / "rows.bin").open("wb") as file:
        for key, record in rows:
            keys.append(key.encode())
            size = file.write(encoder.encode(record))
            ends.append(ends[-1] + size)
        file.write(b"\0")  # an empty file cannot be mapped
    ids = np.array(keys, bytes)
    np.save(folder / "ends.npy", np.array(ends))
    np.save(folder / "ids.npy", ids)
    np.save(folder / "order.npy", ids.argsort(kind="stable"))


def merge_tables(folder: Path, parts: Iterable[Path]) -> None:
    """Writes one table with the rows of several, in order, without decoding them."""
    tables = (Table(part, msgspec.Raw) for part in parts)
    write_table(folder, ((key, table.at(row)) for table in tables for row, key in enumerate(table)))


def _mapped(path: Path) -> NDArray:
    return np.asarray(np.load(path, mmap_mode="r"))


class Table[T](Mapping[str, T]):
    """Reads what `write_table` wrote, as records of the type `schema`.

    The record that was last asked for by id is kept, since an image's questions come one after another.
    """

    def __init__(self, folder: Path, schema: type[T]) -> None:
        self.folder = folder
        self.schema = schema
        self.rows_by_id = _mapped(folder / "order.npy")
        self._ids = _mapped(folder / "ids.npy")
        self._decode = msgspec.msgpack.Decoder(schema).decode
        # A memoryview gives plain ints and bytes, which is quicker than indexing an array.
        self._rows = np.memmap(folder / "rows.bin", mode="r").data
        self._ends = _mapped(folder / "ends.npy").data
        self._order = self.rows_by_id.data
        self._last: tuple[str, T] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles the folder's path alone, so that a spawned worker maps the files itself."""
        return Table, (self.folder, self.schema)

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids())

    def __contains__(self, key: object) -> bool:
        return self.row_of(str(key)) is not None

    def __getitem__(self, key: str) -> T:
        if self._last is None or self._last[0] != key:
            row = self.row_of(key)
            if row is None:
                raise KeyError(key)
            self._last = (key, self.at(row))
        return self._last[1]

    def ids(self, rows: NDArray[np.int64] | None = None) -> list[str]:
        """Returns the ids of some rows, or of all."""
        encoded = self._ids if rows is None else self._ids[rows]
        return [key.decode() for key in encoded.tolist()]

    def repeated(self) -> set[str]:
        """Returns the ids that more than one row has."""
        ordered = self._ids[self.rows_by_id]
        return {key.decode() for key in ordered[1:][ordered[1:] == ordered[:-1]]}

    def row_of(self, key: str) -> int | None:
        """Finds an id's row by binary search."""
        wanted = key.encode()
        if len(wanted) > self._ids.itemsize:  # NumPy would widen, and so copy, all the ids
            return None
        place = int(self._ids.searchsorted(wanted, sorter=self.rows_by_id))
        if place == len(self._ids):
            return None
        row = self._order[place]
        return row if self._ids[row] == wanted else None

    def at(self, row: int) -> T:
        """Decodes the record in a row."""
        return self._decode(self._rows[self._ends[row] : self._ends[row + 1]])


def prepared_table[T](
    kind: str, code: str, sources: Sequence[Path], write: Callable[[Path], object], schema: type[T]
) -> Table[T]:
    """Returns a cached table, which `write` makes the first time.

    It is made again when the `sources` change, or `code`, which is a digest of what reads them.
    """

    def announce_and_write(folder: Path) -> None:
        if sum(path.stat().st_size for path in sources) > ANNOUNCED_BYTES:
            log.info("Preparing %s, once, into %s", sources[0], folder.parents[1])
        write(folder)

    name = f"{kind}-v{FORMAT}-{digest(code, fingerprint(sources))}"
    return build_once(name, announce_and_write, partial(Table, schema=schema))
