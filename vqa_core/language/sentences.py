"""The grammar's rules for whole statements and questions."""

from collections.abc import Callable
from dataclasses import replace

from vqa_core.language.chart import Doubtful
from vqa_core.language.claims import Predicate, done_by, relation_of
from vqa_core.language.english import LEXICON, LISTS, TABLES, Form, Verb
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
    Or,
    Query,
    Ranked,
    Relation,
    Thing,
    both,
    either,
    members,
)
from vqa_core.language.things import MODIFIER, determined, is_a_photo, is_the_photo
from vqa_core.language.word_classes import GRAMMAR, UNKNOWN, UNLIKELY

__all__ = ["GRAMMAR"]
rule, alias = GRAMMAR.rule, GRAMMAR.alias


def _for_each(things: Meaning, say: Callable[[Thing], Meaning]) -> Meaning:
    """Says the same of each thing in "the cat and the dog"."""
    match things:
        case And(parts) | Or(parts):
            return type(things)(tuple(_for_each(part, say) for part in parts))
        case Not(part):
            return Not(_for_each(part, say))
    assert isinstance(things, Thing)
    return say(things)


def _depth(meaning: Meaning) -> int:
    """How deeply relations nest in a claim."""
    match meaning:
        case Relation(_, other, _):
            return 1 + _depth(other)
        case Thing(claims=parts) | And(parts) | Or(parts):
            return max(map(_depth, parts), default=0)
        case Not(part):
            return _depth(part)
    return 0


def _is_a_place(claim: Meaning) -> bool:
    """A picture that is somewhere is a thing. One that is blurry, or has a dog, is the photo itself."""
    if isinstance(claim, Not):
        return _is_a_place(claim.part)
    relations = [member for member in members(claim) if isinstance(member, Relation)]
    return any(relation.role == "s" and relation.text not in ("has", "containing") for relation in relations)


def _said_of(subjects: Meaning, claim: Meaning) -> Doubtful | None:
    """In "Is the cup on the table near the plate?", the subject takes all that it can."""
    if is_a_photo(subjects) and not _is_a_place(claim):
        return None
    cost = UNKNOWN if claim == And() else 0.05 * _depth(claim)
    return Doubtful(_for_each(subjects, lambda subject: Clause(subject, claim)), cost)


# Statements.

alias("statement", "<clauses>", "in [the_photo] ,? <clauses>", "<clauses> , in [the_photo]")
alias("statement", "seen|viewed? [standpoint] ,? <clauses>", "<clauses> ,? as? seen|viewed? [standpoint]", cost=-0.1)
alias("clauses", "<clause>")
rule("clauses", "<clause> ,|;? and|but|while|whereas <clauses>", "<clause> ,|; <clauses>", cost=MODIFIER)(both)
rule("clauses", "either? <clause> ,? or <clauses>", cost=MODIFIER)(either)
alias("clause", "it is true that <clause>")


@rule("clause", "<things> <predicates>", "it is <things> [relative] <predicates>")
def _clause(subjects: Meaning, predicate: Predicate) -> Doubtful | None:
    said = _said_of(subjects, predicate.claim)
    is_plural = subjects.is_plural if isinstance(subjects, Thing) else True
    if said and predicate.is_plural not in (None, is_plural):
        return Doubtful(said.meaning, said.cost + UNLIKELY)
    return said


alias("bearing", "[further]? on|to the <sideways_alone>", "[further]? <sideways_alone>")
GRAMMAR.add_table("sideways_alone", {phrase: f"to the {side} of" for phrase, side in TABLES["side"].items()})


@rule("bearing", "<altitude>", "<comparative>")
def _compared(comparative: str) -> str:
    return f"{comparative} than"


@rule("clause", "compared|relative to|with <thing> ,? <thing> [be] <bearing>")
def _compared_with(other: Thing, subject: Thing, relation: str) -> Clause:
    """As in "compared to the van, the tree is further left"."""
    return Clause(subject, Relation(relation, other))


@rule("clause", "not <thing> <predicates>")
def _not_all(subject: Thing, predicate: Predicate) -> Meaning | None:
    return Not(Clause(subject, predicate.claim)) if subject.determiner in ("all", "both") else None


@rule("clause", "it is false|untrue that <clause>", "it is not|n't true that <clause>")
@rule("clause", "it is not|n't the case that <clause>")
def _denied(clause: Meaning) -> Meaning:
    return Not(clause)


GRAMMAR.add_table("floating", {"both": "both", "all": "all", "each": "all"})


