"""Scores for a user's own questions. Both sides get the same normalisation."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from string import ascii_lowercase

from text_to_num import alpha2digit

from vqa_core.language.short_answers import TRUTH_WORDS, YES_NO, without_preamble
from vqa_core.metrics.gqa import GQAMetrics
from vqa_core.metrics.means import NamedScores, mean_and_error
from vqa_core.metrics.vqav2 import VQAv2Metrics
from vqa_core.question import Question
from vqa_core.record import Record

POPE = "pope"
"""The `detailed_type` of the questions in a file that has POPE's form. Their answers are read by POPE's rule."""
BINARY_LABELS = {"1": "yes", "0": "no"}
_ANNOTATORS = 10

_ARTICLES = ("a", "an", "the")
_PLAIN_MARKS = str.maketrans(
    {"'": None, "\N{RIGHT SINGLE QUOTATION MARK}": None}
    | {"\N{EN DASH}": "-", "\N{MINUS SIGN}": "-", "\N{FRACTION SLASH}": "/"}
)
_MARKUP = re.compile(r"\x1b\[[\d;]*m|</?[sbip]>|<\|\w+\|>|<(?:eos|end_of_turn)>|&nbsp;|[\0\u200b\ufeff]")
"""Terminal colours, models' end tokens, simple HTML and invisible characters."""
_OPEN_QUESTION = re.compile(r"(?i)(what|which|who|whose|where|when|why|how)\b")
_NO_VERDICT = re.compile(r"yes (or |and )?no\b|no (or |and )?yes\b|no (idea|clue|answer)\b")
_TOKEN = re.compile(
    r"""
      (?P<number> (?<![\w.]) -? (?: (?P<grouped>[1-9]\d{0,2}(?:,\d{3})+(?!\d)) | \d+ | (?=\.\d) ) (?:[.,]\d+)? (?!\w) )
    | (?P<kept> \w{1,2}[+-]+(?![\w+-])   # a grade or a blood group
              | (?<=\d)[-/:](?=\d)       # a range, a fraction or a time
              | \w+ | [\#%&] )
    | \S
    """,
    re.VERBOSE,
)


def _number(token: re.Match[str]) -> str:
    """Returns one spelling for `1,000` and `1000.0`, and one for `2,5` and `2.50`."""
    digits = token[0].replace(",", "" if token["grouped"] else ".")
    return f"{Decimal(digits).normalize():f}" if len(digits) < 25 else token[0]


@lru_cache(maxsize=1 << 16)
def normalised(answer: str) -> str:
    """Returns an answer without case, articles or idle punctuation, with numbers in digits, and with yes for true.

    A mark that changes the meaning stays, as in `B-` and `1/2`. The result is never left empty.
    """
    text = unicodedata.normalize("NFKC", _MARKUP.sub(" ", answer)).casefold().translate(_PLAIN_MARKS)
    text = re.sub(r"(?<=\d) ([-/]) (?=\d)", r"\1", alpha2digit(text, "en", 0))
    words = []
    for token in _TOKEN.finditer(text):
        if token["number"]:
            words.append(_number(token))
        elif token["kept"] or not unicodedata.category(token[0]).startswith("P"):
            words.append(TRUTH_WORDS.get(token[0], token[0]))
    words = [word for word in words[:-1] if word not in _ARTICLES] + words[-1:]  # as in "vitamin a"
    return " ".join(words) or answer.strip()


def choice_by_text(answer: str, choices: Sequence[str]) -> str | None:
    """Returns the choice that is spelt most like the answer, if any is the same once normalised."""
    for spelling in (str, str.casefold, normalised):
        for choice in choices:
            if spelling(choice) == spelling(answer):
                return choice
    return None


