"""Input past these limits is refused, never cut short. All are well above what the data sets hold."""

from vqa_core.errors import InputError
from vqa_core.question import Question

QUESTION_CHARACTERS = 500
PROMPT_CHARACTERS = 5000
"""In a question together with its instructions and its options."""
PROGRAM_STEPS = 64
ID_CHARACTERS = 200
PATH_CHARACTERS = 2000
FILE_NAME_BYTES = 255
CHOICES = 26
OBJECTS = 500
"""In a scene graph, or among an image's regions."""
PHOTO_PIXELS = 120_000_000
TOO_DEEP = "brackets are nested far deeper than in any data."


def require_within(count: int, limit: int, what: str, where: str) -> None:
    """Raises an InputError if `where` has more of `what` than the limit."""
    if count > limit:
        raise InputError(f"{where} has {count:,} {what}, and the limit is {limit:,}.")


def check_id(key: str, source: object) -> str:
    """Returns an id, or refuses it if it is too long. `source` names its file or its row."""
    if len(key) > ID_CHARACTERS:
        require_within(len(key), ID_CHARACTERS, "characters in its id", f"{source}, record {key[:20]}...,")
    return key


def check_question(question: Question, source: object) -> Question:
    """Returns a question, or refuses it if any part is too long. `source` names its file or its row."""
    check_id(question.id, source)
    for count, limit, what in (
        (len(question.image_id), PATH_CHARACTERS, "characters in its image's id"),
        (len(question.text), QUESTION_CHARACTERS, "characters"),
        (len(question.program or ()), PROGRAM_STEPS, "program steps"),
    ):
        if count > limit:  # this runs for millions of questions, so the place is worded only for a fault
            require_within(count, limit, what, f"{source}, question {question.id},")
    return question
