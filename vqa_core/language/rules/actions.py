"""Rules for a verb with what follows it: "holds a bat", "parked by the road"."""

from dataclasses import replace
from typing import NamedTuple

from vqa_core.geometry import LEFT_OF, RIGHT_OF
from vqa_core.language.chart import Doubtful
from vqa_core.language.english import LEXICON, LISTS, Verb, VerbForm
from vqa_core.language.meaning import (
    Meaning,
    Not,
    Posture,
    Relation,
    Thing,
    both,
)
from vqa_core.language.rules.noun_phrases import MODIFIER
from vqa_core.language.word_classes import alias, attribute, is_listed_name, rule


class Action(NamedTuple):
    """A verb with what follows it. `forms` are those that the verb can be."""

    claim: Meaning
    forms: frozenset[VerbForm]


def relation_of(verb: Verb, *rest: str | None) -> str:
    """Returns the relation that a verb and the words after it name: "sitting on", or `has`."""
    if verb.base == "have":
        return "wearing" if "on" in rest else "has"
    return " ".join([verb.participle, *filter(None, rest)])


@rule("action", "<verb> <particle>?", cost=MODIFIER)
def _intransitive(verb: Verb, particle: str | None) -> Action | None:
    """Reads a verb without an object, such as "sits down", as an attribute."""
    if verb.base == "have" or particle == "on" or (verb.participle in LISTS["transitive"] and not particle):
        return None
    if verb.base not in LISTS["verb"] and (is_listed_name(verb.written) or VerbForm.BASE in verb.forms):
        return None  # It is more likely a noun.
    return Action(attribute(relation_of(verb, particle)), verb.forms)


@rule("action", "<verb> <things>")
def _transitive(verb: Verb, things: Meaning) -> Action | None:
    """Reads "holds a bat"."""
    if verb.base == "do" and not (isinstance(things, Thing) and things.determiner == "a"):
        return None  # "Does a trick" is an action. "Does the man" starts a question.
    return Action(Relation(relation_of(verb), things), verb.forms)


@rule("action", "<verb> <things> ,? but|and not <things>")
def _one_but_not_another(verb: Verb, things: Meaning, others: Meaning) -> Action | None:
    """Reads "wears a hat but not a tie"."""
    return _transitive(verb, both(things, Not(others)))


@rule("action", "<verb> <particle> <things>", "<verb> <verb_preposition> <things>", cost=0.1)
def _phrasal(verb: Verb, particle: str, things: Meaning) -> Action:
    """Reads "picks up a ball" and "reaches for a ball"."""
    return Action(Relation(relation_of(verb, particle), things), verb.forms)


@rule("action", "<verb> <particle>? [filler]? <place>")
def _somewhere(verb: Verb, particle: str | None, place: Meaning) -> Action | Doubtful | None:
    """Reads "sits on a bench" as one relation, and "sits left of the bench" as a pose and a relation."""
    if verb.base == "have":
        return None
    doing = relation_of(verb, particle)
    is_posture = verb.participle in LISTS["posture"]
    if isinstance(place, Relation) and not _stands_alone(place, doing, is_posture):
        action = Action(replace(place, text=f"{doing} {place.text}"), verb.forms)
    elif verb.participle in LISTS["transitive"] or not (is_posture or isinstance(place, Relation)):
        return None  # "Walks to the left" does not say where anyone is.
    else:
        action = Action(both(Posture(doing) if is_posture else attribute(doing), place), verb.forms)
    return Doubtful(action, 0.1 if particle else 0.0)


def _stands_alone(place: Relation, doing: str, is_posture: bool) -> bool:
    """Whether a place is a claim of its own, and does not join the verb `doing` into one relation.

    That is so where boxes settle it whatever the verb, for clothes, and for a posture that makes no listed relation.
    """
    link = place.text
    is_dressed = link == "in" and isinstance(place.other, Thing) and place.other.is_worn
    if is_dressed or link in (LEFT_OF, RIGHT_OF, "wearing") or link.endswith(" than"):
        return True
    is_listed = bool(LEXICON.heads("relations", f"{doing} {link}"))
    return is_posture and not is_listed and link not in ("at", "with", "to", "up", "down")


