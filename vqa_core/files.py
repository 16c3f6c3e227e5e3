"""Reading users' files, with errors that name the file, and writing files whole."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import msgspec

from vqa_core.errors import InputError


@contextmanager
def write_whole(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete. A job that is killed leaves what was there."""
    staging = path.with_name(f".{uuid4().hex}.partial")
    try:
        with staging.open("wb") as file:
            yield file
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_json(path: Path, schema: Any) -> Any:
    return decode_json(path, read_text(path), schema)


def decode_json(path: Path, text: str, schema: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} does not have the expected layout: {error}. See docs/data.md.") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}. If it was cut off, fetch it again.") from None


def read_json_lines(path: Path, schema: Any) -> list[Any]:
    records, decoder = [], msgspec.json.Decoder(schema, strict=False)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            records += [decoder.decode(line)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise InputError(f"{path}, line {number}: {error}. See docs/data.md.") from None
    return records


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """A CSV file's rows that are not blank, with their lines. A spreadsheet may use commas, semicolons or tabs."""
    text = read_text(path)
    first = next((line for line in text.splitlines() if line.strip(" ,;\t")), "")
    rows = csv.reader(StringIO(text), delimiter=max(",;\t", key=first.count), skipinitialspace=True, strict=True)
    try:
        yield from ((rows.line_num, [cell.strip() for cell in row]) for row in rows if "".join(row).strip())
    except csv.Error as error:
        raise InputError(f"{path}, row {rows.line_num}: {error}.") from None
