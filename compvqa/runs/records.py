"""A run's `records.jsonl`: appended to as the run goes, and put in order when it ends."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import BinaryIO, Self
from uuid import uuid4

import msgspec

from compvqa.runs.folder import RECORDS
from vqa_core.io.files import write_whole
from vqa_core.record import Record

_SHARDS = "records-*.jsonl"
_DECODE = msgspec.json.Decoder(Record).decode


class _Id(msgspec.Struct):
    question_id: str


class Grade(msgspec.Struct, gc=False):
    """The part of a Record that says what was asked and what it earned."""

    question_id: str
    question: str | None = None
    image_id: str | None = None
    expected: str | None = None
    credit: float | None = None
    category: str | None = None


class Records(Mapping[str, Record]):
    """A run's Records by question id, read from disk when they are asked for. Use it as a context manager.

    A line that a killed process left half written is passed over. Of two lines for one question, the first counts.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._open = folder, ExitStack()
        self._places: dict[str, tuple[mmap, int, int]] = {}
        decode = msgspec.json.Decoder(_Id).decode
        for path in (*folder.glob(RECORDS), *sorted(folder.glob(_SHARDS))):
            if not path.stat().st_size:  # an empty file cannot be mapped
                continue
            with path.open("rb") as file:
                lines = self._open.enter_context(mmap(file.fileno(), 0, access=ACCESS_READ))
            for line in iter(lines.readline, b""):
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    self._places.setdefault(decode(line).question_id, (lines, lines.tell() - len(line), lines.tell()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __getitem__(self, key: str) -> Record:
        return _DECODE(self.line(key))

    def line(self, key: str) -> bytes:
        lines, start, end = self._places[key]
        return lines[start:end]

    def put_in_order(self, ids: Sequence[str]) -> None:
        """Leaves one file, with a line for each of `ids`."""
        with write_whole(self.folder / RECORDS) as file:
            file.writelines(self.line(key).rstrip() + b"\n" for key in ids)
        for shard in self.folder.glob(_SHARDS):
            shard.unlink()


def read_grades(folder: Path) -> list[Grade]:
    """Much quicker than reading the Records with their traces."""
    decode = msgspec.json.Decoder(Grade).decode
    with Records(folder) as records:
        return [decode(records.line(key)) for key in records]


def open_for_appending(folder: Path, rank: int) -> BinaryIO:
    """No two processes write to one file, even if one of an earlier attempt is still alive."""
    file = (folder / (_SHARDS.replace("*", uuid4().hex) if rank else RECORDS)).open("ab")
    if file.tell():
        file.write(b"\n")  # ends a half-written line
    return file
