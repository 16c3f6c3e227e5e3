"""Questions, and other records by id, prepared once from their source files and then memory-mapped."""

import logging
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from datamodules.storage.table import FORMAT, Table, write_table
from vqa_core.errors import InputError, some_of
from vqa_core.io.cache import build_once, digest, fingerprint
from vqa_core.io.identity import code_digest
from vqa_core.limits import check_id, check_question
from vqa_core.question import Question

ANNOUNCED_BYTES = 50e6
log = logging.getLogger(__name__)


def _prepare(kind: str, code: str, sources: Sequence[Path], build: Callable[[Path], object], open_entry: Any) -> Any:
    def announced(folder: Path) -> None:
        if sum(path.stat().st_size for path in sources) > ANNOUNCED_BYTES:
            log.info("Preparing %s, once, into %s", sources[0], folder.parents[1])
        build(folder)

    return build_once(f"{kind}-v{FORMAT}-{digest(code, fingerprint(sources))}", announced, open_entry)


def prepared[T](kind: str, source: Path, read: Callable[[Path], Iterable[tuple[str, T]]], schema: type[T]) -> Table[T]:
    def build(folder: Path) -> None:
        write_table(folder, ((check_id(key, source), record) for key, record in read(source)))

    return _prepare(kind, code_digest(read), [source], build, partial(Table, schema=schema))


@dataclass(frozen=True)
class Reading:
    """Questions, with `notes` on how their files were read. The notes are kept, so that every run can print them."""

    questions: Sequence[Question]
    notes: Sequence[str]

    def __iter__(self) -> Iterator[Question]:
        return iter(self.questions)


class Summary(Struct):
    """What would otherwise take a pass over all questions at every start."""

    image_ids: set[str] = set()
    answers: set[str] = set()
    without_answer: int = 0
    without_program: int = 0
    notes: Sequence[str] = ()

    def add(self, question: Question) -> Question:
        self.image_ids.add(question.image_id)
        if question.answer is None:
            self.without_answer += 1
        else:
            self.answers.add(question.answer)
        self.without_program += not question.program
        return question


class Questions(Sequence[Question]):
    """A split's questions, or the `rows` of them."""

    def __init__(self, table: Table[Question], rows: NDArray[np.int64] | None = None) -> None:
        self.table, self.rows = table, rows

    @classmethod
    def prepared(
        cls, kind: str, code: str, sources: Sequence[Path], read: Callable[[], Iterable[Question]]
    ) -> "Questions":
        def build(folder: Path) -> None:
            questions = read()
            summary = Summary(notes=questions.notes if isinstance(questions, Reading) else ())
            write_table(folder, ((q.id, summary.add(check_question(q, sources[0]))) for q in questions))
            if not summary.image_ids:
                raise InputError(f"{sources[0]} holds no questions.")
            if repeated := Table(folder, Question).repeated():
                raise InputError(f"{sources[0]} repeats {len(repeated)} ids ({some_of(repeated)}). Keep one of each.")
            (folder / "summary.msgpack").write_bytes(msgspec.msgpack.encode(summary))

        return cls(_prepare(f"{kind}-questions", code, sources, build, partial(Table, schema=Question)))

    def __len__(self) -> int:
        return len(self.table if self.rows is None else self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.at(np.arange(len(self))[index])
        return self.table.at(range(len(self.table))[index] if self.rows is None else self.rows[index])

    def __iter__(self) -> Iterator[Question]:
        return map(self.table.at, range(len(self)) if self.rows is None else self.rows)

    def at(self, places: Any) -> "Questions":
        return Questions(self.table, np.asarray(places, np.int64) if self.rows is None else self.rows[places])

    def identity(self) -> str:
        return digest(self.table.folder.name, None if self.rows is None else self.rows.tolist())

    def ids(self) -> list[str]:
        return self.table.ids(self.rows)

    def sample(self, count: int, seed: int) -> "Questions":
        """In the file's order, which has no bearing on which are drawn."""
        by_id = self.table.rows_by_id
        by_id = by_id if self.rows is None else by_id[np.isin(by_id, self.rows)]
        return Questions(self.table, np.sort(by_id[random.Random(seed).sample(range(len(by_id)), count)]))

    def sample_groups(self, count: int, seed: int) -> "Questions":
        """Whole groups, as many as have room in `count`, and one at least."""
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
            return msgspec.msgpack.decode((self.table.folder / "summary.msgpack").read_bytes(), type=Summary)
        summary = Summary()
        for question in self:
            summary.add(question)
        return summary
