"""Rules for questions that ask for a name, an attribute, a number or one of some options."""

from dataclasses import replace

from vqa_core.language.chart import Doubtful
from vqa_core.language.english import LISTS, Verb, VerbForm
from vqa_core.language.meaning import (
    Amount,
    And,
    Attribute,
    Choice,
    Count,
    Meaning,
    Or,
    Query,
    Ranked,
    Relation,
    Thing,
    either,
    members,
)
from vqa_core.language.rules.actions import relation_of
from vqa_core.language.rules.clauses import NESTING, nesting_depth
from vqa_core.language.rules.closed_questions import offers_a_choice
from vqa_core.language.rules.noun_phrases import MODIFIER, determined, is_the_photo
from vqa_core.language.rules.predicates import Predicate
from vqa_core.language.rules.relative_clauses import done_by
from vqa_core.language.word_classes import GRAMMAR, UNLIKELY, alias, rule

rule("values", "<quality> ,? or <quality>", "<quality> ,|or <values>")(either)
rule("kinds", "a|an <nominal> ,? or a|an <nominal>", "a|an <nominal> ,|or <kinds>")(either)


@rule("open", "[is_it] <thing> <values>", "what color [be] <thing> ,|: <values>", "[is_it] <thing> made of <values>")
def _which_value(thing: Thing, values: Or) -> Choice:
    """Reads "Is the cup red or blue?"."""
    options = [option for option in values.parts if isinstance(option, Attribute)]
    types = {option.type for option in options}
    return Choice(thing, types.pop() if len(types) == 1 else "", tuple(option.value for option in options))


@rule("open", "[is_it] it|this|that <kinds>")
def _which_kind(kinds: Or) -> Choice | None:
    """Reads "Is it a red shirt or a blue shirt?"."""
    options = []
    for kind in kinds.parts:
        assert isinstance(kind, Thing)
        qualities = [claim.value for claim in kind.claims if isinstance(claim, Attribute)]
        if kind.superlative or len(qualities) < len(kind.claims):
            return None
        options.append(" ".join([*qualities, kind.name]))
    return Choice(Thing("this", determiner="the"), "name", tuple(options))


@rule("open", "what|which <named_type> [be] <thing>", "what [be] the <named_type> of <thing>")
@rule("open", "what|which <named_type> [do] <thing> have", "how <dimension> [be] <thing>")
@rule("open", "[request] what|which <named_type> <thing> [be]")
@rule("open", "what <named_type> [be] <thing> made out? of|from")
def _which_attribute(asked: str, thing: Thing) -> Query | None:
    """Reads "What color is the cup?"."""
    return None if is_the_photo(thing) else Query(thing, asked)


@rule("open", "what|which pattern [be] on <thing>", cost=-UNLIKELY)
def _which_pattern(thing: Thing) -> Query:
    return Query(thing, "pattern")


@rule("open", "what [be] <owner> <named_type>")
def _whose_attribute(thing: Thing, asked: str) -> Query:
    """Reads "What is the cup's color?"."""
    return Query(thing, asked)


@rule("open", "what|which <named_type> <nominal> <asked_relation>")
def _attribute_of_object(asked: str, thing: Thing, relation: Relation) -> Query:
    """Reads "What color shirt is the man wearing?"."""
    return Query(thing.that(relation), asked)


@rule("open", "what [be] <thing> made out? of|from", "what makes up <thing>", cost=-MODIFIER)
def _which_material(thing: Thing) -> Query:
    return Query(thing, "material")


@rule("open", "what [be] <thing> doing")
def _which_activity(thing: Thing) -> Query:
    return Query(thing, "activity")


@rule("open", "on? which|what side [of_photo]? [be] <thing> on?")
def _which_side(thing: Thing) -> Query:
    return Query(thing, "hposition")


@rule("asked_relation", "[be] <thing> <open_complement>")
def _asked_of_relation(subject: Thing, relation: str) -> Doubtful:
    """Reads the end of "What is the man sitting on?".

    It is unlikely after a relative clause: in "What is the thing that he is sitting on?", that has the last word.
    """
    return Doubtful(done_by(subject, relation), UNLIKELY if _has_a_gap(subject) else 0.0)


