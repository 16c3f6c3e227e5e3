"""Input past these limits is refused, never cut short. All are well above what the data sets hold."""

from vqa_core.errors import InputError
from vqa_core.question import Question

QUESTION_CHARACTERS = 500
PROMPT_CHARACTERS = 5000
"""In a question together with its instructions and its options."""
PROGRAM_STEPS = 64
ID_CHARACTERS, PATH_CHARACTERS, FILE_NAME_BYTES = 200, 2000, 255
CHOICES = 26
OBJECTS = 500
"""In a scene graph, or among an image's regions."""
PHOTO_PIXELS = 120_000_000
TOO_DEEP = "brackets are nested far deeper than in any data."


def require_within(count: int, limit: int, what: str, where: str) -> None:
    if count > limit:
        raise InputError(f"{where} has {count:,} {what}, and the limit is {limit:,}.")


def check_id(key: str, source: object, limit: int = ID_CHARACTERS) -> str:
    if len(key) > limit:
        require_within(len(key), limit, "characters in its id", f"{source}, record {key[:20]}...,")
    return key


def check_question(question: Question, source: object) -> Question:
    check_id(question.id, source)
    if len(question.image_id) > PATH_CHARACTERS:
        require_within(
            len(question.image_id),
            PATH_CHARACTERS,
            "characters in its image's id",
            f"{source}, question {question.id},",
        )
    if len(question.text) > QUESTION_CHARACTERS or len(question.program or ()) > PROGRAM_STEPS:
        where = f"{source}, question {question.id},"
        require_within(len(question.text), QUESTION_CHARACTERS, "characters", where)
        require_within(len(question.program or ()), PROGRAM_STEPS, "program steps", where)
    return question
