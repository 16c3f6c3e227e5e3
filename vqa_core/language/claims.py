"""The grammar's rules for what is said of a thing: places, actions, passives and whole predicates."""

from dataclasses import replace
from typing import NamedTuple

from vqa_core.language.chart import Doubtful
from vqa_core.language.english import LEXICON, LISTS, Form, Verb
from vqa_core.language.meaning import (
    LEFT_OF,
    RIGHT_OF,
    And,
    Attribute,
    Meaning,
    Not,
    Operation,
    Or,
    Posture,
    Ranked,
    Relation,
    Thing,
    both,
    either,
    members,
)
from vqa_core.language.things import MODIFIER, is_a_photo, is_the_photo, lacking
from vqa_core.language.word_classes import GRAMMAR, UNLIKELY, attribute, is_listed_name

rule, alias = GRAMMAR.rule, GRAMMAR.alias
_SIDE_OF = {"left": LEFT_OF, "right": RIGHT_OF}


class Action(NamedTuple):
    """A verb with what follows it. `forms` are those that the verb can be."""

    claim: Meaning
    forms: frozenset[Form]


class Predicate(NamedTuple):
    """`is_plural` is the number that the subject should have, or None when any will do."""

    claim: Meaning
    is_plural: bool | None = None


# Places in the photo.

alias("the_photo", "the|this|that <photo>")
alias("of_photo", "of|in <the_photo>")


@rule("in_photo", "[visible]? anywhere|somewhere? in|within [the_photo]", "[visible] here?", cost=-0.1)
def _in_photo() -> Meaning:
    return And()


@rule("place", "on|at|in|toward|towards the? <side> [of_photo]?", "on|to your|our|my <side>", cost=-0.1)
@rule("place", "to the <side>", "to the <side> of|in the|this image|photo|photograph|scene|frame", cost=-0.1)
def _horizontally(side: str) -> Attribute:
    return Attribute(side, "hposition")


@rule("place", "on|at|in|near|toward|towards the <level> [of_photo]?", cost=-0.1)
def _vertically(level: str) -> Attribute:
    return Attribute(level, "vposition")


@rule("place", "on|at|in the <level> <side> corner? [of_photo]?")
def _in_a_corner(level: str, side: str) -> Meaning:
    return both(_vertically(level), _horizontally(side))


@rule("rank", "on|at|to the far|extreme|very <side> [of_photo]?", "farthest|furthest|most to|on the <side>")
def _outermost(side: str) -> Ranked:
    return Ranked(f"{side}most")


@rule("rank", "<superlative> to|from [viewer]")
def _by_distance(superlative: str) -> Ranked | None:
    return Ranked(superlative) if superlative in ("closest", "farthest") else None


# Places beside other things.

alias("link", "<preposition>", "right <preposition>", "<sideways>")


@rule(
    "sideways",
    "[further]? on|at|to|toward|towards the? <side> of|from",
    "the? <side> of",
    "[further] <side> of",
    "<side> from",
    "[further] to|on|toward|towards the <side> [of_photo]? than",
    "[further] <side> [of_photo]? than",
    "closer|nearer to? the <side> edge? [of_photo]? than",
    "on|to the <side> [of_photo]? relative|compared to|with",
    "on|to the immediate|far <side> of",
)
def _sideways(side: str) -> str:
    return _SIDE_OF[side]


@rule("sideways", "leftward|leftwards of|from")
def _leftward() -> str:
    return LEFT_OF


@rule("sideways", "rightward|rightwards of|from")
def _rightward() -> str:
    return RIGHT_OF


rule("own_side", "on|at|to its|his|her|their <side>")(_sideways)


@rule("link", "<preposition> the <region> of", cost=-0.1)
def _at_a_region(preposition: str, region: str) -> str:
    return f"{preposition} the {region} of"


@rule("link", "much|far? <comparative> [of_photo]? than", "much|far? <altitude> edge? [of_photo]? than")
def _than(comparative: str) -> str:
    return f"{comparative} than"


@rule("link", "much? <comparative> <preposition> <viewer> than", cost=-UNLIKELY)
def _than_from_here(comparative: str, preposition: str, viewer: str) -> str:
    return f"{comparative} {preposition} {viewer} than"


@rule("link", "high|well|far|way|up|down|somewhere <preposition>", "very|quite <preposition>", cost=MODIFIER)
def _emphasised(preposition: str) -> str | None:
    """What is high above a thing is above it."""
    return preposition if preposition in ("above", "below", "behind", "close to", "near", "far from") else None


@rule("place", "<link> <things>")
def _place(link: str, things: Meaning) -> Relation | Doubtful | None:
    if "between" in link and isinstance(things, And):
        return None  # A relation has two ends.
    is_a_bare_region = isinstance(things, Thing) and things.name in ("top", "bottom", "back") and not things.claims
    if is_a_bare_region and link in ("on", "in", "at"):
        return None  # "On top" and "at the back" name no thing.
    if link in ("in", "within") and is_a_photo(things):
        return None
    if is_the_photo(things):
        is_a_region = link.startswith(("in the", "at the", "on the"))
        return None if is_a_region else Doubtful(Relation(link, things), MODIFIER)
    return Relation(link, things)


