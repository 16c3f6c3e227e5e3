"""A user's file of questions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from datamodules.gqa_formats import tidy
from vqa_core.errors import InputError
from vqa_core.limits import CHOICES, FILE_NAME_BYTES, check_question, require_within
from vqa_core.metrics.custom import among_choices
from vqa_core.program import parse_program
from vqa_core.question import Question
from vqa_core.tables import Fields, HeaderError, cell_text, plain_name, read_records

BETWEEN_PHOTOS = " | "
"""An image id is the path of a question's photo, or those of its two."""
_COLUMNS = {name: name for name in ("question", "image", "image2", "answer", "id", "program", "choices", "category")}
_COLUMNS |= {"answers": "answer", "options": "choices", "questionid": "id", "image1": "image"}
_YES_NO = {"true": "yes", "false": "no"}


def _is_header(cells: list[str]) -> bool:
    return {"question", "image"} <= {_COLUMNS.get(plain_name(cell)) for cell in cells}


def _listed(value: Any) -> tuple[str, ...]:
    """From a list, a list printed into a cell, or `a|b`."""
    if isinstance(value, str) and re.fullmatch(r"\s*\[.*\]\s*", value):
        with suppress(msgspec.DecodeError):
            value = msgspec.json.decode(
                value if '"' in value else value.replace("'", '"'), type=list[str | float | int]
            )
    texts = map(cell_text, value if isinstance(value, list) else cell_text(value).split("|"))
    return tuple(" ".join(text.split()) for text in texts if text)


def _question(where: str, number: int, fields: Fields) -> Question:
    known: dict[str, Any] = {}
    names: dict[str, str] = {}
    others: dict[str, str] = {}
    for name, value in fields:
        if (column := _COLUMNS.get(plain_name(name))) is None:
            others |= {name: text} if name and (text := cell_text(value)) else {}
        elif column in names:
            raise InputError(f"{where}: both `{names[column]}` and `{name}` are the column `{column}`. Keep one.")
        else:
            names[column], known[column] = name, value
    typed = known["image"] if isinstance(known.get("image"), list) else [known.get("image")]
    photos = [text.replace("\\", "/") for text in map(cell_text, [*typed, known.get("image2")]) if text]
    if not (text := " ".join(cell_text(known.get("question")).split())) or len(photos) not in (1, 2):
        raise InputError(f"{where}: it needs a `question`, and one photo or two under `image`. See docs/data.md.")
    require_within(
        max(len(part.encode()) for photo in photos for part in photo.split("/")),
        FILE_NAME_BYTES,
        "bytes in a file's name",
        where,
    )
    require_within(len(choices := _listed(known.get("choices"))), CHOICES, "choices", where)
    answers = [among_choices(answer, choices) if choices else answer for answer in _listed(known.get("answer"))]
    if None in answers:
        raise InputError(f"{where}: the answer is not one of the choices, by its text or by its letter.")
    tidied = tuple(_YES_NO.get(tidy(answer or ""), tidy(answer or "")) for answer in answers)
    question = Question(
        id=cell_text(known.get("id")) or str(number),
        image_id=BETWEEN_PHOTOS.join(photos),
        text=text,
        answer=tidied[0] if tidied else None,
        answers=tidied,
        program=parse_program(cell_text(known.get("program"))) or None,
        choices=choices,
        category=cell_text(known.get("category")) or None,
        columns=others or None,
    )
    return check_question(question, where)


def read_questions(path: Path) -> Iterator[Question]:
    try:
        for number, (place, fields) in enumerate(read_records(path, _is_header), 1):
            yield _question(f"{path}, {place}", number, fields)
    except HeaderError as error:
        raise InputError(f"{error}, and it needs both `question` and `image`.") from None
