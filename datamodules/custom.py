"""A user's own questions and photos, in a CSV or JSON Lines file."""

import csv
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from datamodules.base import Photos
from datamodules.gqa import GQADataModule
from datamodules.gqa_files import tidy
from datamodules.gqa_images import GQAImages
from datamodules.prepared import Questions
from vqa_core.errors import InputError
from vqa_core.files import read_json_lines, read_text
from vqa_core.question import Question

BETWEEN_PHOTOS = " | "
"""An image id is the path of a question's photo, or those of its two."""
_SUFFIXES = (".csv", ".tsv", ".jsonl")
_YES_NO = {"true": "yes", "false": "no"}


class _Row(Struct):
    question: Annotated[str, Meta(pattern=r"\S")]
    image: str | int
    image2: str | int | None = None
    answer: str | bool | int | float | None = None
    id: str | int | None = None


def _table(path: Path) -> Iterator[tuple[int, dict[Any, Any]]]:
    """Each row's line and cells. A spreadsheet may separate its cells by commas, semicolons or tabs."""
    if path.suffix.lower() == ".jsonl":
        yield from enumerate(read_json_lines(path, dict[str, Any]), 1)
        return
    text = read_text(path)
    header = next((line for line in text.splitlines() if line.strip(" ,;\t")), "")
    rows = csv.reader(StringIO(text), delimiter=max(",;\t", key=header.count), skipinitialspace=True, strict=True)
    try:
        filled = (row for row in rows if any(cell.strip() for cell in row))
        names = next(filled, [])
        for row in filled:
            if any(cell.strip() for cell in row[len(names) :]):
                raise csv.Error("more cells than the header has. Put text with commas in quotes")
            yield rows.line_num, dict(zip(names, row, strict=False))
    except csv.Error as error:
        raise InputError(f"{path}, row {rows.line_num}: {error}.") from None


def _read(path: Path) -> Iterator[Question]:
    for number, (line, cells) in enumerate(_table(path), 1):
        given = {name.strip().lower(): cell for name, cell in cells.items() if cell is not None and str(cell).strip()}
        try:
            row = msgspec.convert(given, _Row)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}, row {line}: {error}. See docs/data.md.") from None
        images = (str(image).strip().replace("\\", "/") for image in (row.image, row.image2) if image is not None)
        answer = None if row.answer is None else tidy(str(row.answer))
        key = str(number if row.id is None else row.id).strip()
        yield Question(
            key, BETWEEN_PHOTOS.join(images), " ".join(row.question.split()), _YES_NO.get(answer or "", answer)
        )


class CustomDataModule(GQADataModule):
    """`root` is the file, or a folder with one such file. Photos' paths start from there."""

    photo_source = ""

    def __init__(self, *, root: str | Path, **options: Any) -> None:
        root = Path(root).expanduser()
        super().__init__(root=root.parent if root.is_file() else root, **options)
        files = [root] if root.is_file() else [p for p in sorted(root.iterdir()) if p.suffix.lower() in _SUFFIXES]
        if len(files) != 1 or files[0].suffix.lower() not in _SUFFIXES:
            raise InputError(f"data.root={root} must be one .csv or .jsonl file, or a folder with just one.")
        self.path = files[0]

    def read_questions(self, split: str) -> Questions:
        return Questions.prepared("custom", self.folder.noted(self.path.name, [self.path]), lambda: _read(self.path))

    def photos(self, split: str) -> Photos:
        """Where no file has the very name, letter case and the extension may differ."""
        listings: dict[Path, dict[str, Path]] = {}

        def find(name: str) -> Path | None:
            for path in (self.root / Path(name).expanduser(), self.root / "images" / name):
                if path.is_file():
                    return path
                if path.parent not in listings:
                    files = sorted(path.parent.glob("*.*"))
                    listings[path.parent] = {key.lower(): file for file in files for key in (file.stem, file.name)}
                if found := listings[path.parent].get(path.name.lower()):
                    return found
            return None

        found = {key: [find(name) for name in key.split(BETWEEN_PHOTOS)] for key in self.image_ids(split)}
        return {key: tuple(filter(None, paths)) for key, paths in found.items() if all(paths)}


class CustomImages(GQAImages, CustomDataModule):
    pass
