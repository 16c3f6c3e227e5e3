"""Why an answer was wrong, as far as its Record tells."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from datamodules.tasks.answering import Answering
from datamodules.tasks.base import Task
from vqa_core.record import Record, Status

NO_PROGRAM = "no program"
NOT_FOUND = "a thing not found"
NOT_A_CANDIDATE = "right answer not a candidate"
PROGRAM_RIGHT = "program right, but outweighed"
VISION_RIGHT = "vision model right, but overruled"
BOTH_WRONG = "both wrong"
WEIGHING_CAUSES = (NO_PROGRAM, NOT_FOUND, NOT_A_CANDIDATE, PROGRAM_RIGHT, VISION_RIGHT, BOTH_WRONG)
"""Those of a method that weighs a program with a vision model. The first that applies is the cause."""
RAN = "ran, but wrong"
_VISION = 0
_PROGRAM = 1
"""The places of the two sources among an answer's probabilities in a `Weighing`."""
_NOT_WEIGHED = (Status.ABSTAINED, Status.REQUEST_FAILED, Status.UNREADABLE_PHOTO)

type Credit = Callable[[str, str], float]
"""What an answer would earn, from a question's id and that answer."""


class Mistake(NamedTuple):
    """A wrong answer. `lost` is the credit that it missed, and `regained` how much of that the better source had."""

    question_id: str
    cause: str
    lost: float
    regained: float = 0.0


def credit_in(task: Task) -> Credit:
    """Returns the data set's own way of scoring an answer. A parser's task has no answers to score."""
    if not isinstance(task, Answering):
        return lambda key, answer: 0.0
    return lambda key, answer: float(task.metrics.credit(task.questions[key], answer))


def mistakes_among(records: Iterable[Record], credit: Credit) -> list[Mistake]:
    """Returns a Mistake for each scored Record that earned less than full credit."""
    return [_mistake(record, credit) for record in records if record.credit is not None and record.credit < 1]


def failure_of(record: Record) -> str:
    """Returns how the reasoning ended, which is all that most methods tell of a wrong answer."""
    if record.status == Status.MISSING:
        return NOT_FOUND
    return RAN if record.status == Status.OK else record.status.replace("_", " ")


def _mistake(record: Record, credit: Credit) -> Mistake:
    """Finds a wrong answer's cause, from what the program's and the vision model's own answers would have earned."""
    earned = record.credit or 0.0
    if record.decided_by is None or record.status in _NOT_WEIGHED:
        return Mistake(record.question_id, failure_of(record), 1 - earned)

    evidence = record.weighing.evidence if record.weighing else {}
    gains = {answer: max(credit(record.question_id, answer) - earned, 0.0) for answer in evidence}
    by_vision = gains.get(_first_choice(evidence, _VISION), 0.0)
    by_program = gains.get(_first_choice(evidence, _PROGRAM), 0.0)
    if record.missing:
        cause = NOT_FOUND
    elif not evidence:
        cause = NO_PROGRAM
    elif not any(gains.values()):
        cause = NOT_A_CANDIDATE
    elif by_program > by_vision:
        cause = PROGRAM_RIGHT
    elif by_vision:
        cause = VISION_RIGHT
    else:
        cause = BOTH_WRONG
    return Mistake(record.question_id, cause, 1 - earned, max(by_vision, by_program))


def _first_choice(evidence: Mapping[str, Sequence[float]], source: int) -> str:
    """Returns the answer that a source puts first, or nothing where it has no single favourite."""
    best = max((each[source] for each in evidence.values()), default=0.0)
    first = [answer for answer, each in evidence.items() if each[source] == best]
    return first[0] if best > 0 and len(first) == 1 else ""
