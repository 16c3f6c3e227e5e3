"""Turns a sentence's meaning into a program."""

from dataclasses import replace

from vqa_core.language.meaning import (
    Alike,
    Amount,
    And,
    Attribute,
    Choice,
    Clause,
    Count,
    Exists,
    Meaning,
    MoreOrFewer,
    Not,
    Operation,
    Or,
    Posture,
    Query,
    Ranked,
    Relation,
    Thing,
)
from vqa_core.language.word_classes import attribute
from vqa_core.program import Step

Steps = list[Step]
EXIST = Step("exist", "?")
HOLDS = Step("holds")
NOT = Step("not")
COUNT = Step("count")


class InexpressibleError(ValueError):
    """No program has this meaning."""


def steps_of(meaning: Meaning) -> Steps:
    """Returns the steps that answer a sentence, or raises InexpressibleError."""
    match meaning:
        case And(parts) | Or(parts) if parts:
            return _joined(parts, Step("and" if isinstance(meaning, And) else "or"))
        case Not(part):
            return [*steps_of(part), NOT]
        case Exists(thing):
            return _existence(thing)
        case Clause(subject, claim):
            return _clause(subject, claim)
        case MoreOrFewer(comparison, first, second):
            return [*_selected(first), COUNT, *_selected(second), COUNT, Step(f"compare {comparison}")]
        case Alike(compared, first, second):
            return [*_presupposed(first), *_presupposed(second), Step(f"same {compared}")]
        case Count(thing):
            return [*_selected(thing), COUNT]
        case Query(thing, asked):
            return [*_presupposed(thing), Step("query", asked)]
        case Choice(thing, asked, options):
            return [*_presupposed(thing), Step(f"choose {asked}".strip(), "|".join(sorted(options)))]
    raise InexpressibleError


def _joined(parts: tuple[Meaning, ...], connective: Step) -> Steps:
    """Returns the steps of each sentence, with `and` or `or` after each but the first."""
    steps = steps_of(parts[0])
    for part in parts[1:]:
        steps += [*steps_of(part), connective]
    return steps


def _selected(thing: Thing) -> Steps:
    """Returns the steps that select the things which fit a description, whatever its determiner."""
    if thing.name == "_":
        return _anything(thing)
    claims = sorted(thing.claims, key=lambda claim: isinstance(claim, Operation))
    steps = [Step("select", thing.name), *_filters(And(tuple(claims)), thing)]
    return [*steps, Step("pick", thing.superlative)] if thing.superlative else steps


def _anything(thing: Thing) -> Steps:
    """Returns the steps for the "what" of "What is on the table?", which has no name and is found from the table."""
    match thing.claims:
        case (Relation(text, Thing() as other, role),):
            return [*_presupposed(other), Step("relate", f"_,{text},{role}")]
        case (And((Posture(), Relation() as relation)),):
            return _anything(replace(thing, claims=(relation,)))
    raise InexpressibleError


def _presupposed(thing: Thing) -> Steps:
    """Returns the steps that select a thing which the question takes for granted. It cannot have a quantifier."""
    if thing.determiner not in ("the", "a"):
        raise InexpressibleError
    return _selected(thing)


def _determined(thing: Thing) -> Steps:
    """Returns the steps that select a thing and apply its determiner. `pick` and a user's operation need no `the`."""
    if thing.determiner == "no" or isinstance(thing.determiner, Amount):
        raise InexpressibleError
    is_picked = thing.superlative or any(isinstance(claim, Operation) for claim in thing.claims)
    if thing.determiner == "a" or (thing.determiner == "the" and is_picked):
        return _selected(thing)
    return [*_selected(thing), Step(thing.determiner)]


