"""The words that a program mentions, by their class."""

from typing import NamedTuple

from vqa_core.program import Program


class Arguments(NamedTuple):
    """`values` are attributes, the options of a `choose` and the number of a `compare`."""

    names: list[str]
    relations: list[str]
    values: list[str]


def arguments_of(program: Program) -> Arguments:
    """Returns the names, the relations and the values that a program mentions, in order and without negations."""
    found = Arguments([], [], [])
    for step in program:
        if step.operation == "filter rel":
            found.relations.append(step.relation)
        elif step.family in ("select", "relate") or step.qualifier == "rel":
            name, *rest = step.argument.split(",")
            found.names.append(name)
            if rest:
                found.relations.extend(rest[0].split("|"))
        elif step.family in ("filter", "verify", "choose", "compare") and step.has_argument:
            found.values.extend(step.value.split("|"))
    return found
