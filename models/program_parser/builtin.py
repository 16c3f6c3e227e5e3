"""The built-in parser: a choice between the trained network's program and the grammar's."""

from vqa_core.coverage import arguments_of, why_not
from vqa_core.language.english import LEXICON
from vqa_core.language.grammar import Type, signature_of
from vqa_core.language.parsing import parse
from vqa_core.language.word_classes import is_listed_name
from vqa_core.language.wording import is_closed, is_statement
from vqa_core.program import Program


def truest_program(text: str, decoded: Program) -> Program:
    """Chooses between the network's `decoded` program and the one that the grammar reads in the text.

    A statement gets the grammar's. A question gets the network's, unless `why_not` finds a fault in it.

    A faulty program is returned when the grammar has none, so that `why_not` can say what is wrong with it. The
    program is empty for a statement that the grammar cannot read, for a closed question whose program would be open,
    and where the network has guessed at a phrase.
    """
    by_grammar = parse(text)
    if is_statement(text):
        return by_grammar or ()
    is_faithful = why_not(text, decoded) is None
    if by_grammar:
        return decoded if is_faithful else by_grammar
    if is_faithful:
        return () if _has_a_guessed_phrase(decoded) else decoded
    is_open = bool(decoded) and signature_of(decoded[-1]).output is not Type.TRUTH
    return () if is_open and is_closed(text) else decoded


def _has_a_guessed_phrase(program: Program) -> bool:
    """Returns whether the program has a relation or a compound name that the lexicon lacks.

    Where the grammar cannot confirm one, it is mostly words that the network ran together: "airplane seat" in "How
    many people does the airplane seat?".
    """
    names, relations, values = arguments_of(program)
    compounds = [phrase for phrase in (*names, *values) if " " in phrase and not LEXICON.heads("attributes", phrase)]
    if not all(map(is_listed_name, compounds)):
        return True
    return not all(LEXICON.heads("relations", relation) or relation.startswith("same ") for relation in relations)