@rule("place", "<link> and <link> <things>", cost=0.1)
def _two_places(first: str, second: str, things: Meaning) -> Meaning:
    """As in "above and to the left of the plate"."""
    return both(Relation(first, things), Relation(second, things))


@rule("place", "on|at|to <owner> immediate? <side>")
def _at_someones_side(owner: Thing, side: str) -> Relation:
    return Relation(_SIDE_OF[side], owner)


@rule("place", "in <colors>")
def _dressed_in(clothes: Thing) -> Relation:
    return Relation("wearing", clothes)


# Verbs.


def relation_of(verb: Verb, *rest: str | None) -> str:
    """A relation's text: "sitting on", or `has`."""
    if verb.base == "have":
        return "wearing" if "on" in rest else "has"
    return " ".join([verb.participle, *filter(None, rest)])


@rule("action", "<verb> <particle>?", cost=MODIFIER)
def _intransitive(verb: Verb, particle: str | None) -> Action | None:
    if verb.base == "have" or particle == "on" or (verb.participle in LISTS["transitive"] and not particle):
        return None
    if verb.base not in LISTS["verb"] and (is_listed_name(verb.written) or Form.BASE in verb.forms):
        return None  # It is more likely a noun.
    return Action(attribute(relation_of(verb, particle)), verb.forms)


@rule("action", "<verb> <things>")
def _transitive(verb: Verb, things: Meaning) -> Action | None:
    if verb.base == "do" and not (isinstance(things, Thing) and things.determiner == "a"):
        return None  # "Does a trick" is an action. "Does the man" starts a question.
    return Action(Relation(relation_of(verb), things), verb.forms)


@rule("action", "<verb> <things> ,? but|and not <things>")
def _one_but_not_another(verb: Verb, things: Meaning, others: Meaning) -> Action | None:
    return _transitive(verb, both(things, Not(others)))


@rule("action", "<verb> <particle> <things>", "<verb> <verb_preposition> <things>", cost=0.1)
def _phrasal(verb: Verb, particle: str, things: Meaning) -> Action:
    return Action(Relation(relation_of(verb, particle), things), verb.forms)


@rule("action", "<verb> <particle>? [filler]? <place>")
def _somewhere(verb: Verb, particle: str | None, place: Meaning) -> Action | Doubtful | None:
    """A verb joins its preposition, unless the place is one that boxes settle whatever the verb."""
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
    link = place.text
    is_dressed = link == "in" and isinstance(place.other, Thing) and place.other.is_worn
    if is_dressed or link in (LEFT_OF, RIGHT_OF, "wearing") or link.endswith(" than"):
        return True
    is_listed = bool(LEXICON.heads("relations", f"{doing} {link}"))
    return is_posture and not is_listed and link not in ("at", "with", "to", "up", "down")


@rule("action", "<verb> <things> on")
def _has_on(verb: Verb, things: Meaning) -> Action | None:
    return Action(Relation("wearing", things), verb.forms) if verb.base == "have" else None


@rule("action", "<verb> <things> <link> it|them|him|her")
@rule("action", "<verb> <things> <own_side>")
def _has_somewhere(verb: Verb, things: Meaning, link: str) -> Action | None:
    """A plate that has a cake on it is what the cake is on."""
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
    if verb.base != "try" or Form.BASE not in attempt.forms or not isinstance(attempt.claim, Relation):
        return None
    return Action(replace(attempt.claim, text=f"trying {attempt.claim.text}"), verb.forms)


@rule("participle", "<action>")
def _ongoing(action: Action) -> Meaning | None:
    return action.claim if Form.PRESENT_PARTICIPLE in action.forms else None


@rule("participle", "being? <verb> <preposition>? by <things>")
def _passive(verb: Verb, preposition: str | None, agents: Meaning) -> Relation | None:
    if Form.PAST not in verb.forms or verb.written in LISTS["stative"]:
        return None
    return Relation(relation_of(verb, preposition), agents, "o")


@rule("participle", "being? <verb> <particle>? [filler]? <place>", cost=0.1)
def _left_somewhere(verb: Verb, particle: str | None, place: Meaning) -> Meaning | None:
    """As in "attached to the wall" and "parked by the road"."""
    if Form.PAST not in verb.forms or verb.written in LISTS["located"]:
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
    return Relation("taking a picture of", agents, "o") if verb.written == "taken" else None


# What follows "is".

alias("complement", "<place>", "<participle>", "<in_photo>", "<rank>", "<unknown_quality>", "[filler] <complement>")
alias("complement", "<quality>", "<quality> in color", "turned|switched? <power>")
rule("complement", "without <things>")(lacking)
GRAMMAR.add_table("power", {"on": Attribute("on"), "off": Attribute("off")})


@rule("complement", "<operation>", "the <operation> one?", cost=-UNLIKELY)
def _users_own(name: str) -> Operation:
    return Operation(name)


