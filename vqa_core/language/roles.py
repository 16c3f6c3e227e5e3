"""Compares who does what to whom in two programs. The right words can still be in the wrong roles."""

from typing import NamedTuple

from vqa_core.language.english import LEXICON, LISTS
from vqa_core.language.grammar import dependencies
from vqa_core.language.word_classes import singular
from vqa_core.program import Program, Step

_ANYTHING = ("_", "this", "it", "thing", "object", "place")


class Link(NamedTuple):
    subject: str
    relation: str
    object: str


class Roles(NamedTuple):
    """What a program says of each name. `asked` is the name whose attribute or count is the answer, if any."""

    names: frozenset[str]
    links: frozenset[Link]
    attributes: frozenset[tuple[str, str]]
    asked: str


def relation_in(step: Step) -> str:
    """The relation of a `filter rel`, without its negation."""
    return Step("", step.argument.rpartition(",")[0]).value


def _head(name: str) -> str:
    """The last word of a name, since "tennis ball" may also be read as a ball with an attribute."""
    return "_" if name in _ANYTHING else singular(LEXICON.spelling(singular(LEXICON.spelling(name))).rpartition(" ")[2])


def _link(first: str, relation: str, second: str, role_of_first: str) -> Link:
    return Link(first, relation, second) if role_of_first == "s" else Link(second, relation, first)


def _selected_names(program: Program) -> list[str]:
    """For each step, the name of the objects that it yields or tests."""
    names: list[str] = []
    for step, reads in zip(program, dependencies(program), strict=True):
        is_new = step.family in ("select", "relate")
        names.append(step.argument.partition(",")[0] if is_new else names[reads[0]])
    return names


def asked_name(program: Program) -> str:
    """The name of the objects that a program's last step reads."""
    return _selected_names(program)[-1]


def roles_in(program: Program) -> Roles:
    """The program must be well typed."""
    links = set()
    attributes = set()
    heads = [_head(name) for name in _selected_names(program)]
    for step, reads in zip(program, dependencies(program), strict=True):
        inputs = [heads[index] for index in reads]
        if step.operation == "filter rel":
            links.add(_link(inputs[0], relation_in(step), inputs[1], step.argument[-1]))
        elif step.operation in ("relate", "verify rel"):
            name, relation, role = step.argument.split(",")
            links.add(_link(_head(name), relation, inputs[0], role))
        elif step.family in ("filter", "verify", "pick") and step.qualifier not in ("place", "room"):
            attributes.add((inputs[0], LEXICON.spelling(step.value)))
    asks_of_one = program[-1].family in ("query", "count")
    return Roles(frozenset(heads), frozenset(links), frozenset(attributes), heads[-1] if asks_of_one else "")


def _is_same_relation(first: str, second: str) -> bool:
    """A verb may be left out: "on" is in "sitting on"."""
    return f" {first}".endswith(f" {second}") or f" {second}".endswith(f" {first}")


def _wrong_link(link: Link, reading: Roles) -> str | None:
    forwards = {each.relation for each in reading.links if (each.subject, each.object) == (link.subject, link.object)}
    backwards = {each.relation for each in reading.links if (each.object, each.subject) == (link.subject, link.object)}
    if any(_is_same_relation(relation, link.relation) for relation in forwards):
        return None
    is_mutual = link.relation in LEXICON.listed("converses", "near")
    is_reversed = not is_mutual and any(_is_same_relation(relation, link.relation) for relation in backwards)
    is_owned_by_its_part = link.relation in ("on", "of") and not forwards.isdisjoint({"has", "wearing"})
    is_an_owner = not {link.subject, link.object}.isdisjoint({"he", "she", "they"} - reading.names)
    if is_an_owner and link.relation not in ("of", "with", "has", "wearing"):
        return f"the program puts '{link.relation}' between the wrong things"
    if is_reversed or is_owned_by_its_part:
        return f"the program reads '{link.relation}' backwards"
    if not forwards and not backwards and {link.subject, link.object} <= reading.names:
        return f"the program puts '{link.relation}' between the wrong things"
    return None


def wrong_role(program: Program, reading: Program) -> str | None:
    """What a program gives to another thing than a trusted reading of the same text does, as a sentence."""
    ours = roles_in(program)
    theirs = roles_in(reading)
    for link in sorted(ours.links):
        fault = _wrong_link(link, theirs)
        if fault:
            return fault
    for name, value in sorted(ours.attributes):
        owners = {owner for owner, each in theirs.attributes if each == value}
        if owners and name not in owners and name in theirs.names:
            return f"the program says '{value}' of the wrong thing"
        starts_compounds = not LISTS["compounding_type"].isdisjoint(LEXICON.heads("attributes", value))
        if not owners and value in _words_of_names(reading) and not starts_compounds:
            return f"the program takes '{value}' for an attribute"
        if not owners and any(value in link.relation.split() and name != link.subject for link in theirs.links):
            return f"the program takes '{value}' for an attribute"
    for name in sorted(ours.names - theirs.names):
        is_known = name in LEXICON.names or name in ("_", "scene") or any(each.endswith(name) for each in theirs.names)
        if not is_known or any(name in link.relation.split() for link in theirs.links):
            return f"the program takes '{name}' for a thing"
    if ours.asked and theirs.asked and ours.asked != theirs.asked and ours.asked in theirs.names:
        return "the program asks about the wrong thing"
    for link in sorted(theirs.links):
        is_linked = any({each.subject, each.object} == {link.subject, link.object} for each in ours.links)
        if not is_linked and {link.subject, link.object} <= ours.names and ours.links:
            return f"the program does not put '{link.relation}' between the things that the question does"
    return None


def _words_of_names(reading: Program) -> set[str]:
    return {word for step in reading if step.family == "select" for word in step.argument.split()}
