"""From what a program or a model gives to a short answer."""

import re

from vqa_core.errors import ProgramError

MAX_ANSWER_LENGTH = 60
YES_NO = ("yes", "no")
TRUTH_WORDS = {"true": "yes", "false": "no"}
_PREAMBLE = re.compile(
    r"(?i)^(?:the )?(?:(?:correct|final|best) )?(?:answer|option|choice)(?: is\b:?|:| (?=\(?[a-z]\b))"
)
_VERDICT = re.compile(
    r"(yes|no)(?!\W+(?:or|and)\W+(?:yes|no)\b)"
    r"(?:[,.!;:]?\n|[,.!;:] | [-\u2013\u2014(]|\u2014| (?:there|it|its|they|the|this|that|he|she|i)\b)"
)


def without_preamble(reply: str) -> str:
    """Returns a reply without Markdown's emphasis, and without a start such as "The answer is"."""
    plain = re.sub(r"\*\*(.+?)\*\*", r"\1", reply).strip()
    return _PREAMBLE.sub("", plain).strip()


def opening_verdict(reply: str) -> str | None:
    """Returns `yes` for "Yes, there is one" and `no` for "No it is not". "No parking" is no verdict."""
    verdict = _VERDICT.match(without_preamble(reply).lower())
    return verdict[1] if verdict else None


def to_answer(value: object) -> str:
    """Returns a value as a short lower-case answer, or raises ProgramError. Of a list of words, it takes the first."""
    if isinstance(value, list | tuple) and value:
        are_words = all(isinstance(item, str) for item in value)
        if are_words or len(value) == 1:
            value = value[0]
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, str | int | float):
        raise ProgramError(f"the answer is {type(value).__name__}, not a word or a number")
    if isinstance(value, int) and abs(value) >= 10**MAX_ANSWER_LENGTH:
        raise ProgramError("the answer is too long")
    text = f"{value:g}" if isinstance(value, float) else str(value)
    answer = _gist(" ".join(text[:1000].lower().split()).rstrip(".!"))
    if not answer:
        raise ProgramError("the answer is empty")
    if len(answer) > MAX_ANSWER_LENGTH:
        raise ProgramError("the answer is too long")
    return TRUTH_WORDS.get(answer, answer)


def _gist(sentence: str) -> str:
    """Returns the answer in a sentence: `yes` from "Yes, there is one", and `red` from "The cup is red"."""
    verdict = opening_verdict(sentence)
    if verdict:
        return verdict
    statement = re.fullmatch(r"(?:the|it|this|that|they|there|he|she)\b.*\b(?:is|are) (?:an? |the )?(.+)", sentence)
    return statement[1] if statement else sentence