def _has_a_gap(meaning: Meaning) -> bool:
    """Whether a thing is described as the object of a relation, as in "the thing that he holds"."""
    match meaning:
        case Relation(text, other, role):
            return (role == "o" and text != "has") or _has_a_gap(other)
        case Thing(claims=claims):
            return any(map(_has_a_gap, claims))
    return False


@rule("asked_relation", "[do] <thing> <verb> <link>?")
def _asked_object(subject: Thing, verb: Verb, link: str | None) -> Relation | None:
    """Reads the end of "What does the man hold?"."""
    is_plain_verb = VerbForm.BASE in verb.forms and verb.base in LISTS["verb"] and verb.base != "do"
    return done_by(subject, relation_of(verb, link)) if is_plain_verb else None


@rule("asked_claim", "<predicates>")
def _asked_claim(predicate: Predicate) -> Doubtful | None:
    """Reads what follows "how many dogs" or "which animal", unless it offers a choice."""
    if offers_a_choice(predicate.claim):
        return None
    return Doubtful(predicate.claim, NESTING * nesting_depth(predicate.claim))


alias("asked_claim", "<asked_relation>")
alias("asked", "what|which <described>", "what|which kind|type|sort of <described>")
alias("asked", "which of the|these <described>")
GRAMMAR.add_table("asker", {"what": Thing("_"), "who": Thing("person"), "whom": Thing("person")})


@rule("open", "<asked> <asked_claim>", "<asker> <asked_claim>")
def _which_thing(thing: Thing, claim: Meaning) -> Query | None:
    """Reads "Which animal is on the sofa?" and "Who holds the bat?" as asking for a name."""
    if isinstance(claim, Ranked):
        rivals = claim.rivals or thing
        is_one_kind = thing.name in ("_", rivals.name) and rivals.name != "_"
        return Query(replace(rivals, superlative=claim.superlative), "name") if is_one_kind else None
    if claim == And() or (thing.name == "_" and not any(isinstance(each, Relation) for each in members(claim))):
        return None
    one = determined("a", thing)
    return Query(one.that(claim), "name") if one else None


@rule("open", "what [be] the <described>", cost=MODIFIER)
def _what_it_is(thing: Thing) -> Query | None:
    """Reads "What is the largest animal?"."""
    is_described = thing.superlative or thing.claims
    return Query(thing, "name") if is_described and not thing.is_a("person") else None


@rule("open", "what [be] <thing> <verb> <place>")
def _what_is_done_there(subject: Thing, verb: Verb, place: Meaning) -> Query | None:
    """Reads "What is the man eating on the bench?", where the man is on the bench."""
    if VerbForm.PRESENT_PARTICIPLE not in verb.forms or verb.base in ("do", "go") or not subject.is_a("person"):
        return None
    if not isinstance(place, Relation) or not isinstance(place.other, Thing) or place.other.is_a("body part", "back"):
        return None  # What is worn on the head is on the head. Its wearer is not.
    return Query(Thing("_").that(done_by(subject.that(place), verb.participle)), "name")


alias("counted", "how many <described>", "how many of the|these <described>")
alias("counted_in_full", "count the|all? the? <described>", "what is the total? number of <described>")


@rule("open", "<counted> <asked_claim>?", "<counted> [be] there <modifier>?")
@rule("open", "<counted> can|do you see|count <modifier>?", "<counted> can be seen <modifier>?")
def _how_many(thing: Thing, claim: Meaning | None) -> Count | None:
    """Reads "How many dogs are on the sofa?"."""
    one = determined(Amount("exactly", ""), thing)
    return Count(one.that(claim) if claim else one) if one else None


@rule("open", "<counted_in_full>")
def _count(thing: Thing) -> Count | None:
    """Reads "Count the dogs"."""
    return _how_many(thing, None)