def choice_by_letter(answer: str, choices: Sequence[str]) -> str | None:
    """Returns the choice that `B`, `(b)` or `B. bacon` names, unless the text after the letter is another choice."""
    lettered = re.fullmatch(r"[(\[]?([a-z])(?:[.):\]]+(?:\s+(.*)|(\w{2}.*))?)?", answer.strip().lower(), re.DOTALL)
    if not lettered or ascii_lowercase.index(lettered[1]) >= len(choices):
        return None
    choice = choices[ascii_lowercase.index(lettered[1])]
    spelt_out = choice_by_text(lettered[2] or lettered[3] or choice, choices)
    return choice if spelt_out is None or spelt_out.casefold() == choice.casefold() else None


def among_choices(answer: str, choices: Sequence[str]) -> str | None:
    """Returns the choice that an answer names: by its text, by its letter, or by starting with yes or no."""
    reply = without_preamble(answer)
    named = choice_by_text(answer, choices) or choice_by_text(reply, choices) or choice_by_letter(reply, choices)
    verdict = _first_word_verdict(reply)
    if not named and verdict:
        return choice_by_text(verdict, choices)
    return named


def are_letters(answers: Sequence[tuple[str, Sequence[str]]]) -> bool:
    """Tells whether a file answers its choices by letter. Then `A` is the first choice, even if another reads "A"."""
    all_are_letters = all(choice_by_letter(answer, choices) for answer, choices in answers)
    return all_are_letters and not all(choice_by_text(answer, choices) for answer, choices in answers)


def _first_word_verdict(reply: str) -> str | None:
    """Returns the yes or no that a reply starts with. "No idea" and "yes or no" have none."""
    text = normalised(reply)
    first = text.partition(" ")[0]
    return first if first in YES_NO and not _NO_VERDICT.match(text) else None


def _popes_verdict(reply: str) -> str:
    """Reads a reply as POPE's scorer does: it is yes unless its first sentence has "no" or "not"."""
    words = reply.partition(".")[0].replace(",", "").split(" ")
    return "no" if {"No", "no", "not"} & set(words) else "yes"


class CustomMetrics(GQAMetrics):
    """Accepts any of a question's answers, once both sides are normalised, and a choice by its text or its letter."""

    @staticmethod
    def verdict(question: Question, answer: str) -> str | None:
        """Reads an answer as `yes` or `no` by its choice, its first word, or POPE's rule in POPE's files."""
        if question.choices:
            answer = among_choices(answer, question.choices) or answer
        reply = without_preamble(answer)
        if _OPEN_QUESTION.match(question.text):
            return normalised(reply) if normalised(reply) in YES_NO else None  # a sign may say "no parking"
        verdict = _first_word_verdict(reply) or BINARY_LABELS.get(reply)
        if verdict is None and question.detailed_type == POPE and len(reply.split()) > 1:
            return _popes_verdict(reply)
        return verdict

    @staticmethod
    def credit(question: Question, answer: str) -> float:
        """Returns 1 if the answer means any of the accepted ones, and else 0."""
        if question.choices:
            named = among_choices(answer, question.choices)
            return float(any(named == choice_by_text(each, question.choices) for each in question.answers))
        if question.answer in YES_NO and CustomMetrics.verdict(question, answer) in question.answers:
            return 1.0
        if not answer:
            return 0.0
        accepted = {normalised(each) for each in question.answers}
        return float(normalised(answer) in accepted or normalised(without_preamble(answer)) in accepted)

    @staticmethod
    def expected(question: Question) -> str | None:
        return " | ".join(dict.fromkeys(question.answers)) or None

    def score(self, records: Sequence[Record]) -> NamedScores:
        """Adds scores by category and by split, and VQA's accuracy where every question has ten answers."""
        scored = self.labelled(records)
        scores = super().score(records) | {"by_category": self.break_down(scored, lambda question: question.category)}
        if len({question.split for question, _ in scored}) > 1:
            scores["by_split"] = self.break_down(scored, lambda question: question.split)
        if scored and all(len(question.answers) == _ANNOTATORS for question, _ in scored):
            credits = [VQAv2Metrics.credit(question, answer.lower()) for question, answer in scored]
            scores |= mean_and_error("vqa_accuracy", credits, [question.image_id for question, _ in scored])
        return scores
