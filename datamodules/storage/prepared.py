"""A split's questions, read once from their files into a table, and views of some of them."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import overload

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from datamodules.storage.table import Table, prepared_table, write_table
from vqa_core.errors import InputError, some_of
from vqa_core.io.cache import digest
from vqa_core.limits import check_question
from vqa_core.question import Question

_SUMMARY = "summary.msgpack"


@dataclass(frozen=True)
class NotedQuestions:
    """Questions, with `notes` on how their files were read. The notes are kept, so that every run can print them."""

    questions: Sequence[Question]
    notes: Sequence[str]

    def __iter__(self) -> Iterator[Question]:
        return iter(self.questions)


class Summary(Struct):
    """Counts and sets over some questions, which would otherwise take a pass over them all at every start."""

    image_ids: set[str] = set()
    answers: set[str] = set()
    without_answer: int = 0
    without_program: int = 0
    notes: Sequence[str] = ()

    def add(self, question: Question) -> None:
        self.image_ids.add(question.image_id)
        if question.answer is None:
            self.without_answer += 1
        else:
            self.answers.add(question.answer)
        if not question.program:
            self.without_program += 1


class Questions(Sequence[Question]):
    """The questions in a table, or in some `rows` of it. Each is decoded when it is asked for."""

    def __init__(self, table: Table[Question], rows: NDArray[np.int64] | None = None) -> None:
        self.table = table
        self.rows = rows

    def __len__(self) -> int:
        return len(self.table if self.rows is None else self.rows)

    @overload
    def __getitem__(self, index: int) -> Question: ...

    @overload
    def __getitem__(self, index: slice) -> "Questions": ...

    def __getitem__(self, index: int | slice) -> "Question | Questions":
        if isinstance(index, slice):
            return self.at(np.arange(len(self))[index])
        rows = range(len(self.table)) if self.rows is None else self.rows
        return self.table.at(rows[index])

    def __iter__(self) -> Iterator[Question]:
        return map(self.table.at, range(len(self)) if self.rows is None else self.rows)

    def at(self, places: Sequence[int] | NDArray[np.integer]) -> "Questions":
        """Returns a view of the questions at these places, in that order."""
        indices = np.asarray(places, np.int64)
        return Questions(self.table, indices if self.rows is None else self.rows[indices])

    def identity(self) -> str:
        """Returns a digest of the table and the rows, under which results for these questions can be cached."""
        return digest(self.table.folder.name, None if self.rows is None else self.rows.tolist())

    def ids(self) -> list[str]:
        return self.table.ids(self.rows)

    def sample(self, count: int, seed: int) -> "Questions":
        """Draws `count` questions and returns them in the file's order, which has no bearing on the draw."""
        by_id = self.table.rows_by_id
        if self.rows is not None:
            by_id = by_id[np.isin(by_id, self.rows)]
        drawn = random.Random(seed).sample(range(len(by_id)), count)
        return Questions(self.table, np.sort(by_id[drawn]))

    def sample_groups(self, count: int, seed: int) -> "Questions":
        """Draws whole groups of questions: as many as have room in `count`, and one at least."""
        groups = defaultdict(list)
        places: list[int] = []
        for place, question in enumerate(self):
            groups[question.group or question.id].append(place)
        for group in random.Random(seed).sample(sorted(groups), len(groups)):
            if not places or len(places) + len(groups[group]) <= count:
                places += groups[group]
        return self.at(sorted(places))

    @cached_property
    def summary(self) -> Summary:
        if self.rows is None:
            return msgspec.msgpack.decode((self.table.folder / _SUMMARY).read_bytes(), type=Summary)
        summary = Summary()
        for question in self:
            summary.add(question)
        return summary


def prepared_questions(
    data_set: str, code: str, files: list[Path], read: Callable[[list[Path]], Iterable[Question]]
) -> Questions:
    """Returns the questions that `read` finds in the files, from a prepared table. `code` is the reader's digest."""

    def write(folder: Path) -> None:
        _write_questions(folder, read(files), files[0])

    return Questions(prepared_table(f"{data_set}-questions", code, files, write, Question))


def _write_questions(folder: Path, questions: Iterable[Question], source: Path) -> None:
    """Writes a table with its summary. It refuses a file without questions, or with a repeated id."""
    summary = Summary(notes=questions.notes if isinstance(questions, NotedQuestions) else ())

    def rows() -> Iterator[tuple[str, Question]]:
        for question in questions:
            summary.add(check_question(question, source))
            yield question.id, question

    write_table(folder, rows())
    if not summary.image_ids:
        raise InputError(f"{source} holds no questions.")
    repeated = Table(folder, Question).repeated()
    if repeated:
        raise InputError(f"{source} repeats {len(repeated)} ids ({some_of(repeated)}). Keep one of each.")
    (folder / _SUMMARY).write_bytes(msgspec.msgpack.encode(summary))
