"""A run's `records.jsonl`: appended to as the run goes, and put in order when it ends."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self
from uuid import uuid4

import msgspec

from compvqa.runs.folder import RECORDS
from vqa_core.io.files import write_whole
from vqa_core.record import Record

_SHARDS = "records-*.jsonl"
"""The files of a run's later processes, until they are merged into `records.jsonl`."""
_DECODE = msgspec.json.Decoder(Record).decode


class _Id(msgspec.Struct):
    question_id: str


class _Line(NamedTuple):
    """Where a Record lies in a mapped file."""

    content: mmap
    start: int
    end: int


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
        self.folder = folder
        self._open = ExitStack()
        self._lines: dict[str, _Line] = {}
        for path in (*folder.glob(RECORDS), *sorted(folder.glob(_SHARDS))):
            if path.stat().st_size:  # an empty file cannot be mapped
                self._index(path)

    def _index(self, path: Path) -> None:
        """Maps a file into memory, and notes where each question's line is."""
        with path.open("rb") as file:
            content = self._open.enter_context(mmap(file.fileno(), 0, access=ACCESS_READ))
        decode = msgspec.json.Decoder(_Id).decode
        for line in iter(content.readline, b""):
            try:
                key = decode(line).question_id
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue
            end = content.tell()
            self._lines.setdefault(key, _Line(content, end - len(line), end))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __contains__(self, key: object) -> bool:
        return key in self._lines

    def __getitem__(self, key: str) -> Record:
        return _DECODE(self.line(key))

    def line(self, key: str) -> bytes:
        """Returns a Record as the JSON that was written."""
        content, start, end = self._lines[key]
        return content[start:end]

    def put_in_order(self, ids: Sequence[str]) -> None:
        """Merges the run's files into `records.jsonl`, with one line for each of `ids`, in that order."""
        with write_whole(self.folder / RECORDS) as file:
            file.writelines(self.line(key).rstrip() + b"\n" for key in ids)
        for shard in self.folder.glob(_SHARDS):
            shard.unlink()


def read_grades(folder: Path) -> list[Grade]:
    """Returns each Record's grade. That is much quicker than reading the Records with their traces."""
    decode = msgspec.json.Decoder(Grade).decode
    with Records(folder) as records:
        return [decode(records.line(key)) for key in records]


def open_for_appending(folder: Path, rank: int) -> BinaryIO:
    """Opens the file to which the process of this rank appends its Records.

    A later process gets a new file each time, since one of an earlier attempt may still be alive and writing.
    """
    name = RECORDS if rank == 0 else _SHARDS.replace("*", uuid4().hex)
    file = (folder / name).open("ab")
    if file.tell():
        file.write(b"\n")  # ends a half-written line
    return file
