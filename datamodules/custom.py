"""A user's own questions and photos, in a CSV or JSON Lines file."""

import random
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from datamodules.gqa_formats import tidy
from datamodules.reader import TRAIN, Photos, Reader
from vqa_core.errors import InputError, require_choice
from vqa_core.files import read_json_lines, read_rows
from vqa_core.metrics.gqa import GQAMetrics
from vqa_core.program import parse_program
from vqa_core.question import Choices, Question

BETWEEN_PHOTOS = " | "
"""An image id is the path of a question's photo, or those of its two."""
WHOLE = "custom"
"""The split with all of the file's questions."""
_SUFFIXES = (".csv", ".tsv", ".jsonl")
_YES_NO = {"true": "yes", "false": "no"}


class _Row(Struct):
    question: str
    image: str
    image2: str = ""
    answer: str = ""
    id: str = ""
    program: str = ""


def _table(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    if path.suffix.lower() == ".jsonl":
        yield from enumerate(read_json_lines(path, dict[str, Any]), 1)
        return
    rows = read_rows(path)
    line, names = next(rows, (1, ["question", "image"]))
    if missing := {"question", "image"} - {name.lower() for name in names}:
        raise InputError(f"{path}, row {line}: the first row must name the columns, and lacks `{min(missing)}`.")
    for line, row in rows:
        if any(row[len(names) :]):
            raise InputError(f"{path}, row {line}: more cells than the header has. Put text with commas in quotes.")
        yield line, dict(zip(names, row, strict=False))


def _read(path: Path) -> Iterator[Question]:
    for number, (line, cells) in enumerate(_table(path), 1):
        texts = {name.strip().lower(): str(cell).strip() for name, cell in cells.items() if cell is not None}
        try:  # a spreadsheet may write 3 as 3.0
            row = msgspec.convert(
                {name: re.sub(r"^(\d+)\.0$", r"\1", text) for name, text in texts.items() if text}, _Row
            )
        except msgspec.ValidationError as error:
            raise InputError(f"{path}, row {line}: {error}. See docs/data.md.") from None
        image_id = BETWEEN_PHOTOS.join(filter(None, (row.image, row.image2))).replace("\\", "/")
        answer = _YES_NO.get(tidy(row.answer), tidy(row.answer)) or None
        yield Question(
            row.id or str(number), image_id, " ".join(row.question.split()), answer, parse_program(row.program) or None
        )


class Custom(Reader):
    """`root` is the file, or a folder with one such file. Photos' paths start from there."""

    def __init__(self, root: str | Path) -> None:
        root = Path(root).expanduser()
        super().__init__(root.parent if root.is_file() else root)
        files = [root] if root.is_file() else [p for p in sorted(root.iterdir()) if p.suffix.lower() in _SUFFIXES]
        if len(files) != 1 or files[0].suffix.lower() not in _SUFFIXES:
            raise InputError(f"data.root={root} must be one .csv or .jsonl file, or a folder with just one.")
        self.path = files[0]

    def question_files(self, split: str) -> list[Path]:
        require_choice("data.split", split, (WHOLE, TRAIN, "val"))
        return [self.path]

    def read_questions(self, files: list[Path]) -> Iterator[Question]:
        return _read(*files)

    def select(self, split: str, questions: Sequence[Question]) -> list[int] | None:
        """A fifth of the photos, with their questions, are `val`, and the others `train`."""
        if split == WHOLE:
            return None
        if len(images := sorted({question.image_id for question in questions})) < 2:
            raise InputError(f"{self.path} needs two photos or more, so that one can be held out for validation.")
        held_out = set(random.Random(0).sample(images, ceil(len(images) / 5)))
        return [place for place, each in enumerate(questions) if (each.image_id in held_out) == (split != TRAIN)]

    def metrics(self, questions: Mapping[str, Question], choices: Mapping[str, Choices]) -> GQAMetrics:
        return GQAMetrics(questions)

    def photos(self, split: str, image_ids: Collection[str]) -> Photos:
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

        found = {key: [find(name) for name in key.split(BETWEEN_PHOTOS)] for key in image_ids}
        return {key: tuple(filter(None, paths)) for key, paths in found.items() if all(paths)}
