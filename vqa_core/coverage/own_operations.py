"""Checks that a program uses the user's operations that its question calls for.

`operations` maps a word or a phrase to the name of the operation that it calls.
"""

import re
from collections.abc import Mapping

from vqa_core.program import Program


def without_own_words(question: str, program: Program, operations: Mapping[str, str]) -> str:
    """Returns the question without the words that call those operations which the program uses."""
    used = {step.operation for step in program}
    for phrase in sorted(operations, key=len, reverse=True):
        if operations[phrase] in used:
            question = re.sub(rf"\b{re.escape(phrase)}\b ?", "", question, flags=re.IGNORECASE)
    return question


def wrong_operation(question: str, program: Program, operations: Mapping[str, str]) -> str | None:
    """Finds an operation that only one of the question and the program has."""
    called = {
        name: phrase
        for phrase, name in operations.items()
        if re.search(rf"\b{re.escape(phrase)}\b", question, flags=re.IGNORECASE)
    }
    used = {step.operation for step in program}.intersection(operations.values())
    uncalled = used - called.keys()
    if uncalled:
        return f"the program has '{min(uncalled)}', which the question does not"
    unused = called.keys() - used
    if unused:
        name = min(unused)
        return f"the program does not use the operation '{name}' for '{called[name]}'"
    return None
