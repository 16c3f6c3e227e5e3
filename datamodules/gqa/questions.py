"""GQA's questions. Programs lose their leaks here, so no consumer ever sees them."""

from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from datamodules.formats.gqa import Id, read_keyed, tidy
from vqa_core.errors import InputError
from vqa_core.program import read_step
from vqa_core.question import Question


class _Step(Struct, gc=False):
    operation: str
    argument: str | None = None


class _Types(Struct, gc=False):
    structural: str | None = None
    semantic: str | None = None
    detailed: str | None = None


class _Groups(Struct, gc=False):
    name: str | None = field(default=None, name="global")


class _Annotations(Struct, rename="camel", gc=False):
    """Places in the text, and the objects that they name. Parquet has lists in place of tables."""

    question: dict[str, Id | None] | list[dict[str, object]] | None = None
    full_answer: dict[str, Id | None] | list[dict[str, object]] | None = None

    def object_ids(self) -> tuple[str, ...]:
        """Returns an id for each mention of an object in the question and in its full answer, sorted."""
        mentioned: list[object] = []
        for part in (self.question, self.full_answer):
            if isinstance(part, dict):
                mentioned += part.values()
            elif part:
                mentioned += [row.get("value") for row in part]
        return tuple(sorted(str(key) for key in mentioned if key is not None))


class _Question(Struct, rename="camel", gc=False):
    question: Annotated[str, Meta(pattern=r"\S")]
    image_id: Id
    answer: str | int | None = None
    semantic: list[_Step] | None = None
    is_balanced: bool | None = None
    types: _Types | None = None
    groups: _Groups | None = None
    entailed: list[Id] | None = None
    annotations: _Annotations | None = None


def _question(key: str, raw: _Question) -> Question:
    types = raw.types or _Types()
    return Question(
        id=key,
        image_id=str(raw.image_id).strip(),
        text=" ".join(raw.question.split()),
        answer=None if raw.answer is None else tidy(raw.answer) or None,
        program=tuple(read_step(step.operation, step.argument or "") for step in raw.semantic or ()) or None,
        is_balanced=raw.is_balanced is not False,
        structural_type=types.structural,
        semantic_type=types.semantic,
        detailed_type=types.detailed,
        group=raw.groups.name if raw.groups else None,
        entailed=tuple(map(str, raw.entailed or ())),
        object_ids=raw.annotations.object_ids() if raw.annotations else None,
    )


def question_from(path: Path, key: str, fields: dict[str, object]) -> Question:
    """Returns the Question in a record that is already decoded. `path` and `key` name it in an error."""
    try:
        return _question(key, msgspec.convert(fields, _Question, strict=False))
    except msgspec.ValidationError as error:
        raise InputError(f"{path}, record {key}: {error}. See docs/data.md.") from None


def read_questions(path: Path) -> Iterator[Question]:
    """Yields the questions of a JSON file in GQA's format."""
    return starmap(_question, read_keyed(path, _Question, "imageId"))
