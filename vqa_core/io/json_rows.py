"""Rows from JSON and from JSON Lines, whichever of the two a file's name claims."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import ijson

from vqa_core.errors import InputError
from vqa_core.io.cells import Row
from vqa_core.io.columns import Fields
from vqa_core.io.text import open_text, read_text
from vqa_core.limits import TOO_DEEP

STREAMED_BYTES = 32_000_000
"""A larger list is decoded a record at a time. That takes strict JSON in UTF-8, without Python's NaN."""


def is_json(path: Path) -> bool:
    """Whether a file that is not empty is named as JSON, or starts as JSON does."""
    start = _start(path)
    is_named_so = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    return bool(start) and (is_named_so or bool(re.match(r"\{|\[\s*[\[{\]]", start)))


def _start(path: Path) -> str:
    with open_text(path) as file:
        return file.read(4096).lstrip()


def json_rows(path: Path, fields: Fields, headless: Sequence[str] = ()) -> Iterator[Row]:
    """Yields the records. `headless` names the two columns of an object that maps ids to plain values."""
    is_list = _start(path).startswith("[")
    if not is_list and _is_lines(path):
        yield from _lines(path)
        return
    if is_list and path.stat().st_size > STREAMED_BYTES:
        records: Iterable[object] = _streamed(path)
    else:
        records = _records_in(path, _decoded(str(path), read_text(path)), fields, headless)
    for number, record in enumerate(records, 1):
        yield _row(path, f"record {number}", record)


def _is_lines(path: Path) -> bool:
    """Whether a file is JSON Lines: its first line ends an object, and its second starts one."""
    with open_text(path) as file:
        lines = list(islice(filter(None, map(str.strip, file)), 2))
    return len(lines) == 2 and lines[0].endswith("}") and lines[1].startswith("{")


def _lines(path: Path) -> Iterator[Row]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield _row(path, f"line {number}", _decoded(f"{path}, line {number},", line.strip()))


def _streamed(path: Path) -> Iterator[object]:
    """Yields the items of a file's list without holding all of them in memory."""
    with open_text(path) as file:
        try:
            yield from ijson.items(file.buffer, "item", use_float=True)
        except ijson.JSONError as error:
            raise InputError(f"{path} is not valid JSON: {str(error).splitlines()[0]}") from None


def _row(path: Path, place: str, record: object) -> Row:
    if not isinstance(record, dict):
        raise InputError(f"{path}, {place}: it must be an object with named fields.")
    return Row(place, record)


def _decoded(where: str, text: str) -> object:
    """Decodes JSON as Python writes it, and refuses an object that has two values for one key."""

    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        content: dict[str, object] = {}
        for key, value in pairs:
            if key in content and content[key] != value:
                raise InputError(f"{where} has the key `{key[:80]}` twice, with different values. Keep one.")
            content[key] = value
        return content

    try:
        return json.loads(text, object_pairs_hook=without_repeats, strict=False)
    except ValueError as error:
        raise InputError(f"{where} is not valid JSON: {error}.") from None
    except RecursionError:
        raise InputError(f"{where}: {TOO_DEEP}") from None


def _records_in(path: Path, content: object, fields: Fields, headless: Sequence[str]) -> Iterable[object]:
    """Finds the records in a JSON document: a list, a list under some key, an object keyed by id, or one record."""
    if not isinstance(content, dict):
        return content if isinstance(content, list) else [content]
    values = list(content.values())
    lists = {key: value for key, value in content.items() if isinstance(value, list) and value}
    lists = {key: value for key, value in lists.items() if isinstance(value[0], dict)}
    tables = [key for key, records in lists.items() if fields.is_header(records[0])]
    if len(tables) > 1:
        raise InputError(f"{path}: both `{tables[0]}` and `{tables[1]}` are such tables. Save each in its own file.")
    if tables:
        return lists[tables[0]]
    if fields.is_header(content):
        return _transposed(content) if all(isinstance(value, list | dict) for value in values) else [content]
    if lists:
        return max(lists.values(), key=len)
    if all(isinstance(value, dict) for value in values):
        return [{"id": key} | record for key, record in content.items()]
    return [dict(zip(headless, pair, strict=True)) for pair in content.items()] if headless else [content]


def _transposed(columns: dict[str, list[object] | dict[str, object]]) -> Iterable[dict[str, object]]:
    """Returns the records of an object of columns, which pandas writes by default."""
    records: dict[object, dict[str, object]] = {}
    for name, column in columns.items():
        for key, value in column.items() if isinstance(column, dict) else enumerate(column):
            records.setdefault(key, {})[name] = value
    return records.values()
