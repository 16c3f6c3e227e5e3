"""Programs in GQA's syntax, with nothing in them that gives the answer away."""

import re
from functools import lru_cache

from msgspec import Struct

_OBJECT_IDS = re.compile(r"(?<!\bnot)\([^()]*\)")


class Step(Struct, frozen=True, gc=False):
    """One function of a program, such as `filter color: red`. Its inputs follow from its place."""

    operation: str
    argument: str = ""

    @property
    def family(self) -> str:
        """The operation's first word: `filter` in `filter color`."""
        return self.operation.partition(" ")[0]

    @property
    def qualifier(self) -> str:
        """What follows the family: `color` in `filter color`."""
        return self.operation.partition(" ")[2]

    @property
    def name(self) -> str:
        """The name of the things that the step looks for, or nothing: `cup` in `relate: cup,on,s`."""
        is_naming = self.family in ("select", "relate") or self.operation in ("verify rel", "choose rel")
        return self.argument.partition(",")[0] if is_naming else ""

    @property
    def has_argument(self) -> bool:
        return self.argument not in ("", "?")

    @property
    def value(self) -> str:
        """The argument without its negation."""
        return self.argument[4:-1] if self.is_negated else self.argument

    @property
    def relation(self) -> str:
        """The relation that the step tests, without its negation, or nothing. A `choose rel` has several."""
        fields = self.argument.split(",")
        if self.operation == "filter rel":
            return Step("filter", fields[0]).value
        return fields[1] if self.name and len(fields) == 3 else ""

    @property
    def is_negated(self) -> bool:
        return self.argument.startswith("not(") and self.argument.endswith(")")

    def __str__(self) -> str:
        return f"{self.operation}: {self.argument}" if self.argument else self.operation


Program = tuple[Step, ...]


@lru_cache(maxsize=1 << 16)
def _tidy_step(operation: str, argument: str) -> Step:
    """Returns a step in lower case, with single spaces, and with its options sorted."""
    family, *qualifier = operation.split() or [""]
    family = family.lower()
    if family == "exist":
        argument = "?"
    elif family != "query":  # the names of types keep their case, as in `sportActivity`
        argument = argument.lower()
    fields = []
    for field in argument.split(","):
        options = [" ".join(option.split()) for option in field.split("|")]
        fields.append("|".join(sorted(options)))
    return Step(" ".join([family, *qualifier]), ",".join(fields))


def read_step(operation: str, argument: str) -> Step:
    """Returns a step without GQA's three leaks.

    The ids in brackets name the answer object and `(-)` marks an absent one, so both go.
    The first option of a `choose` is usually the answer, so options are sorted.
    """
    return _tidy_step(operation, _OBJECT_IDS.sub("", argument))


def format_program(program: Program) -> str:
    return " -> ".join(map(str, program))


def parse_program(text: str) -> Program:
    """Reads a program as `format_program` writes it: `select: cup -> query: color`."""
    steps = (step.partition(":") for step in text.split("->") if step.strip())
    return tuple(read_step(operation, argument) for operation, _, argument in steps)
