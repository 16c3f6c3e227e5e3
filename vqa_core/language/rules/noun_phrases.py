"""Rules for noun phrases: "the man who wears a red helmet"."""

from dataclasses import replace

from vqa_core.language.chart import Doubtful
from vqa_core.language.english import LEXICON, LISTS
from vqa_core.language.meaning import (
    Amount,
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
from vqa_core.language.word_classes import (
    UNLIKELY,
    alias,
    is_listed_adjective,
    is_listed_name,
    is_plural,
    rule,
    singular,
)

MODIFIER = 0.4
"""The cost of each adjective and of each phrase after a noun."""

# A noun with what stands before it.

alias("nominal", "<name>", "piece|pieces|item|items|article|articles of <mass>")


@rule("mass", "<name>")
def _mass(thing: Thing) -> Thing | None:
    """Accepts the uncountable nouns whose "piece" is one thing: "a piece of furniture"."""
    return thing if thing.name in ("furniture", "clothing") else None


@rule("nominal", "<portions> of <name>", cost=0.1)
def _portion(portion: str, thing: Thing) -> Thing:
    """Reads "slice of pizza" as one name."""
    return Thing(f"{portion} of {thing.name}", is_plural(portion))


alias("qualities", "<quality>")
rule("qualities", "<quality> and|,|& <qualities>")(both)
rule("qualities", "<quality> or <qualities>")(either)


@rule("nominal", "<qualities> ,? <nominal>", cost=MODIFIER)
def _with_qualities(qualities: Meaning, thing: Thing) -> Thing | Doubtful:
    """Reads "red helmet". A participle before a thing that is not alive is more likely part of its name."""
    described = replace(thing, claims=(qualities, *thing.claims))
    if isinstance(qualities, Attribute) and qualities.value.endswith("ing") and not thing.is_alive:
        is_a_state = is_listed_adjective(qualities.value) and qualities.type not in ("pose", "activity")
        return described if is_a_state else Doubtful(described, 2 * UNLIKELY)  # A sleeping bag does not sleep.
    return described


@rule("nominal", "<side> <nominal>", cost=MODIFIER)
def _on_one_side(side: str, thing: Thing) -> Thing | None:
    """Reads "left cup". It refuses a body part, since a man's left hand need not be on the left of the photo."""
    return None if thing.is_a("body part", "footwear") else thing.that(Attribute(side, "hposition"))


@rule("nominal", "<superlative> <nominal>")
def _ranked(superlative: str, thing: Thing) -> Thing | None:
    """Reads "largest dog". A superlative picks one thing, so a plural is refused."""
    return None if thing.superlative or thing.is_plural else replace(thing, superlative=superlative)


@rule("nominal", "<operation> <nominal>", cost=-UNLIKELY)
def _with_operation(name: str, thing: Thing) -> Thing:
    """Reads the user's own word before a noun, which is preferred to any other reading of that word."""
    return thing.that(Operation(name))


# A noun with what follows it.

alias("described", "<nominal>")


@rule("described", "<nominal> <modifier>", cost=MODIFIER)
def _modified(thing: Thing, modifier: Meaning) -> Thing | Doubtful | None:
    """Reads a noun with one phrase after it: "cup on the table"."""
    if isinstance(modifier, Ranked):
        return _ranked(modifier.superlative, thing)
    if modifier == And():
        return thing
    if isinstance(modifier, Relation) and modifier.text in ("to", "from", "into"):
        return None  # These follow a verb: "protects the face from the sun".
    # In "the man in a shirt holding a bat", and in "the man in a shirt on the left", the shirt is not meant.
    is_misplaced = thing.is_worn or (_needs_an_agent(modifier) and not thing.is_alive)
    return Doubtful(thing.that(modifier), 2 * MODIFIER if is_misplaced else 0.0)


@rule("described", "<nominal> <modifier> and? <modifier>", cost=2.5 * MODIFIER)
def _modified_twice(thing: Thing, first: Meaning, second: Meaning) -> Thing | Doubtful | None:
    """Reads a noun with two phrases after it: "man on the left holding a bat"."""
    if isinstance(first, Ranked):
        return None
    return _modified(thing if first == And() else thing.that(first), second)


def _needs_an_agent(claim: Meaning) -> bool:
    """Whether a claim can hold only of what is alive."""
    actions = tuple(LISTS["deliberate"])
    relations = (member for member in members(claim) if isinstance(member, Relation))
    return any(relation.role == "s" and relation.text.startswith(actions) for relation in relations)


alias("modifier", "<place>", "[filler] <place>", "<participle>", "<in_photo>", "<rank>")
alias("modifier", "<relative_clause>", ", <relative_clause> ,?")


@rule("modifier", "with <things>", "with <things> on")
def _having(things: Meaning) -> Doubtful:
    """Reads "with a hat" as `has`, and "with a woman" as `with`."""
    is_company = any(isinstance(thing, Thing) and thing.is_a("person") for thing in members(things))
    return Doubtful(Relation("with" if is_company else "has", things), -0.1)


@rule("modifier", "with <things> <link> it|them|him|her")
def _with_somewhere(things: Meaning, link: str) -> Relation:
    """Reads "with a cake on it"."""
    return Relation(link, things, "o")


@rule("modifier", "without <things>", "without <things> on")
def lacking(things: Meaning) -> Meaning:
    """Reads "without a hat"."""
    return Not(Relation("has", things))


@rule("modifier", "not <participle>", "not <place>")
def _negated(claim: Meaning) -> Meaning:
    return Not(claim)


@rule("modifier", "of <thing>", cost=MODIFIER)
def _of(owner: Thing) -> Relation:
    return Relation("of", owner)


# A noun with its determiner.


def determined(determiner: str | Amount, thing: Thing) -> Thing | None:
    """Returns the thing with its determiner, or None if the two do not go together, as in "both dog".

    The name becomes singular wherever its things are taken one by one.
    """
    if (thing.superlative and determiner != "the") or (determiner == "both" and not thing.is_plural):
        return None
    if determiner == "the":
        return replace(thing, determiner=determiner)
    is_counted = determiner in ("all", "both") or isinstance(determiner, Amount)
    one = singular(thing.name)
    name = one if one in LEXICON.names or (is_counted and thing.is_plural) else thing.name
    return replace(thing, name=name, determiner=determiner)


rule("thing", "<determiner> <described>", "<amount> <described>", "<amount> of the|these|those <described>")(determined)


@rule("thing", "<described>", cost=0.2)
def _bare(thing: Thing) -> Thing | None:
    """Reads a noun without a determiner. An unlisted singular is refused as an idiom: "under construction"."""
    if not thing.is_plural and not thing.claims and not is_listed_name(thing.name.rpartition(" ")[2]):
        return None
    return determined("the" if thing.superlative else "a", thing)


@rule("thing", "<pronoun>")
def _pronoun(pronoun: str) -> Thing:
    return Thing(pronoun, is_plural=pronoun == "they", determiner="the")


@rule("thing", "someone|somebody|anyone|anybody <modifier>?")
def _someone(modifier: Meaning | None) -> Thing:
    return Thing("person", claims=(modifier,) if modifier else ())


@rule("thing", "nobody|no-one <modifier>?", "no one <modifier>?")
def _nobody(modifier: Meaning | None) -> Thing:
    return replace(_someone(modifier), determiner="no")


@rule("thing", "everyone|everybody <modifier>?")
def _everybody(modifier: Meaning | None) -> Thing:
    return replace(_someone(modifier), determiner="all")


@rule("owner", "<determiner>? <nominal> 's")
def _owner(determiner: str | None, thing: Thing) -> Thing | None:
    """Reads "the man's"."""
    return determined(determiner or "the", thing)


@rule("thing", "<owner> <described>")
def _owned(owner: Thing, thing: Thing) -> Thing | None:
    """Reads "the man's hat". "Every man's hat" is refused, since it is not one thing."""
    if owner.determiner not in ("the", "a"):
        return None
    return determined(owner.determiner, thing.that(Relation("has", owner, "o")))


@rule("amount", "<comparison>? <numeral>")
def _amount(comparison: str | None, number: str) -> Amount:
    return Amount(comparison or "exactly", number)


@rule("amount", "<numeral> or more")
def _or_more(number: str) -> Amount:
    return Amount("at least", number)


@rule("amount", "<numeral> or fewer|less")
def _or_fewer(number: str) -> Amount:
    return Amount("at most", number)


@rule("amount", "several|multiple")
def _several() -> Amount:
    return Amount("at least", "2")


# Several noun phrases.

alias("things", "<thing>", "<conjunction>", "either? <disjunction>")
alias("things", "both <conjunction>", cost=-0.3)
rule("conjunction", "<thing> ,? and <thing>", "<thing> , <conjunction>", "<thing> and <conjunction>", cost=0.3)(both)
rule("disjunction", "<thing> ,? or <thing>", "<thing> , <disjunction>", "<thing> or <disjunction>", cost=0.3)(either)


@rule("disjunction", "<determiner>? <qualities> <nominal> or <nominal> <modifier>?", cost=0.3)
def _either_of_a_kind(
    determiner: str | None, qualities: Meaning, first: Thing, second: Thing, modifier: Meaning | None
) -> Meaning | None:
    """Reads "red kites or flags", where the flags are red too."""
    if second.claims or determiner not in (None, "a"):
        return None
    one = determined("a", first.that(qualities))
    other = determined("a", second.that(qualities))
    if not one or not other:
        return None
    return _either_with_modifier(one, other, modifier) if modifier else either(one, other)


@rule("disjunction", "<thing> or <thing> <modifier>", cost=0.3)
def _either_with_modifier(first: Thing, second: Thing, modifier: Meaning) -> Meaning | None:
    """Reads "a cup or a plate on the table", where the cup is on it too."""
    if modifier == And():
        return either(first, second)
    return either(first.that(modifier), second.that(modifier)) if _are_indefinite(first, second) else None


@rule("conjunction", "<thing> and <thing> <place>", cost=0.3)
def _both_there(first: Thing, second: Thing, place: Meaning) -> Meaning | None:
    """Reads "a cup and a plate on the table" as both being there. In "a man and a woman in a hat", only she is."""
    if isinstance(place, Relation):
        is_worn = isinstance(place.other, Thing) and place.other.is_worn
        if is_worn or place.text == "with":
            return None
    return both(first.that(place), second.that(place)) if _are_indefinite(first, second) else None


def _are_indefinite(*things: Thing) -> bool:
    """Whether none of the things has "the" before it, or a relation after it."""
    has_phrase = any(isinstance(claim, Relation) for thing in things for claim in thing.claims)
    return not has_phrase and all(thing.determiner != "the" for thing in things)


@rule("things", "neither <thing> nor <thing>")
def _neither(first: Thing, second: Thing) -> Meaning:
    return Not(Or((first, second)))


@rule("colors", "<qualities>")
def _colors(qualities: Meaning) -> Thing | None:
    """Reads the "black" of "dressed in black" as black clothing."""
    are_colors = all(isinstance(each, Attribute) and each.type == "color" for each in members(qualities))
    return Thing("clothing", claims=(qualities,)) if are_colors else None


def is_a_photo(thing: Meaning) -> bool:
    """Whether a thing is called a picture or a photo, be it the one that is asked about or one on a wall."""
    return isinstance(thing, Thing) and singular(thing.name) in ("picture", "photo", "photograph")


def is_the_photo(thing: Meaning) -> bool:
    """Whether a thing is "the picture", "the photo" or "the photograph", with nothing more said of it.

    It may then be the photo that is asked about, though a picture on a wall is also "the picture".
    """
    return isinstance(thing, Thing) and is_a_photo(thing) and thing.determiner == "the" and not thing.claims