@rule("clause", "<things> [be] <floating> <complements>")
@rule("closed", "[is_it] <things> <floating> <complements>", "[does_it] <things> <floating> <infinitives>")
@rule("clause", "<things> <floating> <infinitives>")
def _floating(subjects: Meaning, determiner: str, claim: Meaning) -> Doubtful | None:
    """As in "the men are both tall"."""
    if not isinstance(subjects, Thing):
        return _said_of(subjects, claim)
    each = determined(determiner, subjects) if subjects.is_plural else None
    return _said_of(each, claim) if each else None


@rule("clause", "[filler]? <place> ,? there? [be] <things>", "<participle> [be] <things>", cost=0.1)
@rule("clause", "[filler]? <place> ,? sits|stands|lies|rests|sit|stand|lie|hangs <things>", cost=0.1)
@rule("clause", "[filler]? <place> ,? you|we|i can? see <things>")
def _inverted(place: Meaning, subjects: Meaning) -> Doubtful | None:
    return _said_of(subjects, place)


@rule("clause", "<things> can be seen|found [in_photo]?")
@rule("clause", "there [be] [filler]? <things>", "[the_photo] [showing] <things>", "you|we|i can? see <things>")
@rule(
    "closed", "[is_it] there <things>", "[does_it] [the_photo] [showing] <things>", "do|can you see|spot|find <things>"
)
def _there_is(things: Meaning) -> Meaning:
    return _for_each(things, Exists)


@rule("clause", "this|that|it is <thing>")
@rule("closed", "is this|that|it <thing>")
def _this_is(thing: Thing) -> Meaning | None:
    """Only a thing that a detector can find: "Is this a race?" asks for more."""
    return Exists(thing) if thing.determiner == "a" and thing.name in LEXICON.names else None


@rule("clause", "there [be] not|n't <things>", "[the_photo] [do] not|n't [showing] <things>")
@rule("closed", "[is_it] there not <things>")
def _there_is_not(things: Meaning) -> Meaning:
    return Not(_there_is(things))


GRAMMAR.add_table("more", {"more": "more than", "fewer": "fewer than", "less": "fewer than"})


@rule("counts", "<more> <described> than <described> [in_photo]?")
def _more_or_fewer(comparison: str, first: Thing, second: Thing) -> MoreOrFewer | None:
    one, other = determined("a", first), determined("a", second)
    return MoreOrFewer(comparison, one, other) if one and other else None


@rule("counts", "as many <described> as <described>", "the same number of <described> as|and <described>")
def _as_many(first: Thing, second: Thing) -> MoreOrFewer | None:
    return _more_or_fewer("as many as", first, second)


alias("clause", "there [be] <counts>")
alias("closed", "[is_it] there <counts>")
GRAMMAR.add_table("compared", {"color": "color", "material": "material", "shape": "shape"})


@rule("clause", "<thing> is|are|has|have the same <compared> as <thing>")
@rule("closed", "[is_it] <thing> the same <compared> as <thing>")
def _alike(first: Thing, compared: str, second: Thing) -> Alike:
    return Alike(compared, first, second)


@rule("clause", "<thing> and <thing> are|have the same <compared>")
def _both_alike(first: Thing, second: Thing, compared: str) -> Alike:
    return Alike(compared, first, second)


alias("each_other", "<link> each other", "<link> one another", "<open_complement> each other")


@rule("clause", "<thing> and <thing> [be] <each_other>")
@rule("closed", "[is_it] <thing> and <thing> <each_other>")
def _mutual(first: Thing, second: Thing, relation: str) -> Meaning:
    return both(Clause(first, Relation(relation, second)), Clause(second, Relation(relation, first)))


# Questions that take yes or no. "Isn't it red?" asks the same as "Is it red?".

alias("question", "<closed>", "<open>", "in [the_photo] ,? <question>")
alias("question", "[request] ,? <question>")
alias("is_it", "<be> n't?")
alias("does_it", "<do> n't?")
alias("closed", "is it true|correct that <statement>", "do|would you think|say that? <statement>")
alias("closed", "<statement> , right|correct", "[request] if|whether <statement>")
alias("closed", "true or false :|,? <statement>")


@rule("closed", "[is_it] <things> <complements>", "[does_it] <things> <infinitives>")
def _asked_of(subjects: Meaning, claim: Meaning) -> Doubtful | None:
    """A question with "or" may offer a choice, and is then not closed."""
    return None if _offers_a_choice(claim) or isinstance(subjects, Or) else _said_of(subjects, claim)


def _offers_a_choice(meaning: Meaning) -> bool:
    match meaning:
        case Or():
            return True
        case Relation(_, other, _):
            return _offers_a_choice(other)
        case Thing(claims=parts) | And(parts):
            return any(map(_offers_a_choice, parts))
    return False


