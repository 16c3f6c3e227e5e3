"""The one reader of users' tables: CSV, TSV, JSON, JSON Lines, Parquet and spreadsheets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vqa_core.errors import InputError
from vqa_core.io.cache import build_once, digest, fingerprint
from vqa_core.io.cells import Row, cell_text
from vqa_core.io.columns import Fields
from vqa_core.io.embedded import with_photos_named
from vqa_core.io.grids import csv_rows, sheet_rows
from vqa_core.io.identity import code_digest
from vqa_core.io.json_rows import is_json, json_rows

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", *_SPREADSHEETS)
_PARQUET_BATCH_ROWS = 16
_PARQUET_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class UserTable:
    """A file's rows, with names in place of any photos in them. `names` are those of all its columns."""

    path: Path
    fields: Fields
    names: list[str]
    rows: list[Row]

    def where(self, row: Row) -> str:
        """Names a row for a message."""
        return f"{self.path}, {row.place}"

    def texts(self, column: str) -> list[str]:
        """Returns a column's cells as text, with an empty one for each row that lacks it."""
        return [cell_text(row.cells.get(column)) for row in self.rows]

    def column(self, field: str, meaning: Callable[[object], object] = cell_text) -> str | None:
        """Returns the column that holds a field, or None. Two that may hold it must have one `meaning` in each row."""
        candidates = self.fields.columns(field, self.names)
        if len(candidates) > 1:
            candidates = [name for name in candidates if any(self.texts(name))] or candidates
        for other in candidates[1:]:
            for row in self.rows:
                if meaning(row.cells.get(candidates[0])) != meaning(row.cells.get(other)):
                    raise self.fields.ambiguous(self.where(row), field, candidates[0], other)
        return candidates[0] if candidates else None


def id_column(shards: Sequence[UserTable]) -> str | None:
    """Returns the first column of ids in which none is missing or repeated, or else the first that has any."""
    names = shards[0].fields.columns("id", shards[0].names)
    ids = {name: [key for shard in shards for key in shard.texts(name)] for name in names}
    filled = [name for name in names if any(ids[name])]
    unique = [name for name in filled if len(set(ids[name]) - {""}) == len(ids[name])]
    return next(iter(unique or filled), None)


def stream_rows(path: Path, fields: Fields, headless: Sequence[str] = ()) -> Iterator[Row]:
    """Yields a file's rows as it reads them. `headless` names the columns of a file that does not name its own."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return _parquet_rows(path)
    if suffix in _SPREADSHEETS:
        return sheet_rows(path, fields)
    if is_json(path):
        return json_rows(path, fields, headless)
    return csv_rows(path, fields, headless)


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False) as file:
            batches = file.iter_batches(_PARQUET_BATCH_ROWS, use_threads=False)
            records = (record for batch in batches for record in batch.to_pylist())
            for number, record in enumerate(records, 1):
                yield Row(f"row {number}", record)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def read_table(path: Path, fields: Fields, headless: Sequence[str] = ()) -> UserTable:
    """Reads a file that has the columns which `fields` needs. Its text is held in memory, and its photos are not."""
    rows = []
    for place, cells in stream_rows(path, fields, headless):
        rows.append(Row(place, {name: with_photos_named(cell) for name, cell in cells.items()}))
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    if rows:
        fields.check(path, names)
    return UserTable(path, fields, names, rows)


def unpacked_photos(path: Path, fields: Fields) -> Path:
    """Returns a folder in the cache with the file's embedded photos, under the names that `read_table` gives them."""

    def unpack(folder: Path) -> None:
        def keep(name: str, content: bytes) -> None:
            if not (folder / name).exists():
                (folder / name).write_bytes(content)

        folder.mkdir()
        for row in stream_rows(path, fields):
            for cell in row.cells.values():
                with_photos_named(cell, keep)

    return build_once(f"photos-{digest(code_digest(with_photos_named), fingerprint([path]))}", unpack)
