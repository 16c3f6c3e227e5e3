"""What every method returns for a question. Metrics and reports read nothing else."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from vqa_core.geometry import Box
from vqa_core.program import Program
from vqa_core.scene import Scene


class Status(StrEnum):
    """How the reasoning went. Any status but `abstained` may come with an answer, from the method's stated fallback."""

    OK = "ok"
    UNDECIDABLE = "undecidable"
    MISSING = "missing"
    UNKNOWN_OPERATION = "unknown_operation"
    ILL_TYPED = "ill_typed"
    ALL_PROGRAMS_FAILED = "all_programs_failed"
    REQUEST_FAILED = "request_failed"
    UNREADABLE_PHOTO = "unreadable_photo"
    ABSTAINED = "abstained"


class DecidedBy(StrEnum):
    """Which of a program and a vision model gave the answer. A program that lost is in `Record.set_aside`.

    An answer is `combined` when it owes its win to weak boxes or to the answer prior.
    """

    PROGRAM = "program"
    VISION = "vision"
    BOTH = "both"
    COMBINED = "combined"


class Weighing(Struct, frozen=True):
    """For each possible answer, its probability by the vision model, by the program and by the answer prior.

    `shares` says how much of the answer's lead over the next came from `vision`, from `program` and from `prior`.
    `coverage` is the vision model's probability that the answer is any of these.
    """

    kind: str
    evidence: dict[str, tuple[float, float, float]]
    shares: dict[str, float] = {}
    coverage: float = 1.0


class Mark(Struct, frozen=True, gc=False):
    """A box that a step looked at."""

    label: str
    box: Box
    weight: float = 1.0


class TraceStep(Struct, frozen=True, gc=False):
    """A function of a GQA program or a call to the vision API, and what came of it."""

    action: str
    result: str
    marks: tuple[Mark, ...] = ()


class Candidate(Struct, frozen=True):
    """A program that an LLM wrote for one phrasing of the question. It has an answer or an error.

    `confidence` is that of the vision models in what they told it.
    """

    query: str
    code: str
    answer: str | None
    error: str | None
    trace: tuple[TraceStep, ...]
    confidence: float = 1.0


class Usage(Struct):
    """What a question cost. Replies that were already cached cost no tokens."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_replies: int = 0


class GraphMatches(Struct, frozen=True):
    """How an image's predicted graphs meet its gold one.

    `relations` names the gold triplets. For each task, `ranks` has each one's place among the predictions, from 0,
    or None. `names` lists the gold objects, and `detections` the predicted ones: name, confidence, and whether it is
    right. `attributes` counts those found, and the gold ones.
    """

    relations: list[str]
    ranks: dict[str, list[int | None]]
    names: list[str]
    detections: list[tuple[str, float, bool]]
    attributes: tuple[int, int]


class Record(Struct, frozen=True, gc=False, omit_defaults=True):
    """A method's answer to one question, with its reasoning and, once it is graded, its credit.

    `answer` is None when the method has none, which is scored as wrong. `chosen` indexes `candidates`.
    `confidence` is the probability that the answer is right, where the method has one. `missing`
    describes what the question takes for granted and was not found. `set_aside` has the steps of a program that is
    not the reason for the answer. `withheld` is the answer that a method did not give, since it was too unsure.
    Where another program ran than the parser's, that one is `parsed`.
    The scene parser has a Record for each image, under the image's id, with its `scene` and `matches`.
    The fields from `question` on are added after the method has answered. `credit` runs from 0 to 1, and is None for
    a question that is not scored.
    """

    question_id: str
    answer: str | None
    status: Status
    program: Program | None = None
    trace: tuple[TraceStep, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    chosen: int | None = None
    usage: Usage | None = None
    scene: Scene | None = None
    matches: GraphMatches | None = None
    question: str | None = None
    image_id: str | None = None
    expected: str | None = None
    credit: float | None = None
    grounding: float | None = None
    category: str | None = None
    columns: dict[str, str] | None = None
    decided_by: DecidedBy | None = None
    weighing: Weighing | None = None
    confidence: float | None = None
    missing: tuple[str, ...] = ()
    set_aside: tuple[TraceStep, ...] = ()
    withheld: str | None = None
    parsed: Program | None = None


def with_program(record: Record, ran: Program, parsed: Program) -> Record:
    """Returns the Record with the program that ran, and with the parser's too if that was another."""
    return replace(record, program=ran, parsed=None if parsed == ran else parsed)


def unless_unsure(record: Record, min_confidence: float) -> Record:
    """Returns the Record, or an abstention in its place if its confidence is too low."""
    if record.confidence is None or record.confidence >= min_confidence:
        return record
    step = TraceStep("abstain", f"the confidence of {record.confidence:.2f} is under {min_confidence:g}")
    return replace(record, answer=None, withheld=record.answer, status=Status.ABSTAINED, trace=(*record.trace, step))


def unreadable(question_id: str, cause: object) -> Record:
    """Returns the Record of a question whose photo could not be opened."""
    return Record(question_id, None, Status.UNREADABLE_PHOTO, trace=(TraceStep("open the photo", str(cause)),))
