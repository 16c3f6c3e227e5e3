"""Which programs are well typed, and which earlier steps each step reads.

A program runs on a stack with one entry per open branch. The executor checks programs with these
rules, and the parsers decode under them.
"""

import operator
import re
from collections.abc import Collection
from enum import StrEnum
from functools import cache, lru_cache
from typing import NamedTuple

from vqa_core.program import Program, Step

MAX_BRANCHES = 6
DECODED_BRANCHES = 3
"""How many branches a trained parser may have open. GQA's programs need no more."""
DETERMINERS = ("the", "all", "both")
SUPERLATIVES = (
    "largest",
    "smallest",
    "tallest",
    "shortest",
    "widest",
    "narrowest",
    "longest",
    "leftmost",
    "rightmost",
    "highest",
    "lowest",
    "closest",
    "farthest",
)
"""What `pick` may pick by."""
COMPARISONS = {
    "exactly": operator.eq,
    "as many as": operator.eq,
    "at least": operator.ge,
    "at most": operator.le,
    "more than": operator.gt,
    "fewer than": operator.lt,
}
"""What may follow `compare`."""


class Type(StrEnum):
    """What a step reads or yields."""

    OBJECTS = "objects"
    TRUTH = "truth"
    TEXT = "text"
    NUMBER = "number"


class Form(StrEnum):
    """The shapes of an argument. In the patterns, `w` stands for one or more words."""

    NONE = r"\??"
    WORDS = r"w"
    NUMBER = r"\d{1,9}"
    VALUE = r"w|not\(w\)"
    CHOICE = r"w(\|w)+"
    SUPERLATIVE = r"[a-z]+"
    LINK = r"(w|not\(w\)),[so]"
    RELATION = r"w,w,[so_]"
    RELATION_CHOICE = r"w,w\|w,[so_]"

    def fits(self, argument: str) -> bool:
        if self is Form.SUPERLATIVE:
            return argument in SUPERLATIVES
        return re.fullmatch(self.value.replace("w", "[^,|()]+"), argument) is not None


class Signature(NamedTuple):
    """The types that an operation reads and yields, and the shape of its argument."""

    inputs: tuple[Type, ...]
    output: Type
    form: Form


class UnknownOperationError(ValueError):
    """The operation belongs to none of the families."""


class IllTypedError(ValueError):
    """The steps do not fit together, or an argument has the wrong shape."""


Stack = tuple[Type, ...]
_ONE = (Type.OBJECTS,)
_TWO = (Type.OBJECTS, Type.OBJECTS)
OWN_OPERATION = Signature(_ONE, Type.OBJECTS, Form.NONE)


def signature(operation: str, has_argument: bool) -> Signature:
    """Returns an operation's signature, or raises UnknownOperationError.

    `choose`, `same`, `different` and `compare` read one input when they have an argument, and else two.
    """
    family, _, qualifier = operation.partition(" ")
    match family:
        case "select":
            return Signature((), Type.OBJECTS, Form.WORDS)
        case "the" | "all" | "both":
            return Signature(_ONE, Type.OBJECTS, Form.NONE)
        case "pick":
            return Signature(_ONE, Type.OBJECTS, Form.SUPERLATIVE)
        case "filter" if qualifier == "rel":
            return Signature(_TWO, Type.OBJECTS, Form.LINK)
        case "filter":
            return Signature(_ONE, Type.OBJECTS, Form.VALUE)
        case "relate":
            return Signature(_ONE, Type.OBJECTS, Form.RELATION)
        case "verify":
            return Signature(_ONE, Type.TRUTH, Form.RELATION if qualifier == "rel" else Form.VALUE)
        case "query":
            return Signature(_ONE, Type.TEXT, Form.WORDS)
        case "choose" if has_argument:
            return Signature(_ONE, Type.TEXT, Form.RELATION_CHOICE if qualifier == "rel" else Form.CHOICE)
        case "choose" | "common":
            return Signature(_TWO, Type.TEXT, Form.NONE)
        case "exist" | "holds":
            return Signature(_ONE, Type.TRUTH, Form.NONE)
        case "and" | "or":
            return Signature((Type.TRUTH, Type.TRUTH), Type.TRUTH, Form.NONE)
        case "same" | "different" if has_argument:
            return Signature(_ONE, Type.TRUTH, Form.WORDS)
        case "same" | "different":
            return Signature(_TWO, Type.TRUTH, Form.NONE)
        case "not":
            return Signature((Type.TRUTH,), Type.TRUTH, Form.NONE)
        case "count":
            return Signature(_ONE, Type.NUMBER, Form.NONE)
        case "compare" if qualifier in COMPARISONS and has_argument:
            return Signature((Type.NUMBER,), Type.TRUTH, Form.NUMBER)
        case "compare" if qualifier in COMPARISONS:
            return Signature((Type.NUMBER, Type.NUMBER), Type.TRUTH, Form.NONE)
    raise UnknownOperationError(f"unknown operation '{operation}'")


@lru_cache(maxsize=1 << 16)
def signature_of(step: Step) -> Signature:
    return signature(step.operation, step.has_argument)


@lru_cache(maxsize=1 << 16)
def _is_well_formed(step: Step) -> bool:
    return signature_of(step).form.fits(step.argument)


@cache
def advance(stack: Stack, step: Signature, branches: int = DECODED_BRANCHES) -> Stack | None:
    """Returns the stack after a step, or None if the step cannot come next or would open too many `branches`."""
    kept = len(stack) - len(step.inputs)
    if step.inputs == _ONE and step.output is Type.TRUTH and stack[-1:] == (Type.TRUTH,):
        kept += 1  # `verify, verify, and`: a second test of the same objects opens a branch
    elif kept < 0 or stack[kept:] != step.inputs:
        return None
    return (*stack[:kept], step.output) if kept < branches else None


def is_complete(stack: Stack) -> bool:
    """Whether the stack holds just one answer."""
    return stack in ((Type.TRUTH,), (Type.TEXT,), (Type.NUMBER,))


def dependencies(program: Program, own_operations: Collection[str] = ()) -> tuple[tuple[int, ...], ...]:
    """Returns, for each step, the indices of the steps that it reads. Raises unless the program is well typed.

    `own_operations` are a user's, which go from objects to objects.
    """
    stack: Stack = ()
    branch_ends: list[int] = []
    latest_objects = 0
    reads: list[tuple[int, ...]] = []
    for index, step in enumerate(program):
        is_own = step.operation in own_operations
        types = OWN_OPERATION if is_own else signature_of(step)
        after = advance(stack, types, MAX_BRANCHES)
        if after is None:
            raise IllTypedError(f"'{step}' cannot follow the steps before it")
        if not is_own and not _is_well_formed(step):
            raise IllTypedError(f"'{step}' has a malformed argument")
        if types.inputs == _ONE:
            reads.append((latest_objects,))
        else:
            reads.append(tuple(branch_ends[len(stack) - len(types.inputs) :]))
        stack = after
        branch_ends = [*branch_ends[: len(stack) - 1], index]
        if types.output is Type.OBJECTS:
            latest_objects = index
    if not is_complete(stack):
        raise IllTypedError("the program does not end in one answer")
    return tuple(reads)


def is_well_typed(program: Program) -> bool:
    try:
        dependencies(program)
    except (UnknownOperationError, IllTypedError):
        return False
    return True
