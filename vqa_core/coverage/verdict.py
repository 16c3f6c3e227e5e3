"""Runs the checks in turn, and gives the first fault."""

import re
from collections.abc import Mapping

from vqa_core.coverage.answer_kind import ignored_choice, unnameable, wrong_kind
from vqa_core.coverage.logic import wrong_logic, wrong_negation
from vqa_core.coverage.misreadings import misread_word, untestable_value
from vqa_core.coverage.own_operations import without_own_words, wrong_operation
from vqa_core.coverage.parsed_question import ParsedQuestion
from vqa_core.coverage.roles import wrong_roles
from vqa_core.coverage.same_words import dropped_word, invented_word
from vqa_core.coverage.words import WORDS, plain_text
from vqa_core.language.grammar import is_well_typed
from vqa_core.language.parsing import NO_OPERATIONS, plausible_programs, without_operations
from vqa_core.language.wording import is_statement
from vqa_core.program import Program

_QUOTATION = re.compile(r'["\u201c].+["\u201d] \w')


def beyond_programs(question: str) -> str | None:
    """Returns why no program can answer a question, if its wording shows that."""
    if _QUOTATION.search(question):
        return "the question needs reading"
    text = plain_text(question)
    for reason, cue in WORDS.texts["beyond_programs"].items():
        if re.search(cue, text):
            return reason
    return None


def why_not(question: str, program: Program, operations: Mapping[str, str] = NO_OPERATIONS) -> str | None:
    """Returns None if the program is true to the question or statement, or else its fault as a sentence for the trace.

    `operations` maps an adjective-like word or phrase to the name of a user's operation from objects to objects.
    """
    if not program:
        return "the parser found no program"
    built_in = without_operations(program, operations)
    if program[0] not in built_in or not is_well_typed(built_in):
        return "the program is not well typed"
    parsed = ParsedQuestion(without_own_words(question, program, operations), built_in)
    plausible = plausible_programs(question, operations)
    if program in plausible:
        # The grammar has accounted for every word. What is left is whether any program can answer.
        if is_statement(question):
            return None
        return beyond_programs(question) or ignored_choice(parsed) or unnameable(parsed)
    return (
        beyond_programs(question)
        or wrong_operation(question, program, operations)
        or ignored_choice(parsed)
        or wrong_kind(parsed)
        or unnameable(parsed)
        or invented_word(parsed)
        or wrong_negation(parsed)
        or wrong_logic(parsed)
        or dropped_word(parsed)
        or untestable_value(parsed)
        or misread_word(parsed)
        or wrong_roles(built_in, [without_operations(each, operations) for each in plausible])
    )
