"""What a user's file means by its answers and its choices. A label is read in the light of the file's other labels."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from datamodules.formats.gqa import tidy
from vqa_core.errors import InputError
from vqa_core.io.cells import cell_structure, cell_text
from vqa_core.language.short_answers import YES_NO, opening_verdict
from vqa_core.metrics.custom import (
    BINARY_LABELS,
    among_choices,
    are_letters,
    choice_by_letter,
    choice_by_text,
    normalised,
)

_ANSWER_KEYS = ("answer", "text", "label")
_CLOSED = re.compile(r"(?i)(is|are|was|were|do|does|did|has|have|can)(n't)?\b")
_ASKS_FOR_A_NUMBER = re.compile(r"(?i)\bhow (many|much)\b|\bnumber of\b|\b(count|tally)\b|(^|, |\. )(what|which|how)\b")


class Labelled(NamedTuple):
    """One question with its answers as the file writes them. `where` names its row."""

    where: str
    text: str
    choices: tuple[str, ...]
    answers: tuple[str, ...]


def listed(cell: object) -> tuple[str, ...]:
    """Returns a cell's items: those of a list, of a list printed as text, or of `a|b`.

    An item may be a record with an `answer`, as VQA's and VizWiz's are.
    """
    content = cell_structure(cell)
    if isinstance(content, dict):
        content = _in_record(content)
    items = content if isinstance(content, list) else cell_text(content).split("|")
    texts = (cell_text(_in_record(item) if isinstance(item, dict) else item) for item in items)
    return tuple(" ".join(text.split()) for text in texts if text)


def _in_record(record: dict[str, object]) -> object:
    """Returns a record's answer, the values of `{"A": ..., "B": ...}`, or the keys of answers with their scores."""
    for key in _ANSWER_KEYS:
        if key in record:
            return record[key]
    if all(isinstance(score, int | float) for score in record.values()) and "A" not in record:
        return [answer for answer, score in record.items() if score]
    return list(record.values())


def listed_choices(cell: object) -> tuple[str, ...]:
    """Returns a cell's choices, without their letters if they are written as `A. red`, `B. blue`."""
    choices = listed(cell)
    pairs = zip(ascii_uppercase, choices, strict=False)
    lettered = [re.fullmatch(rf"(?i)\(?{letter}[.):] ?(\S.*)", choice) for letter, choice in pairs]
    if len(choices) > 1 and all(lettered):
        return tuple(each[1] for each in lettered if each)
    return choices


def meaning(cell: object) -> frozenset[str]:
    """Returns what two columns of answers must share in order to be the same."""
    answers = map(normalised, listed(cell))
    return frozenset(BINARY_LABELS.get(answer, answer) for answer in answers)


def gold_answers(rows: Sequence[Labelled]) -> tuple[list[tuple[str, ...]], list[str]]:
    """Returns each row's accepted answers in lower case, and notes on the labels that were read as something else."""
    by_choice, notes = _choice_labels([row for row in rows if row.choices and row.answers])
    is_binary = all(normalised(answer) in (*BINARY_LABELS, *YES_NO) for row in rows for answer in row.answers)
    golds = []
    relabelled = 0
    for row in rows:
        answers = by_choice.get(row, row.answers)
        if not row.choices and _has_binary_labels(row, is_binary):
            answers = tuple(BINARY_LABELS[answer] for answer in answers)
            relabelled += 1
        golds.append(tuple(_tidied(answer, row) for answer in answers))
    if relabelled:
        notes.append(f"1 and 0 are read as yes and no, in {relabelled:,} questions that ask for no number.")
    return golds, notes


def _has_binary_labels(row: Labelled, file_is_binary: bool) -> bool:
    """Whether a row's 1 and 0 mean yes and no, and are not numbers."""
    if not row.answers or not all(answer in BINARY_LABELS for answer in row.answers):
        return False
    if _CLOSED.match(row.text) and not re.search(r"(?i)\bhow many\b|\b(0|zero|1|one) or\b|\byou count\b", row.text):
        return True
    return file_is_binary and not _ASKS_FOR_A_NUMBER.search(row.text)


def _tidied(answer: str, row: Labelled) -> str:
    """Returns a gold answer in lower case. "True", or "Yes, it is" to a closed question, becomes `yes`."""
    if normalised(answer) in YES_NO:
        return normalised(answer)
    verdict = opening_verdict(answer) if _CLOSED.match(row.text) and not row.choices else None
    return verdict or tidy(answer)


def _choice_labels(rows: Sequence[Labelled]) -> tuple[dict[Labelled, tuple[str, ...]], list[str]]:
    """Returns the choices that each row's answers name, by their texts, their letters or their positions."""
    labels = [(answer, row.choices) for row in rows for answer in row.answers]
    are_numbers = all(re.fullmatch(r"\d\d?", answer) for answer, _ in labels)
    are_positions = are_numbers and not all(choice_by_text(answer, choices) for answer, choices in labels)
    first = _first_position(rows) if are_positions else None
    name_choice = choice_by_letter if are_letters(labels) else among_choices
    named = {}
    for row in rows:
        if first is None:
            choices = [name_choice(answer, row.choices) for answer in row.answers]
        else:
            choices = [row.choices[int(answer) - first] for answer in row.answers]
        if None in choices:
            raise InputError(f"{row.where}: the answer is not one of the choices, by its text or by its letter.")
        named[row] = tuple(filter(None, choices))
    notes = [] if first is None else [f"Answers are read as positions among the choices, counted from {first}."]
    return named, notes


def _first_position(rows: Sequence[Labelled]) -> int | None:
    """Returns the number from which the answers count the choices, 0 or 1, or None if neither fits."""
    labels = [(int(answer), row.choices) for row in rows for answer in row.answers]
    fitting = [first for first in (0, 1) if all(0 <= label - first < len(choices) for label, choices in labels)]
    where = rows[0].where
    if len(fitting) > 1:
        raise InputError(f"{where}: the answers may count the choices from 0 or from 1. Write them as letters or text.")
    if fitting == [0] and all(tuple(map(normalised, choices)) == YES_NO for _, choices in labels):
        raise InputError(f"{where}: the answer 1 may mean yes, or the second choice, no. Write the answers as text.")
    return fitting[0] if fitting else None
