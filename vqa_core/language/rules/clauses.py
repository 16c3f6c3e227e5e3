"""Rules for whole statements, and for the yes/no questions that only reorder their words."""

from collections.abc import Callable

from vqa_core.language.chart import Doubtful
from vqa_core.language.english import LEXICON, TABLES
from vqa_core.language.meaning import (
    Alike,
    And,
    Clause,
    Exists,
    Meaning,
    MoreOrFewer,
    Not,
    Or,
    Relation,
    Thing,
    both,
    either,
    members,
)
from vqa_core.language.rules.noun_phrases import MODIFIER, determined, is_a_photo
from vqa_core.language.rules.predicates import Predicate
from vqa_core.language.word_classes import GRAMMAR, UNKNOWN, UNLIKELY, alias, rule

NESTING = 0.05
"""The cost of each level of relations in a claim."""


def _for_each(things: Meaning, say: Callable[[Thing], Meaning]) -> Meaning:
    """Says the same of each thing in "the cat and the dog"."""
    match things:
        case And(parts) | Or(parts):
            return type(things)(tuple(_for_each(part, say) for part in parts))
        case Not(part):
            return Not(_for_each(part, say))
    assert isinstance(things, Thing)
    return say(things)


def nesting_depth(meaning: Meaning) -> int:
    """Returns how deeply relations nest in a claim: 2 for "on the table near the wall"."""
    match meaning:
        case Relation(_, other, _):
            return 1 + nesting_depth(other)
        case Thing(claims=parts) | And(parts) | Or(parts):
            return max(map(nesting_depth, parts), default=0)
        case Not(part):
            return nesting_depth(part)
    return 0


def _is_a_place(claim: Meaning) -> bool:
    """Whether a claim says where its subject is. A picture that is somewhere is a thing, and not the photo itself."""
    if isinstance(claim, Not):
        return _is_a_place(claim.part)
    relations = [member for member in members(claim) if isinstance(member, Relation)]
    return any(relation.role == "s" and relation.text not in ("has", "containing") for relation in relations)


def said_of(subjects: Meaning, claim: Meaning) -> Doubtful | None:
    """Returns a clause for each subject, or None where the subject is the photo itself.

    A nested claim costs more, so in "Is the cup on the table near the plate?" the subject takes all that it can.
    """
    if is_a_photo(subjects) and not _is_a_place(claim):
        return None
    cost = UNKNOWN if claim == And() else NESTING * nesting_depth(claim)
    return Doubtful(_for_each(subjects, lambda subject: Clause(subject, claim)), cost)


alias("statement", "<clauses>", "in [the_photo] ,? <clauses>", "<clauses> , in [the_photo]")
alias("statement", "seen|viewed? [standpoint] ,? <clauses>", "<clauses> ,? as? seen|viewed? [standpoint]", cost=-0.1)
alias("fragment", "<things>")  # what is no statement, though it may be read as one
alias("clauses", "<clause>")
rule("clauses", "<clause> ,|;? and|but|while|whereas <clauses>", "<clause> ,|; <clauses>", cost=MODIFIER)(both)
rule("clauses", "either? <clause> ,? or <clauses>", cost=MODIFIER)(either)
alias("clause", "it is true that <clause>")


@rule("clause", "<things> <predicates>", "it is <things> [relative] <predicates>")
def _clause(subjects: Meaning, predicate: Predicate) -> Doubtful | None:
    """Reads a subject with its predicate. It is unlikely that they differ in number."""
    said = said_of(subjects, predicate.claim)
    is_plural = subjects.is_plural if isinstance(subjects, Thing) else True
    if said and predicate.is_plural not in (None, is_plural):
        return Doubtful(said.meaning, said.cost + UNLIKELY)
    return said


alias("bearing", "[further]? on|to the <sideways_alone>", "[further]? <sideways_alone>")
GRAMMAR.add_table("sideways_alone", {phrase: f"to the {side} of" for phrase, side in TABLES["side"].items()})


@rule("bearing", "<altitude>", "<comparative>")
def _compared(comparative: str) -> str:
    """Reads the end of "compared to the van, the tree is taller"."""
    return f"{comparative} than"


