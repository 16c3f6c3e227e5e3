"""Programs spelled out word by word, and which token may follow which.

`select: cup -> relate: table,on,o -> query: color` is
`<select:> cup <relate:> table <,> on <o> <query:> color <end>`.
"""

from typing import NamedTuple

from models.program_parser.automaton import END, operation_of, operation_token, signature_of_token
from models.program_parser.words import PAD, UNKNOWN
from vqa_core.language.grammar import Form, Signature, Stack, advance, is_complete, signature_of
from vqa_core.program import Program, Step, read_step

WORD, NUMBER, ROLE, COMMA, OR, NOT = "word", "number", "role", "<,>", "<|>", "<not>"
_ROLES = ("<s>", "<o>", "<_>")
MARKS = (END, COMMA, OR, NOT, *_ROLES)
_SLOTS = {
    Form.NONE: (),
    Form.WORDS: (WORD,),
    Form.NUMBER: (NUMBER,),
    Form.VALUE: (NOT, WORD),
    Form.CHOICE: (WORD, OR, WORD),
    Form.SUPERLATIVE: (WORD,),
    Form.LINK: (WORD, ROLE),
    Form.RELATION: (WORD, COMMA, WORD, ROLE),
    Form.RELATION_CHOICE: (WORD, COMMA, WORD, OR, WORD, ROLE),
}
Symbol = Signature | str


class Place(NamedTuple):
    """A state of the grammar: the open branches, what the argument still lacks, and if more words may come."""

    stack: Stack = ()
    slots: tuple[str, ...] = ()
    in_phrase: bool = False


def symbol_of(token: str) -> Symbol:
    if token in _ROLES:
        return ROLE
    if token in (PAD, UNKNOWN, *MARKS):
        return token
    if Form.NUMBER.fits(token):
        return NUMBER
    return signature_of_token(token) if token.startswith("<") else WORD


def follow(place: Place, symbol: Symbol) -> Place | str | None:
    stack, slots, in_phrase = place
    if symbol == NUMBER and slots != (NUMBER,):
        symbol = WORD
    if symbol == WORD and in_phrase:
        return place
    if symbol == WORD and slots[:1] == (NOT,):
        slots = slots[1:]
    if slots:
        return Place(stack, slots[1:], symbol == WORD) if symbol == slots[0] else None
    if isinstance(symbol, Signature):
        after = advance(stack, symbol)
        return None if after is None else Place(after, _SLOTS[symbol.form])
    return END if symbol == END and is_complete(stack) else None


def _argument_tokens(step: Step, question: str) -> list[str]:
    if not step.has_argument:
        return []
    fields, role = step.value.split(","), []
    if ROLE in _SLOTS[signature_of(step).form]:
        role = [f"<{fields.pop()}>"]
    # Options go in the question's order, which is easier to learn than the alphabet's.
    fields = [
        f" {OR} ".join(sorted(field.split("|"), key=lambda option: _mention(option, question))) for field in fields
    ]
    return [NOT] * step.is_negated + f" {COMMA} ".join(fields).split() + role


def _mention(option: str, question: str) -> int:
    """Where the option's longest word, such as `right` in `to the right of`, first stands."""
    return question.find(" " + max(option.split(), key=len))


def to_tokens(program: Program, question_words: list[str]) -> list[str]:
    question = " " + " ".join(question_words)
    return [token for step in program for token in (operation_token(step), *_argument_tokens(step, question))] + [END]


def from_tokens(tokens: list[str]) -> Program:
    """The program that the tokens before END spell."""
    steps: list[tuple[str, list[str]]] = []
    for token in tokens[: tokens.index(END)]:
        if isinstance(symbol_of(token), Signature):
            steps.append((operation_of(token), []))
        else:
            steps[-1][1].append(token)
    return tuple(read_step(operation, _argument_text(argument)) for operation, argument in steps)


def _argument_text(tokens: list[str]) -> str:
    if tokens[:1] == [NOT]:
        return f"not({' '.join(tokens[1:])})"
    return " ".join(f",{token[1]}" if token in _ROLES else token.strip("<>") for token in tokens)
