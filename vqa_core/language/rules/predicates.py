"""Rules for all that is said of a subject: "is red and holds a bat"."""

from dataclasses import replace
from typing import NamedTuple

from vqa_core.language.chart import Doubtful
from vqa_core.language.english import VerbForm
from vqa_core.language.meaning import (
    And,
    Attribute,
    Meaning,
    Not,
    Operation,
    Or,
    Ranked,
    Relation,
    Thing,
    both,
    either,
    members,
)
from vqa_core.language.rules.actions import Action
from vqa_core.language.rules.noun_phrases import MODIFIER, lacking
from vqa_core.language.word_classes import GRAMMAR, UNLIKELY, alias, rule


class Predicate(NamedTuple):
    """What is said of a subject. `is_plural` is the number that the subject should have, or None if any will do."""

    claim: Meaning
    is_plural: bool | None = None


# What follows "is".

alias("complement", "<place>", "<participle>", "<in_photo>", "<rank>", "<unknown_quality>", "[filler] <complement>")
alias("complement", "<quality>", "<quality> in color", "turned|switched? <power>")
rule("complement", "without <things>")(lacking)
GRAMMAR.add_table("power", {"on": Attribute("on"), "off": Attribute("off")})


@rule("complement", "<operation>", "the <operation> one?", cost=-UNLIKELY)
def _users_own(name: str) -> Operation:
    """Reads a word that calls one of the user's operations."""
    return Operation(name)


@rule("complement", "the? <superlative> one?")
def _is_ranked(superlative: str) -> Ranked:
    """Reads the end of "is the largest"."""
    return Ranked(superlative)


@rule("complement", "the <described>")
def _is_ranked_among(rivals: Thing) -> Ranked | None:
    """Reads the end of "is the largest animal"."""
    return Ranked(rivals.superlative, replace(rivals, superlative="")) if rivals.superlative else None


@rule("complement", "a|an <described>", cost=MODIFIER)
def _is_a(kind: Thing) -> Meaning | None:
    """Reads the end of "is a red car"."""
    return None if kind.superlative else And((Attribute(kind.name, "name"), *kind.claims))


@rule("complement", "not|n't <complement>")
def _is_not(claim: Meaning) -> Meaning:
    return Not(claim)


alias("complements", "<complement>")
alias("complements", "<complement> in [the_photo]", cost=MODIFIER)
rule("complements", "both? <complement> ,? and|but <complements>", "<complement> , <complements>", cost=0.1)(both)


@rule("complements", "either? <complement> ,? or <complements>", cost=0.1)
def _is_either(first: Meaning, second: Meaning) -> Meaning:
    """Reads "red or blue". What is "not red or blue" is neither."""
    return Not(either(first.part, second)) if isinstance(first, Not) else either(first, second)


@rule("complements", "neither <complement> nor <complement>")
def _is_neither(first: Meaning, second: Meaning) -> Meaning:
    return Not(Or((first, second)))


@rule("complements", "<quality> <place>", "<participle> <participle>", cost=UNLIKELY)
def _is_also(first: Meaning, second: Meaning) -> Meaning | None:
    """Reads two claims without "and": "asleep on the sofa"."""
    if isinstance(members(first)[-1], Relation) or not isinstance(second, Relation):
        return None
    return both(first, second)


# Whole predicates. `as_question` looks for the categories `copula` and `finite`.


@rule("copula", "<be> <complements>")
def _copula(be: str, claim: Meaning) -> Predicate:
    """Reads "is red" and "are red"."""
    return Predicate(claim, is_plural=be in ("are", "were"))


@rule("finite", "<action>")
def _finite(action: Action) -> Predicate | Doubtful | None:
    """Accepts an action whose verb can be a clause's main one. The past tense is unlikely in a text about a photo."""
    if VerbForm.THIRD_PERSON in action.forms or VerbForm.BASE in action.forms:
        return Predicate(action.claim, is_plural=VerbForm.BASE in action.forms)
    return Doubtful(Predicate(action.claim), UNLIKELY) if VerbForm.PAST in action.forms else None


@rule("infinitive", "[filler]? <action>")
def _infinitive(action: Action) -> Meaning | None:
    """Accepts an action that can follow "does": "hold a bat"."""
    return action.claim if VerbForm.BASE in action.forms else None


alias("infinitive", "look|appear|seem <complements>", "appear|seem to be <complements>")
alias("infinitives", "<infinitive>")
rule("infinitives", "<infinitive> and <infinitives>")(both)
rule("infinitives", "<infinitive> or <infinitives>")(either)
rule("infinitives", "not <infinitives>")(_is_not)
alias("predicate", "<copula>", "[filler]? <finite>")


@rule("predicate", "[do] not|n't <infinitives>")
def _does_not(claim: Meaning) -> Predicate:
    return Predicate(Not(claim))


@rule("predicate", "[linking] <complements>", "gets|get|got <participle>", cost=0.1)
def _seems(claim: Meaning) -> Predicate:
    """Reads "looks red" as "is red"."""
    return Predicate(claim)


alias("predicates", "<predicate>")


@rule("predicates", "both? <predicate> ,? and|but <predicates>", "<predicate> , <predicates>")
def _does_both(first: Predicate, second: Predicate) -> Doubtful:
    """Reads "is red and holds a bat". Verbs that differ in number are unlikely to share a subject."""
    disagrees = {first.is_plural, second.is_plural} == {True, False}
    return Doubtful(Predicate(both(first.claim, second.claim), first.is_plural), UNLIKELY if disagrees else 0.0)


@rule("predicates", "<predicate> ,? while|whilst <participle>")
def _does_meanwhile(predicate: Predicate, meanwhile: Meaning) -> Predicate:
    return Predicate(both(predicate.claim, meanwhile), predicate.is_plural)


@rule("predicates", "either? <predicate> ,? or <predicates>")
def _does_either(first: Predicate, second: Predicate) -> Predicate:
    return Predicate(either(first.claim, second.claim), first.is_plural)
