"""Programs spelled out word by word, and which token may follow which.

`select: cup -> relate: table,on,o -> query: color` is
`<select:> cup <relate:> table <,> on <o> <query:> color <end>`.
"""

from typing import NamedTuple

from models.program_parser.automaton import END, operation_of, operation_token, signature_of_token
from models.program_parser.words import PAD, UNKNOWN
from vqa_core.language.grammar import Form, Signature, Stack, advance, is_complete, signature_of
from vqa_core.program import Program, Step, read_step

WORD = "word"
NUMBER = "number"
ROLE = "role"
COMMA = "<,>"
OR = "<|>"
NOT = "<not>"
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
"""The symbols that make up an argument of each form. A WORD may be several words, and NOT may be left out."""
Symbol = Signature | str
"""A token as the grammar sees it: an operation's signature, WORD, NUMBER, ROLE, or a mark itself."""


class Place(NamedTuple):
    """A state of the grammar: the open branches, what the argument still lacks, and if more words may come."""

    stack: Stack = ()
    slots: tuple[str, ...] = ()
    in_phrase: bool = False


def symbol_of(token: str) -> Symbol:
    """Returns the grammar's symbol for a token."""
    if token in _ROLES:
        return ROLE
    if token in (PAD, UNKNOWN, *MARKS):
        return token
    if Form.NUMBER.fits(token):
        return NUMBER
    return signature_of_token(token) if token.startswith("<") else WORD


def follow(place: Place, symbol: Symbol) -> Place | str | None:
    """Returns the grammar's state after a symbol: END when the program is whole, and None where it may not come."""
    stack, slots, in_phrase = place
    if symbol == NUMBER and slots != (NUMBER,):
        symbol = WORD
    if symbol == WORD and in_phrase:
        return place
    if symbol == WORD and slots[:1] == (NOT,):
        slots = slots[1:]
    if slots:
        return Place(stack, slots[1:], in_phrase=symbol == WORD) if symbol == slots[0] else None
    if isinstance(symbol, Signature):
        after = advance(stack, symbol)
        return None if after is None else Place(after, _SLOTS[symbol.form])
    return END if symbol == END and is_complete(stack) else None


def to_tokens(program: Program, question_words: list[str]) -> list[str]:
    """Spells out a program, up to END. Options go in the question's order, which is easier to learn."""
    question = " " + " ".join(question_words)
    tokens = []
    for step in program:
        tokens.append(operation_token(step))
        if step.has_argument:
            tokens += _argument_tokens(step, question)
    return [*tokens, END]


def _argument_tokens(step: Step, question: str) -> list[str]:
    """Spells out a step's argument: `table,on,o` is `table <,> on <o>`."""
    fields = step.value.split(",")
    role = fields.pop() if ROLE in _SLOTS[signature_of(step).form] else None
    spelled_fields = []
    for field in fields:
        options = sorted(field.split("|"), key=lambda option: _first_mention(option, question))
        spelled_fields.append(f" {OR} ".join(options))
    tokens = f" {COMMA} ".join(spelled_fields).split()
    if step.is_negated:
        tokens.insert(0, NOT)
    if role is not None:
        tokens.append(f"<{role}>")
    return tokens


def _first_mention(option: str, question: str) -> int:
    """Returns where the option's longest word, such as `right` in `to the right of`, first stands, or -1."""
    longest_word = max(option.split(), key=len)
    return question.find(" " + longest_word)


def from_tokens(tokens: list[str]) -> Program:
    """Returns the program that the tokens before END spell."""
    operations = []
    arguments: list[list[str]] = []
    for token in tokens[: tokens.index(END)]:
        if isinstance(symbol_of(token), Signature):
            operations.append(operation_of(token))
            arguments.append([])
        else:
            arguments[-1].append(token)
    return tuple(map(read_step, operations, map(_argument_text, arguments)))


def _argument_text(tokens: list[str]) -> str:
    """Joins an argument's tokens into the text that `read_step` reads."""
    if tokens[:1] == [NOT]:
        return f"not({' '.join(tokens[1:])})"
    return " ".join(f",{token[1]}" if token in _ROLES else token.strip("<>") for token in tokens)