def _filters(claim: Meaning, subject: Thing, is_negated: bool = False) -> Steps:
    """Returns the steps that keep the objects of which a claim holds. No filter can say "or"."""

    def signed(text: str) -> str:
        return f"not({text})" if is_negated else text

    match claim:
        case Not(part):
            return _filters(part, subject, not is_negated)
        case And((Posture(), place)) if not subject.is_alive:
            return _filters(place, subject, is_negated)
        case And(parts) | Or(parts) if isinstance(claim, Or) == is_negated or len(parts) == 1:
            return [step for part in parts for step in _filters(part, subject, is_negated)]
        case Posture(value):
            return _filters(attribute(value), subject, is_negated)
        case Attribute(value, kind):
            return [Step(f"filter {kind}".strip(), signed(value))]
        case Operation(name) if not is_negated:
            return [Step(name)]
        case Relation(other=And() | Or() | Not()):
            return _filters(_distributed(claim), subject, is_negated)
        case Relation(other=Thing(determiner="no") as other):
            return _filters(replace(claim, other=replace(other, determiner="a")), subject, not is_negated)
        case Relation(text, Thing() as other, role):
            is_dressed = text == "in" and role == "s" and subject.is_alive and other.is_worn
            return [*_determined(other), Step("filter rel", f"{signed('wearing' if is_dressed else text)},{role}")]
    raise InexpressibleError


def _distributed(relation: Relation) -> Meaning:
    """Moves a connective out of a relation's object: to wear a hat and a tie is to wear a hat, and to wear a tie."""
    match relation.other:
        case And(parts) | Or(parts):
            return type(relation.other)(tuple(replace(relation, other=part) for part in parts))
        case Not(part):
            return Not(replace(relation, other=part))
    raise InexpressibleError


def _existence(thing: Thing) -> Steps:
    """Returns the steps that test whether there are such things, in the amount that their determiner says."""
    match thing.determiner:
        case Amount(comparison, number):
            return [*_selected(thing), COUNT, Step(f"compare {comparison}", number)]
        case "no":
            return [*_existence(replace(thing, determiner="a")), NOT]
        case "both":
            return _existence(replace(thing, determiner=Amount("at least", "2")))
        case "all":
            raise InexpressibleError
    for index, claim in enumerate(thing.claims):
        if isinstance(claim, Or):
            before = thing.claims[:index]
            after = thing.claims[index + 1 :]
            alternatives = [replace(thing, claims=(*before, part, *after)) for part in claim.parts]
            return steps_of(Or(tuple(map(Exists, alternatives))))
    return [*_selected(thing), EXIST]


def _clause(subject: Thing, claim: Meaning) -> Steps:
    """Returns the steps that test a claim about a subject."""
    if claim == And():
        return _existence(subject)
    if claim == Not(And()):
        return [*_existence(subject), NOT]
    if subject.determiner == "no" or isinstance(subject.determiner, Amount):
        return _existence(subject.that(claim))
    if isinstance(claim, Ranked):
        return _ranking_test(subject, claim)
    if isinstance(claim, Operation):
        raise InexpressibleError  # After `the`, it would have one object to choose from.
    try:
        return [*_determined(subject), *_filters(claim, subject), HOLDS]
    except InexpressibleError:
        return steps_of(_split(subject, claim))


def _ranking_test(subject: Thing, rank: Ranked) -> Steps:
    """Returns the steps for "the dog is the largest animal", which test that the largest animal is a dog."""
    rivals = rank.rivals or Thing(subject.name)
    description = subject.claims if rivals.name == subject.name else (Attribute(subject.name, "name"), *subject.claims)
    if not description or subject.superlative or subject.determiner not in ("the", "a"):
        raise InexpressibleError
    return _clause(replace(rivals, determiner="the", superlative=rank.superlative), And(description))


def _split(subject: Thing, claim: Meaning) -> Meaning:
    """Rewrites a claim that no filter expresses as clauses of its own. That keeps its meaning only for some
    determiners.
    """
    is_one = subject.determiner == "the"
    match claim:
        case Or(parts) if is_one or subject.determiner == "a":
            return Or(tuple(Clause(subject, part) for part in parts))
        case And(parts) if is_one:
            return And(tuple(Clause(subject, part) for part in parts))
        case Not(part) if is_one:
            return Not(Clause(subject, part))
        case Relation(other=And() | Or() | Not()):
            return Clause(subject, _distributed(claim))
        case Relation(text, Thing(determiner=Amount()) as counted, role) if is_one:
            return Exists(counted.that(Relation(text, subject, "o" if role == "s" else "s")))
    raise InexpressibleError
