"""Scores for a user's own questions. Both sides get the same normalisation."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from string import ascii_lowercase
from typing import Any

from vqa_core.metrics.gqa import GQAMetrics
from vqa_core.question import Question
from vqa_core.record import Record

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: value for value, word in enumerate(_UNITS.split())}
_NUMBERS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SAME = {"true": "yes", "false": "no"}
_TOKEN = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:[.,]\d+)?(?!\w)|\w+|\S")


def _number(token: str) -> str:
    digits = re.sub(r",(?=\d{3}(?!\d))", "", token).replace(",", ".")
    return f"{Decimal(digits).normalize():f}" if len(digits) < 25 else token


def _with_digits(words: list[str]) -> list[str]:
    """`twenty one` is 21, and `two hundred` 200."""
    result: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        last = int(result[-1]) if before in (*_NUMBERS, "hundred") else None
        if word == "hundred":
            result[len(result) - (last is not None) :] = [str(100 * (last or 1))]
        elif (
            word in _NUMBERS
            and last
            and last >= 20
            and 0 < _NUMBERS[word] < (100 if before == "hundred" else 10)
            and last % 10 == 0
        ):
            result[-1] = str(last + _NUMBERS[word])
        else:
            result.append(str(_NUMBERS.get(word, word)))
    return result


@lru_cache(maxsize=1 << 16)
def normalised(answer: str) -> str:
    """Without case, punctuation or articles, with numbers in digits, and with yes for true. It is never left empty."""
    text = re.sub(r"['\u2019]", "", unicodedata.normalize("NFKC", answer).casefold())
    tokens = [_number(token) if re.fullmatch(r"-?[\d.,]*\d", token) else token for token in _TOKEN.findall(text)]
    words = [token for token in tokens if len(token) > 1 or token in "#%&" or unicodedata.category(token)[0] != "P"]
    words = [word for word in words[:-1] if word not in ("a", "an", "the")] + words[-1:]  # as in "vitamin a"
    return " ".join(_SAME.get(word, word) for word in _with_digits(words)) or answer.strip()


def among_choices(answer: str, choices: Sequence[str]) -> str | None:
    """The choice that an answer names: by its text, or else by its letter, as `B`, `(b)` or `B. bacon`."""
    texts = [normalised(choice) for choice in choices]
    if answer in choices or normalised(answer) in texts:
        return answer if answer in choices else choices[texts.index(normalised(answer))]
    lettered = re.fullmatch(r"\(?([a-z])(?:[.):]\s*(.*))?", answer.strip().lower())
    if lettered and (place := ascii_lowercase.index(lettered[1])) < len(choices):
        return choices[place] if not lettered[2] or normalised(lettered[2]) == texts[place] else None
    return None


class CustomMetrics(GQAMetrics):
    @staticmethod
    def credit(question: Question, answer: str) -> float:
        named = among_choices(answer, question.choices) if question.choices else answer
        return bool(named) and normalised(named or "") in map(normalised, question.answers)

    @staticmethod
    def expected(question: Question) -> str | None:
        return " | ".join(question.answers) or None

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        scored = [pair for pair in self.answered(records) if pair[0].answer is not None]
        return super().score(records) | {"by_category": self.break_down(scored, lambda question: question.category)}