@rule("complement", "the? <superlative> one?")
def _is_ranked(superlative: str) -> Ranked:
    return Ranked(superlative)


@rule("complement", "the <described>")
def _is_ranked_among(rivals: Thing) -> Ranked | None:
    return Ranked(rivals.superlative, replace(rivals, superlative="")) if rivals.superlative else None


@rule("complement", "a|an <described>", cost=MODIFIER)
def _is_a(kind: Thing) -> Meaning | None:
    return None if kind.superlative else And((Attribute(kind.name, "name"), *kind.claims))


@rule("complement", "not|n't <complement>")
def _is_not(claim: Meaning) -> Meaning:
    return Not(claim)


alias("complements", "<complement>")
alias("complements", "<complement> in [the_photo]", cost=MODIFIER)
rule("complements", "both? <complement> ,? and|but <complements>", "<complement> , <complements>", cost=0.1)(both)


@rule("complements", "either? <complement> ,? or <complements>", cost=0.1)
def _is_either(first: Meaning, second: Meaning) -> Meaning:
    """What is "not red or blue" is neither."""
    return Not(either(first.part, second)) if isinstance(first, Not) else either(first, second)


@rule("complements", "neither <complement> nor <complement>")
def _is_neither(first: Meaning, second: Meaning) -> Meaning:
    return Not(Or((first, second)))


@rule("complements", "<quality> <place>", "<participle> <participle>", cost=UNLIKELY)
def _is_also(first: Meaning, second: Meaning) -> Meaning | None:
    """As in "asleep on the sofa"."""
    if isinstance(members(first)[-1], Relation) or not isinstance(second, Relation):
        return None
    return both(first, second)


# Whole predicates. `as_question` looks for the categories `copula` and `finite`.


@rule("copula", "<be> <complements>")
def _copula(be: str, claim: Meaning) -> Predicate:
    return Predicate(claim, is_plural=be in ("are", "were"))


@rule("finite", "<action>")
def _finite(action: Action) -> Predicate | Doubtful | None:
    if Form.THIRD_PERSON in action.forms or Form.BASE in action.forms:
        return Predicate(action.claim, is_plural=Form.BASE in action.forms)
    return Doubtful(Predicate(action.claim), UNLIKELY) if Form.PAST in action.forms else None


@rule("infinitive", "[filler]? <action>")
def _infinitive(action: Action) -> Meaning | None:
    return action.claim if Form.BASE in action.forms else None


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
    return Predicate(claim)


alias("predicates", "<predicate>")


@rule("predicates", "both? <predicate> ,? and|but <predicates>", "<predicate> , <predicates>")
def _does_both(first: Predicate, second: Predicate) -> Doubtful:
    disagrees = {first.is_plural, second.is_plural} == {True, False}
    return Doubtful(Predicate(both(first.claim, second.claim), first.is_plural), UNLIKELY * disagrees)


@rule("predicates", "<predicate> ,? while|whilst <participle>")
def _does_meanwhile(predicate: Predicate, meanwhile: Meaning) -> Predicate:
    return Predicate(both(predicate.claim, meanwhile), predicate.is_plural)


@rule("predicates", "either? <predicate> ,? or <predicates>")
def _does_either(first: Predicate, second: Predicate) -> Predicate:
    return Predicate(either(first.claim, second.claim), first.is_plural)


# Relative clauses.


@rule("relative_clause", "[relative] <predicates>")
def _relative(predicate: Predicate) -> Doubtful:
    """In "has a hat that is red and holds a bat", the hat holds nothing."""
    return Doubtful(predicate.claim, MODIFIER * isinstance(predicate.claim, And | Or))


@rule("relative_clause", "whose <nominal> <predicate>")
def _whose(thing: Thing, predicate: Predicate) -> Relation:
    return Relation("has", thing.that(predicate.claim))


@rule("relative_clause", "that|which|who|whom <thing> <gap>")
@rule("relative_clause", "<thing> <gap>", cost=UNLIKELY)
def done_by(subject: Thing, relation: str) -> Relation:
    """As in "the cup that the man is holding"."""
    return Relation(relation, subject, "o")


@rule("relative_clause", "<link> which|whom <thing> [be]")
def _on_which(link: str, subject: Thing) -> Relation:
    return done_by(subject, link)


alias("gap", "[be] <open_complement>")
alias("open_complement", "[located]? <link>")


@rule("open_complement", "<verb> <link>?")
def _open_participle(verb: Verb, link: str | None) -> str | None:
    if Form.PRESENT_PARTICIPLE not in verb.forms or verb.base in ("do", "go") or is_listed_name(verb.written):
        return None
    return link if link in (LEFT_OF, RIGHT_OF) else relation_of(verb, link)


@rule("gap", "<verb> <link>?")
def _open_finite(verb: Verb, link: str | None) -> str | None:
    is_finite = Form.THIRD_PERSON in verb.forms or Form.BASE in verb.forms
    return relation_of(verb, link) if is_finite and verb.base in LISTS["verb"] else None