@rule("clause", "compared|relative to|with <thing> ,? <thing> [be] <bearing>")
def _compared_with(other: Thing, subject: Thing, relation: str) -> Clause:
    """Reads "compared to the van, the tree is further left"."""
    return Clause(subject, Relation(relation, other))


@rule("clause", "not <thing> <predicates>")
def _not_all(subject: Thing, predicate: Predicate) -> Meaning | None:
    """Reads "not all cups are red"."""
    return Not(Clause(subject, predicate.claim)) if subject.determiner in ("all", "both") else None


@rule("clause", "it is false|untrue that <clause>", "it is not|n't true that <clause>")
@rule("clause", "it is not|n't the case that <clause>")
def _denied(clause: Meaning) -> Meaning:
    return Not(clause)


@rule("clause", "<things> [be] <floating> <complements>")
@rule("closed", "[is_it] <things> <floating> <complements>", "[does_it] <things> <floating> <infinitives>")
@rule("clause", "<things> <floating> <infinitives>")
def _floating(subjects: Meaning, determiner: str, claim: Meaning) -> Doubtful | None:
    """Reads a quantifier that follows its subject: "the men are both tall"."""
    if not isinstance(subjects, Thing):
        return said_of(subjects, claim)
    each = determined(determiner, subjects) if subjects.is_plural else None
    return said_of(each, claim) if each else None


@rule("clause", "[filler]? <place> ,? there? [be] <things>", "<participle> [be] <things>", cost=0.1)
@rule("clause", "[filler]? <place> ,? sits|stands|lies|rests|sit|stand|lie|hangs <things>", cost=0.1)
@rule("clause", "[filler]? <place> ,? you|we|i can? see <things>")
def _inverted(place: Meaning, subjects: Meaning) -> Doubtful | None:
    """Reads a place that comes first: "on the table is a cup"."""
    return said_of(subjects, place)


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
    """Reads "this is a dog", for a name that a detector can find. "Is this a race?" asks for more."""
    return Exists(thing) if thing.determiner == "a" and thing.name in LEXICON.names else None


@rule("clause", "there [be] not|n't <things>", "[the_photo] [do] not|n't [showing] <things>")
@rule("closed", "[is_it] there not <things>")
def _there_is_not(things: Meaning) -> Meaning:
    return Not(_there_is(things))


@rule("counts", "<more> <described> than <described> [in_photo]?")
def _more_or_fewer(comparison: str, first: Thing, second: Thing) -> MoreOrFewer | None:
    """Reads "more dogs than cats"."""
    one = determined("a", first)
    other = determined("a", second)
    return MoreOrFewer(comparison, one, other) if one and other else None


@rule("counts", "as many <described> as <described>", "the same number of <described> as|and <described>")
def _as_many(first: Thing, second: Thing) -> MoreOrFewer | None:
    return _more_or_fewer("as many as", first, second)


alias("clause", "there [be] <counts>")
alias("closed", "[is_it] there <counts>")


@rule("clause", "<thing> is|are|has|have the same <compared> as <thing>")
@rule("closed", "[is_it] <thing> the same <compared> as <thing>")
def _alike(first: Thing, compared: str, second: Thing) -> Alike:
    """Reads "the cup is the same color as the plate"."""
    return Alike(compared, first, second)


@rule("clause", "<thing> and <thing> are|have the same <compared>")
def _both_alike(first: Thing, second: Thing, compared: str) -> Alike:
    """Reads "the cup and the plate are the same color"."""
    return Alike(compared, first, second)


alias("each_other", "<link> each other", "<link> one another", "<open_complement> each other")


@rule("clause", "<thing> and <thing> [be] <each_other>")
@rule("closed", "[is_it] <thing> and <thing> <each_other>")
def _mutual(first: Thing, second: Thing, relation: str) -> Meaning:
    """Reads "the cat and the dog are facing each other" as a clause about each."""
    return both(Clause(first, Relation(relation, second)), Clause(second, Relation(relation, first)))