@rule("action", "<verb> <things> on")
def _has_on(verb: Verb, things: Meaning) -> Action | None:
    """Reads "has a hat on" as wearing it."""
    return Action(Relation("wearing", things), verb.forms) if verb.base == "have" else None


@rule("action", "<verb> <things> <link> it|them|him|her")
@rule("action", "<verb> <things> <own_side>")
def _has_somewhere(verb: Verb, things: Meaning, link: str) -> Action | None:
    """Reads "has a cake on it" as being what the cake is on."""
    return Action(Relation(link, things, "o"), verb.forms) if verb.base == "have" else None


@rule("action", "<verb> as a part <things>", "<verb> <things> as a part")
def _has_as_a_part(verb: Verb, things: Meaning) -> Action | None:
    return Action(Relation("has as a part", things), verb.forms) if verb.base == "have" else None


@rule("action", "<verb> a? <colors>")
def _wears_a_color(verb: Verb, clothes: Thing) -> Action | None:
    return Action(Relation("wearing", clothes), verb.forms) if verb.base == "wear" else None


@rule("action", "<verb> of <things>")
def _consists_of(verb: Verb, things: Meaning) -> Action | None:
    return Action(Relation("consisting of", things), verb.forms) if verb.base == "consist" else None


@rule("action", "<verb> a? picture|pictures|photo|photos of <things>", cost=-MODIFIER)
def _takes_a_picture(verb: Verb, things: Meaning) -> Action | None:
    return Action(Relation("taking a picture of", things), verb.forms) if verb.base == "take" else None


@rule("action", "<verb> to <action>")
def _tries(verb: Verb, attempt: Action) -> Action | None:
    """Reads "tries to catch a ball" as the relation "trying catching"."""
    if verb.base != "try" or VerbForm.BASE not in attempt.forms or not isinstance(attempt.claim, Relation):
        return None
    return Action(replace(attempt.claim, text=f"trying {attempt.claim.text}"), verb.forms)


@rule("participle", "<action>")
def _ongoing(action: Action) -> Meaning | None:
    """Accepts an action in its -ing form: "holding a bat"."""
    return action.claim if VerbForm.PRESENT_PARTICIPLE in action.forms else None


@rule("participle", "being? <verb> <preposition>? by <things>")
def _passive(verb: Verb, preposition: str | None, agents: Meaning) -> Relation | None:
    """Reads "held by the man" as being the object of "holding"."""
    if VerbForm.PAST not in verb.forms or verb.written in LISTS["stative"]:
        return None
    return Relation(relation_of(verb, preposition), agents, "o")


@rule("participle", "being? <verb> <particle>? [filler]? <place>", cost=0.1)
def _left_somewhere(verb: Verb, particle: str | None, place: Meaning) -> Meaning | None:
    """Reads a past participle with a place: "attached to the wall", "parked by the road"."""
    if VerbForm.PAST not in verb.forms or verb.written in LISTS["located"]:
        return None
    state = f"{verb.written} {particle}" if particle else verb.written
    if state == "dressed" and isinstance(place, Relation) and place.text in ("in", "wearing"):
        return replace(place, text="wearing")
    is_stative = verb.written in LISTS["stative"]
    if not isinstance(place, Relation):
        return both(attribute(state), place) if is_stative else None
    if place.text == "by" and not is_stative:
        return None  # That is a passive.
    if _stands_alone(place, state, is_posture=False):
        return both(attribute(state), place)
    return replace(place, text=f"{state} {place.text}")


alias("participle", "[located] [filler]? <place>")


@rule("participle", "made out? of|from <qualities>", cost=-MODIFIER)
def _made_of(materials: Meaning) -> Meaning:
    return materials


@rule("participle", "<verb> picture|pictures|photo|photos of by <things>")
def _photographed(verb: Verb, agents: Meaning) -> Relation | None:
    """Reads "taken a picture of by the man"."""
    return Relation("taking a picture of", agents, "o") if verb.written == "taken" else None