# Open questions.

rule("values", "<quality> ,? or <quality>", "<quality> ,|or <values>")(either)
rule("kinds", "a|an <nominal> ,? or a|an <nominal>", "a|an <nominal> ,|or <kinds>")(either)


@rule("open", "[is_it] <thing> <values>", "what color [be] <thing> ,|: <values>", "[is_it] <thing> made of <values>")
def _which_value(thing: Thing, values: Or) -> Choice:
    options = [option for option in values.parts if isinstance(option, Attribute)]
    types = {option.type for option in options}
    return Choice(thing, types.pop() if len(types) == 1 else "", tuple(option.value for option in options))


@rule("open", "[is_it] it|this|that <kinds>")
def _which_kind(kinds: Or) -> Choice | None:
    """As in "Is it a red shirt or a blue shirt?"."""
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
    return None if is_the_photo(thing) else Query(thing, asked)


@rule("open", "what|which pattern [be] on <thing>", cost=-UNLIKELY)
def _which_pattern(thing: Thing) -> Query:
    return Query(thing, "pattern")


@rule("open", "what [be] <owner> <named_type>")
def _whose_attribute(thing: Thing, asked: str) -> Query:
    return Query(thing, asked)


@rule("open", "what|which <named_type> <nominal> <asked_relation>")
def _attribute_of_object(asked: str, thing: Thing, relation: Relation) -> Query:
    """As in "What color shirt is the man wearing?"."""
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
    """In "What is the thing that he is sitting on?", the last word belongs to the relative clause."""
    return Doubtful(done_by(subject, relation), UNLIKELY * _has_a_gap(subject))


def _has_a_gap(meaning: Meaning) -> bool:
    match meaning:
        case Relation(text, other, role):
            return (role == "o" and text != "has") or _has_a_gap(other)
        case Thing(claims=claims):
            return any(map(_has_a_gap, claims))
    return False


@rule("asked_relation", "[do] <thing> <verb> <link>?")
def _asked_object(subject: Thing, verb: Verb, link: str | None) -> Relation | None:
    is_plain_verb = Form.BASE in verb.forms and verb.base in LISTS["verb"] and verb.base != "do"
    return done_by(subject, relation_of(verb, link)) if is_plain_verb else None


@rule("asked_claim", "<predicates>")
def _asked_claim(predicate: Predicate) -> Doubtful | None:
    """What is asked after "how many dogs" or "which animal"."""
    return None if _offers_a_choice(predicate.claim) else Doubtful(predicate.claim, 0.05 * _depth(predicate.claim))


alias("asked_claim", "<asked_relation>")
alias("asked", "what|which <described>", "what|which kind|type|sort of <described>")
alias("asked", "which of the|these <described>")
GRAMMAR.add_table("asker", {"what": Thing("_"), "who": Thing("person"), "whom": Thing("person")})


@rule("open", "<asked> <asked_claim>", "<asker> <asked_claim>")
def _which_thing(thing: Thing, claim: Meaning) -> Query | None:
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
    """As in "What is the largest animal?"."""
    is_described = thing.superlative or thing.claims
    return Query(thing, "name") if is_described and not thing.is_a("person") else None


@rule("open", "what [be] <thing> <verb> <place>")
def _what_is_done_there(subject: Thing, verb: Verb, place: Meaning) -> Query | None:
    """As in "What is the man eating on the bench?"."""
    if Form.PRESENT_PARTICIPLE not in verb.forms or verb.base in ("do", "go") or not subject.is_a("person"):
        return None
    if not isinstance(place, Relation) or not isinstance(place.other, Thing) or place.other.is_a("body part", "back"):
        return None  # What is worn on the head is on the head. Its wearer is not.
    return Query(Thing("_").that(done_by(subject.that(place), verb.participle)), "name")


alias("counted", "how many <described>", "how many of the|these <described>")
alias("counted_in_full", "count the|all? the? <described>", "what is the total? number of <described>")


@rule("open", "<counted> <asked_claim>?", "<counted> [be] there <modifier>?")
@rule("open", "<counted> can|do you see|count <modifier>?", "<counted> can be seen <modifier>?")
def _how_many(thing: Thing, claim: Meaning | None) -> Count | None:
    one = determined(Amount("exactly", ""), thing)
    return Count(one.that(claim) if claim else one) if one else None


@rule("open", "<counted_in_full>")
def _count(thing: Thing) -> Count | None:
    return _how_many(thing, None)


alias("fragment", "<things>")
