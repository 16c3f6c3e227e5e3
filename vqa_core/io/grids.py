"""Rows from the tables that are grids of cells under a header: CSV, TSV and spreadsheets."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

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


class _Header(NamedTuple):
    """A line, cut at one separator. `line` counts from 1, and is 0 for a file without a header."""

    line: int
    separator: str
    names: list[str]


def csv_rows(path: Path, fields: Fields, headless: Sequence[str] = ()) -> Iterator[Row]:
    """Yields the rows below the header. `headless` names the columns of a file that has that many and no header."""
    csv.field_size_limit(_LONGEST_CELL)
    with open_text(path) as file:
        top = list(islice(file, _ROWS_ABOVE_HEADER))
        header = _find_header(path, top, fields, headless)
        if header:
            lines = chain(top[header.line :], file)
            yield from _named(path, header.names, _parsed(path, lines, header))


def _find_header(path: Path, top: list[str], fields: Fields, headless: Sequence[str]) -> _Header | None:
    """Finds the header among a file's `top` lines, since a title may be above it. An empty file has none."""
    candidates = list(_possible_headers(top))
    if not candidates:
        return None
    headers = [each for each in candidates if fields.is_header(each.names)]
    if headers:
        return next((each for each in headers if len(each.names) > 1), headers[0])
    first_line = [each for each in candidates if each.line == candidates[0].line]
    for each in first_line:
        if len(each.names) == len(headless):
            return _Header(0, each.separator, list(headless))
    widest = max(first_line, key=lambda each: len(each.names))
    fields.check(f"{path}, row {widest.line},", widest.names)
    return None


def _possible_headers(lines: list[str]) -> Iterator[_Header]:
    """Yields each line that is not blank, cut at each separator in turn."""
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            reader = csv.reader([line[:_CHARACTERS_OF_A_HEADER]], delimiter=separator, skipinitialspace=True)
            names = [cell.strip() for cell in next(reader, [])]
            if any(names):
                yield _Header(number, separator, names)


def _parsed(path: Path, lines: Iterable[str], header: _Header) -> Iterator[Cells]:
    """Yields the rows in the `lines` below a header. A quote that would swallow later rows is refused."""
    separator = header.separator
    lines_of_row: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            lines_of_row.append(line)
            yield line

    reader = csv.reader(noted(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        number = header.line + reader.line_num + 1
        lines_of_row.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if len(lines_of_row) > 1 or lines_of_row[0].count('"') % 2:
                raise _unclosed_quote(path, number) from None
            cells = _with_quotes_as_text(lines_of_row[0], separator)
        if _are_whole_rows(lines_of_row, separator, len(header.names)):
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
    if not headers:
        first_filled = next(filter(any, chain.from_iterable(sheets.values())), None)
        if first_filled:
            fields.check(path, [cell_text(cell) for cell in first_filled])
        return
    title, number = headers.popitem()
    names = [cell_text(cell) for cell in sheets[title][number - 1]]
    yield from _named(path, names, enumerate(sheets[title][number:], number + 1))


def _sheets(path: Path) -> dict[str, Sequence[Sequence[object]]]:
    """Returns the cells of each visible sheet, by its title."""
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
