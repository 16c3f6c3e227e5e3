"""What every method returns for a question. Metrics and reports read nothing else."""

from enum import StrEnum

from msgspec import Struct

from vqa_core.program import Program
from vqa_core.scene import Box


class Status(StrEnum):
    """How the reasoning went. Any status may come with an answer, from the method's stated fallback."""

    OK = "ok"
    UNDECIDABLE = "undecidable"
    UNKNOWN_OPERATION = "unknown_operation"
    ILL_TYPED = "ill_typed"
    ALL_PROGRAMS_FAILED = "all_programs_failed"


class Mark(Struct, frozen=True):
    """A box that a step looked at."""

    label: str
    box: Box
    weight: float = 1.0


class TraceStep(Struct, frozen=True):
    """A function of a GQA program or a call to the vision API, and what came of it."""

    action: str
    result: str
    marks: tuple[Mark, ...] = ()


class Candidate(Struct, frozen=True):
    """A program that an LLM wrote for one phrasing of the question. It has an answer or an error."""

    query: str
    code: str
    answer: str | None
    error: str | None
    trace: tuple[TraceStep, ...]


class Record(Struct, frozen=True, omit_defaults=True):
    """`answer` is None when the method has none, which is scored as wrong. `chosen` indexes `candidates`."""

    question_id: str
    answer: str | None
    status: Status
    program: Program | None = None
    trace: tuple[TraceStep, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    chosen: int | None = None
