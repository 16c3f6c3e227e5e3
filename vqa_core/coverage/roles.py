"""Compares who does what to whom in two programs. The right words can still be in the wrong roles."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vqa_core.coverage.words import WORDS
from vqa_core.language.english import LEXICON, LISTS
from vqa_core.language.grammar import dependencies
from vqa_core.language.word_classes import singular
from vqa_core.program import Program


class Link(NamedTuple):
    """A relation between two names."""

    subject: str
    relation: str
    object: str

    @property
    def ends(self) -> set[str]:
        return {self.subject, self.object}


class Roles(NamedTuple):
    """What a program says of each name. `asked` is the name whose attribute or count is the answer, if any."""

    names: frozenset[str]
    links: frozenset[Link]
    attributes: frozenset[tuple[str, str]]
    asked: str


def _head(name: str) -> str:
    """Returns a name's last word in the singular, since "tennis ball" may also be read as a ball with an attribute."""
    if name in WORDS.lists["roleless"]:
        return "_"
    lemma = LEXICON.spelling(singular(LEXICON.spelling(name)))
    return singular(lemma.rpartition(" ")[2])


def _link(first: str, relation: str, second: str, role_of_first: str) -> Link:
    """Returns the Link in which `first` is the subject (`s`) or the object (`o`)."""
    return Link(first, relation, second) if role_of_first == "s" else Link(second, relation, first)


def _selected_names(program: Program) -> list[str]:
    """Returns, for each step, the name of the objects that it yields or tests."""
    names: list[str] = []
    for step, reads in zip(program, dependencies(program), strict=True):
        is_new = step.family in ("select", "relate")
        names.append(step.argument.partition(",")[0] if is_new else names[reads[0]])
    return names


def asked_name(program: Program) -> str:
    """Returns the name of the objects that a program's last step reads."""
    return _selected_names(program)[-1]


def roles_in(program: Program) -> Roles:
    """Returns what a well-typed program says of each name."""
    links = set()
    attributes = set()
    heads = [_head(name) for name in _selected_names(program)]
    for step, reads in zip(program, dependencies(program), strict=True):
        inputs = [heads[index] for index in reads]
        if step.operation == "filter rel":
            links.add(_link(inputs[0], step.relation, inputs[1], step.argument[-1]))
        elif step.operation in ("relate", "verify rel"):
            name, relation, role = step.argument.split(",")
            links.add(_link(_head(name), relation, inputs[0], role))
        elif step.family in ("filter", "verify", "pick") and step.qualifier not in ("place", "room"):
            attributes.add((inputs[0], LEXICON.spelling(step.value)))
    asks_of_one = program[-1].family in ("query", "count")
    return Roles(frozenset(heads), frozenset(links), frozenset(attributes), heads[-1] if asks_of_one else "")


def _is_same_relation(first: str, second: str) -> bool:
    """Whether two relations agree, where a verb may be left out: "on" is in "sitting on"."""
    return f" {first}".endswith(f" {second}") or f" {second}".endswith(f" {first}")


def _wrong_link(link: Link, reading: Roles) -> str | None:
    """Finds a link that is reversed in the reading, or that joins things which the reading does not join."""
    forwards = {each.relation for each in reading.links if (each.subject, each.object) == (link.subject, link.object)}
    backwards = {each.relation for each in reading.links if (each.object, each.subject) == (link.subject, link.object)}
    if any(_is_same_relation(relation, link.relation) for relation in forwards):
        return None
    is_mutual = link.relation in LEXICON.listed("converses", "near")
    is_reversed = not is_mutual and any(_is_same_relation(relation, link.relation) for relation in backwards)
    is_owned_by_its_part = link.relation in ("on", "of") and not forwards.isdisjoint({"has", "wearing"})
    is_an_owner = not link.ends.isdisjoint(LISTS["pronoun"] - reading.names)
    if is_an_owner and link.relation not in WORDS.lists["ownership"]:
        return f"the program puts '{link.relation}' between the wrong things"
    if is_reversed or is_owned_by_its_part:
        return f"the program reads '{link.relation}' backwards"
    if not forwards and not backwards and link.ends <= reading.names:
        return f"the program puts '{link.relation}' between the wrong things"
    return None


def wrong_roles(program: Program, readings: Sequence[Program]) -> str | None:
    """Finds what a program gives to another thing than the grammar does. It needs to agree with one of the readings."""
    faults = [next(_faults(program, reading), None) for reading in readings]
    return faults[0] if faults and all(faults) else None


def _faults(program: Program, reading: Program) -> Iterator[str]:
    """Yields each way in which a program's roles differ from those of a trusted reading of the same text."""
    ours = roles_in(program)
    theirs = roles_in(reading)
    for link in sorted(ours.links):
        fault = _wrong_link(link, theirs)
        if fault:
            yield fault
    yield from _wrong_attributes(ours, theirs, _words_of_names(reading))
    yield from _wrong_names(ours, theirs)
    if ours.asked and theirs.asked and ours.asked != theirs.asked and ours.asked in theirs.names:
        yield "the program asks about the wrong thing"
    yield from _missing_links(ours, theirs)


def _wrong_attributes(ours: Roles, theirs: Roles, words_of_names: set[str]) -> Iterator[str]:
    """Yields a fault for each attribute that the reading gives to another thing, or has in a name or a relation."""
    for name, value in sorted(ours.attributes):
        owners = {owner for owner, each in theirs.attributes if each == value}
        if owners:
            if name not in owners and name in theirs.names:
                yield f"the program says '{value}' of the wrong thing"
            continue
        starts_compounds = not LISTS["compounding_type"].isdisjoint(LEXICON.heads("attributes", value))
        is_in_a_name = value in words_of_names and not starts_compounds
        is_in_a_relation = any(value in link.relation.split() and name != link.subject for link in theirs.links)
        if is_in_a_name or is_in_a_relation:
            yield f"the program takes '{value}' for an attribute"


def _wrong_names(ours: Roles, theirs: Roles) -> Iterator[str]:
    """Yields a fault for each name that the reading lacks, if it is unknown or is part of a relation there."""
    for name in sorted(ours.names - theirs.names):
        is_known = name in LEXICON.names or name in ("_", "scene") or any(each.endswith(name) for each in theirs.names)
        if not is_known or any(name in link.relation.split() for link in theirs.links):
            yield f"the program takes '{name}' for a thing"


def _missing_links(ours: Roles, theirs: Roles) -> Iterator[str]:
    """Yields a fault for each pair that the reading relates, and that the program has but relates to other things."""
    for link in sorted(theirs.links):
        is_linked = any(each.ends == link.ends for each in ours.links)
        if ours.links and not is_linked and link.ends <= ours.names:
            yield f"the program does not put '{link.relation}' between the things that the question does"


def _words_of_names(reading: Program) -> set[str]:
    return {word for step in reading if step.family == "select" for word in step.argument.split()}
