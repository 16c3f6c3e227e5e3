"""From what a program or a model gives to a short answer."""

import re
from typing import Any

from vqa_core.errors import ProgramError

MAX_ANSWER_LENGTH = 60


def to_answer(value: Any) -> str:
    """What a value means as a short lower-case answer. Of a list of words, that is the first."""
    if isinstance(value, list | tuple) and value and (len(value) == 1 or all(isinstance(v, str) for v in value)):
        value = value[0]
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, str | int | float):
        raise ProgramError(f"the answer is {type(value).__name__}, not a word or a number")
    if isinstance(value, int) and abs(value) >= 10**MAX_ANSWER_LENGTH:
        raise ProgramError("the answer is too long")
    text = f"{value:g}" if isinstance(value, float) else str(value)
    answer = _gist(" ".join(text[:1000].lower().split()).rstrip(".!"))
    if not 0 < len(answer) <= MAX_ANSWER_LENGTH:
        raise ProgramError("the answer is too long" if answer else "the answer is empty")
    return {"true": "yes", "false": "no"}.get(answer, answer)


def _gist(sentence: str) -> str:
    """`yes` from "Yes, there is one", and `red` from "The cup is red"."""
    if verdict := re.match(r"(yes|no)[,.!;] ", sentence):
        return verdict[1]
    statement = re.fullmatch(r"(?:the|it|this|that|they|there|he|she)\b.*\b(?:is|are) (?:an? |the )?(.+)", sentence)
    return statement[1] if statement else sentence
