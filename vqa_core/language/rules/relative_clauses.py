"""Rules for relative clauses: "who wears a hat", "that the man is holding"."""

from vqa_core.geometry import LEFT_OF, RIGHT_OF
from vqa_core.language.chart import Doubtful
from vqa_core.language.english import LISTS, Verb, VerbForm
from vqa_core.language.meaning import (
    And,
    Or,
    Relation,
    Thing,
)
from vqa_core.language.rules.actions import relation_of
from vqa_core.language.rules.noun_phrases import MODIFIER
from vqa_core.language.rules.predicates import Predicate
from vqa_core.language.word_classes import UNLIKELY, alias, is_listed_name, rule


@rule("relative_clause", "[relative] <predicates>")
def _relative(predicate: Predicate) -> Doubtful:
    """Reads "that is red". Joined claims cost more: in "has a hat that is red and holds a bat", no hat holds."""
    is_joined = isinstance(predicate.claim, And | Or)
    return Doubtful(predicate.claim, MODIFIER if is_joined else 0.0)


@rule("relative_clause", "whose <nominal> <predicate>")
def _whose(thing: Thing, predicate: Predicate) -> Relation:
    """Reads "whose hat is red"."""
    return Relation("has", thing.that(predicate.claim))


@rule("relative_clause", "that|which|who|whom <thing> <gap>")
@rule("relative_clause", "<thing> <gap>", cost=UNLIKELY)
def done_by(subject: Thing, relation: str) -> Relation:
    """Reads "that the man is holding" as being the object of his relation."""
    return Relation(relation, subject, "o")


@rule("relative_clause", "<link> which|whom <thing> [be]")
def _on_which(link: str, subject: Thing) -> Relation:
    """Reads "on which the cup is"."""
    return done_by(subject, link)


alias("gap", "[be] <open_complement>")
alias("open_complement", "[located]? <link>")


@rule("open_complement", "<verb> <link>?")
def _open_participle(verb: Verb, link: str | None) -> str | None:
    """Returns the relation of a participle that lacks its object: "sitting on"."""
    if VerbForm.PRESENT_PARTICIPLE not in verb.forms or verb.base in ("do", "go") or is_listed_name(verb.written):
        return None
    return link if link in (LEFT_OF, RIGHT_OF) else relation_of(verb, link)


@rule("gap", "<verb> <link>?")
def _open_finite(verb: Verb, link: str | None) -> str | None:
    """Returns the relation of a main verb that lacks its object: "sits on"."""
    is_finite = VerbForm.THIRD_PERSON in verb.forms or VerbForm.BASE in verb.forms
    return relation_of(verb, link) if is_finite and verb.base in LISTS["verb"] else None
