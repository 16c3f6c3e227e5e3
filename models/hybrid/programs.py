"""Restores what GQA's programs have no place for, and a question's wording has."""

from collections.abc import Collection
from itertools import pairwise

from vqa_core.coverage import why_not
from vqa_core.language.parsing import parse
from vqa_core.language.wording import phrases
from vqa_core.program import Program, Step


def calling_words(operations: Collection[str]) -> dict[str, str]:
    """Returns each operation's name by the words that call it, which have spaces for its underscores."""
    return {name.replace("_", " "): name for name in operations}


def as_worded(question: str, program: Program, operations: Collection[str] = ()) -> Program:
    """Returns the grammar's program where that says more than the given one.

    It does so when it calls one of the user's `operations`, and when it tests a relation: GQA's programs do not tell
    "left of the plate" from "left of a plate".
    """
    words = calling_words(operations)
    tests_a_relation = any(step.family == "relate" or step.operation == "verify rel" for step in program)
    is_closed = bool(program) and program[-1].family in ("verify", "exist")
    if (tests_a_relation and is_closed) or words:
        worded = parse(question, words) or ()
        calls_own = any(step.operation in operations for step in worded)
        is_claim = tests_a_relation and is_closed and worded[-1:] == (Step("holds"),)
        if (calls_own or is_claim) and not why_not(question, worded, words):
            return worded
    return _with_modifier(question, program)


def _with_modifier(question: str, program: Program) -> Program:
    """Returns the program with an adjective that it lost put back into the name.

    GQA's `choose rel` has no place for "young" in "Is the young girl left or right of ...", but a detector has.
    """
    if not program or program[-1].operation != "choose rel":
        return program
    name, _, rest = program[-1].argument.partition(",")
    for word, noun in pairwise(phrases(question)):
        if noun.text == name:
            is_lost = word.kind == "attribute" and all(step.value != word.text for step in program)
            return (*program[:-1], Step("choose rel", f"{word.text} {name},{rest}")) if is_lost else program
    return program
