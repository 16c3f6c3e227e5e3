"""Reads a statement or a question with the built-in grammar."""

from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple, cast

from vqa_core.language.chart import Chart, Match
from vqa_core.language.english import words_of
from vqa_core.language.grammar import is_well_typed
from vqa_core.language.meaning import Meaning
from vqa_core.language.programs import InexpressibleError, steps_of
from vqa_core.language.rules import GRAMMAR
from vqa_core.program import Program

MAX_WORDS = 48
"""A longer text is not read."""
CLOSE_CALL = 0.75
"""A reading that costs this much more than the cheapest is not what was meant."""
NO_OPERATIONS: Mapping[str, str] = MappingProxyType({})


class Readings(NamedTuple):
    """The plausible readings of a text, likeliest first."""

    matches: tuple[Match, ...]
    is_statement: bool


def read(text: str, operations: Mapping[str, str] = NO_OPERATIONS) -> Readings:
    """Returns the grammar's plausible readings of a text, as a question if it can be one and else as a statement."""
    return _read(text, tuple(operations.items()))


@lru_cache(maxsize=1024)
def _read(text: str, operations: tuple[tuple[str, str], ...]) -> Readings:
    words = words_of(text)
    if len(words) > MAX_WORDS:
        return Readings((), is_statement=False)
    own_words = {" ".join(words_of(phrase)): name for phrase, name in operations}
    chart = Chart(GRAMMAR, words, {"operation": own_words})
    questions = chart.whole("question")
    matches = questions or chart.whole("statement")
    if not matches:
        return Readings((), is_statement=False)
    cheapest = matches[0].cost
    fragments = [] if questions or text.rstrip().endswith(".") else chart.whole("fragment")
    if fragments and fragments[0].cost < cheapest:
        return Readings((), is_statement=False)  # "The kitchen cabinets" does not say that a kitchen does something.
    plausible = tuple(match for match in matches if match.cost < cheapest + CLOSE_CALL)
    return Readings(plausible, is_statement=not questions)


def without_operations(program: Program, operations: Mapping[str, str]) -> Program:
    """Returns a program without the user's operations. They take and give objects, so its types stay the same."""
    return tuple(step for step in program if step.operation not in operations.values())


def program_of(match: Match, operations: Mapping[str, str] = NO_OPERATIONS) -> Program | None:
    """Returns a reading's program, or None if no well-typed program has its meaning."""
    try:
        program = tuple(steps_of(cast(Meaning, match.meaning)))
    except InexpressibleError:
        return None
    return program if is_well_typed(without_operations(program, operations)) else None


def plausible_programs(text: str, operations: Mapping[str, str] = NO_OPERATIONS) -> list[Program]:
    """Returns the program of each plausible reading. There are none if the likeliest reading has none."""
    programs = [program_of(match, operations) for match in read(text, operations).matches]
    return list(filter(None, programs)) if programs and programs[0] else []


def parse(text: str, operations: Mapping[str, str] = NO_OPERATIONS) -> Program | None:
    """Returns the program of a statement or a question, or None unless the grammar accounts for every word.

    `operations` maps an adjective-like word or phrase to the name of a user's operation from objects to objects.
    """
    matches = read(text, operations).matches
    return program_of(matches[0], operations) if matches else None
