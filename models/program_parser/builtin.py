"""The built-in parser: a choice between the trained network's program and the grammar's."""

from collections.abc import Mapping

from vqa_core.coverage import why_not
from vqa_core.grammar import Type, signature_of
from vqa_core.language.parsing import parse
from vqa_core.program import Program
from vqa_core.wording import is_closed, is_statement


def truest_program(text: str, decoded: Program) -> Program:
    """The grammar's program for a statement. For a question, the network's `decoded` one unless the check faults it.

    A faulty program is returned when the grammar has none, so that `why_not` can say what is wrong with it. But a
    statement never gets the network's, and a closed question never gets an open one: their program is then empty.
    """
    if is_statement(text):
        return parse(text) or ()
    if why_not(text, decoded) is None:
        return decoded
    read = parse(text)
    if read:
        return read
    is_open = bool(decoded) and signature_of(decoded[-1]).output is not Type.TRUTH
    return () if is_open and is_closed(text) else decoded


def calling_program(text: str, operations: Mapping[str, str]) -> Program | None:
    """The grammar's program, if it calls one of a user's `operations`. No trained parser knows those."""
    program = parse(text, operations) if operations else None
    return program if program and any(step.operation in operations.values() for step in program) else None
