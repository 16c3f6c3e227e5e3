"""Rows from the tables that are grids of cells under a header: CSV, TSV and spreadsheets."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from vqa_core.errors import InputError
from vqa_core.io.cells import Row, cell_text
from vqa_core.io.columns import Fields
from vqa_core.io.text import open_text

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
_CHARACTERS_OF_A_HEADER = 10_000
_LONGEST_CELL = 1 << 28
"""A cell may hold a photo in base64."""

Cells = tuple[int, Sequence[object]]
"""A row's number and its cells."""


def csv_rows(path: Path, fields: Fields, headless: Sequence[str] = ()) -> Iterator[Row]:
    """Yields the rows below the header. `headless` names the columns of a file that has that many and no header."""
    csv.field_size_limit(_LONGEST_CELL)
    with open_text(path) as file:
        top = list(islice(file, _ROWS_ABOVE_HEADER))
        header = _find_header(path, top, fields, headless)
        if header:
            number, separator, names = header
            lines = chain(top[number:], file)
            yield from _named(path, names, _parsed(path, lines, number, separator, len(names)))


def _find_header(
    path: Path, top: list[str], fields: Fields, headless: Sequence[str]
) -> tuple[int, str, list[str]] | None:
    """Returns the header's line, its separator and its names, or None for an empty file. A title may be above it."""
    readings = []
    for number, line in enumerate(top, 1):
        for separator in _SEPARATORS:
            reader = csv.reader([line[:_CHARACTERS_OF_A_HEADER]], delimiter=separator, skipinitialspace=True)
            readings.append((number, separator, [cell.strip() for cell in next(reader, [])]))
    readings = [reading for reading in readings if any(reading[2])]
    if not readings:
        return None
    headers = [reading for reading in readings if fields.is_header(reading[2])]
    headers = [reading for reading in headers if len(reading[2]) > 1] or headers
    if headers:
        return headers[0]
    first_line = [reading for reading in readings if reading[0] == readings[0][0]]
    for _, separator, cells in first_line:
        if len(cells) == len(headless):
            return 0, separator, list(headless)
    number, _, names = max(first_line, key=lambda reading: len(reading[2]))
    fields.check(f"{path}, row {number},", names)
    return None


def _parsed(path: Path, lines: Iterable[str], above: int, separator: str, width: int) -> Iterator[Cells]:
    """Yields the rows in `lines`, which come after `above` lines of the file."""
    lines_of_row: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            lines_of_row.append(line)
            yield line

    reader = csv.reader(noted(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        number = above + reader.line_num + 1
        lines_of_row.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if len(lines_of_row) > 1 or lines_of_row[0].count('"') % 2:
                raise _unclosed_quote(path, number) from None
            cells = _with_quotes_as_text(lines_of_row[0], separator)
        if _are_whole_rows(lines_of_row, separator, width):
            raise _unclosed_quote(path, number)
        yield number, cells


def _with_quotes_as_text(line: str, separator: str) -> list[str]:
    """Reads a typed row such as `"Stop" is on which sign?`, whose quotes do not wrap a whole cell."""
    return [re.sub(r'^"([^"]*)"$', r"\1", cell.strip()) for cell in line.split(separator)]


def _are_whole_rows(lines: list[str], separator: str, width: int) -> bool:
    """Tells whether the lines of one row would each be a row but for a stray quote, which a later one has closed."""
    lines = [line for line in lines if line.strip()]
    if len(lines) < 2:
        return False
    outside_prose = re.compile(re.escape(separator) + "(?! )")
    if all(len(outside_prose.findall(line)) == width - 1 for line in lines):
        return True
    are_typed_with_spaces = all(line.count(separator) == line.count(f"{separator} ") == width - 1 for line in lines)
    return are_typed_with_spaces and width > 2


def _unclosed_quote(path: Path, number: int) -> InputError:
    return InputError(
        f"{path}, line {number}: a quote opens a cell and is not closed at its end, so the rows below would be read "
        'as part of that cell. Close it, and write a quote inside a cell as "".'
    )


def sheet_rows(path: Path, fields: Fields) -> Iterator[Row]:
    """Yields the rows of the one visible sheet that has the header."""
    sheets = _sheets(path)
    headers: dict[str, int] = {}
    for title, grid in sheets.items():
        for number, cells in enumerate(grid[:_ROWS_ABOVE_HEADER], 1):
            if fields.is_header([cell_text(cell) for cell in cells]):
                headers.setdefault(title, number)
    if len(headers) > 1:
        first, second, *_ = headers
        raise InputError(
            f"{path}: both the sheets `{first}` and `{second}` are such tables. Save each in its own file."
        )
    for title, number in headers.items():
        names = [cell_text(cell) for cell in sheets[title][number - 1]]
        yield from _named(path, names, enumerate(sheets[title][number:], number + 1))
    if not headers:
        filled = (cells for grid in sheets.values() for cells in grid if any(cells))
        for cells in islice(filled, 1):
            fields.check(path, [cell_text(cell) for cell in cells])


def _sheets(path: Path) -> dict[str, Sequence[Sequence[object]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            titles = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in titles]
            return {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path} as a spreadsheet: {error}.") from None


def _named(path: Path, header: list[str], grid: Iterable[Cells]) -> Iterator[Row]:
    """Gives cells their columns' names. Blank rows, and repeats of the header, are skipped."""
    names = _distinct(header)
    for number, cells in grid:
        cells = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
        if all(cell == "" for cell in cells) or cells == header:
            continue
        if any(cells[len(names) :]):
            raise InputError(f"{path}, row {number}: more cells than columns. Put text with a separator in quotes.")
        padded = cells + [""] * len(names)
        yield Row(f"row {number}", {name: cell for name, cell in zip(names, padded, strict=False) if name})


def _distinct(header: list[str]) -> list[str]:
    """Calls a second `answer` column `answer.1`, as pandas does."""
    seen: Counter[str] = Counter()
    names = []
    for name in header:
        names.append(f"{name}.{seen[name]}" if name and seen[name] else name)
        seen[name] += 1
    return names
