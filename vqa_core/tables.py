"""Records in a CSV, JSON or JSON Lines file, as people and other tools save them."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from vqa_core.errors import InputError
from vqa_core.files import decode_json, decode_json_lines, read_text

Fields = list[tuple[str, Any]]
"""A record's names and values. A name may come twice."""
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 20


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their numbers. Quotes that do not wrap a whole cell are text."""
    place = 0
    while place < len(lines):
        rest = (lines[index] + "\n" for index in range(place, min(place + 50, len(lines))))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells, length = next(reader), reader.line_num
        except csv.Error:
            cells, length = [re.sub(r'^\s*"([^"]*)"\s*$', r"\1", cell) for cell in lines[place].split(separator)], 1
        if "".join(cells).strip():
            yield place + 1, [cell.strip() for cell in cells]
        place += length


def _csv_records(
    path: Path, text: str, is_header: Callable[[list[str]], bool], usual: list[str]
) -> Iterator[tuple[str, Fields]]:
    lines = re.split(r"\r\n?|\n", text)
    starts = [
        (separator, row) for separator in _SEPARATORS for row in islice(_rows(lines, separator), _ROWS_ABOVE_HEADER)
    ]
    found = [(number, separator, cells) for separator, (number, cells) in starts if is_header(cells)]
    found = found or [(0, separator, usual) for separator, (_, cells) in starts if usual and len(cells) == len(usual)]
    if starts and not found:
        named = max((cells for _, (number, cells) in starts if number == starts[0][1][0]), key=len)
        raise HeaderError(f"{path}, row {starts[0][1][0]}: its columns are {', '.join(named)[:200]}")
    for start, separator, names in found[:1]:
        for number, cells in _rows(lines, separator):
            if number > start and cells != names:
                if any(cells[len(names) :]):
                    raise InputError(
                        f"{path}, row {number}: more cells than columns. Put text with '{separator}' in quotes."
                    )
                yield f"row {number}", list(zip(names, cells + [""] * len(names), strict=False))


class HeaderError(InputError):
    """No row names the columns that are needed."""


def read_records(
    path: Path, is_header: Callable[[list[str]], bool], usual: list[str] | None = None
) -> Iterator[tuple[str, Fields]]:
    """Each record's place in the file, and its fields. Rows above a CSV file's header, such as a title, are skipped.

    `usual` are the columns of a CSV file without a header, and of a JSON object from ids to plain values.
    """
    text = read_text(path)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers") or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as CSV.")
    if not re.match(r"\s*(\{|\[\s*[\[{\]])", text):
        yield from _csv_records(path, text, is_header, usual or [])
        return
    if re.match(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{", text) or (
        path.suffix.lower() == ".jsonl" and text.lstrip()[0] == "{"
    ):
        yield from ((f"line {n}", list(row.items())) for n, row in decode_json_lines(path, text, dict[str, Any]))
        return
    content = decode_json(path, text, list[dict[str, Any]] | dict[str, Any])
    if isinstance(content, dict):
        with suppress(StopIteration):  # one list of records under some name, beside notes
            content = next(
                v
                for v in content.values()
                if v and isinstance(v, list) and all(isinstance(r, dict) for r in v) and not is_header(list(content))
            )
    if isinstance(content, dict):
        is_mapping = usual and not is_header(list(content))
        content = [dict(zip(usual or (), pair, strict=True)) for pair in content.items()] if is_mapping else [content]
    yield from ((f"record {number}", list(row.items())) for number, row in enumerate(content, 1))


def plain_name(name: str) -> str:
    """`Question ID`, `question_id` and `questionId` are one name."""
    return re.sub(r"[\W_]", "", name.lower())


def cell_text(value: Any) -> str:
    """A spreadsheet may write 3 as 3.0."""
    if isinstance(value, dict | list):
        return msgspec.json.encode(value).decode()
    return "" if value is None else re.sub(r"^(\d+)[.,]0+$(?<!,000)", r"\1", str(value).strip())
