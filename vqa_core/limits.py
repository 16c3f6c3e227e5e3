"""Input past these limits is refused, never cut short. All are well above what the data sets hold."""

from vqa_core.errors import InputError
from vqa_core.question import Question

QUESTION_CHARACTERS = 500
PROGRAM_STEPS = 64
OBJECTS = 500
"""In a scene graph, or among an image's regions."""
PHOTO_PIXELS = 120_000_000


def require_within(count: int, limit: int, what: str, where: str) -> None:
    if count > limit:
        raise InputError(f"{where} has {count:,} {what}, and the limit is {limit:,}.")


def check_question(question: Question, source: object) -> Question:
    if len(question.text) > QUESTION_CHARACTERS or len(question.program or ()) > PROGRAM_STEPS:
        where = f"{source}, question {question.id},"
        require_within(len(question.text), QUESTION_CHARACTERS, "characters", where)
        require_within(len(question.program or ()), PROGRAM_STEPS, "program steps", where)
    return question
