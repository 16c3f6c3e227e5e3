"""Rules for questions that take yes or no. "Isn't it red?" asks the same as "Is it red?"."""

from vqa_core.language.chart import Doubtful
from vqa_core.language.meaning import (
    And,
    Meaning,
    Or,
    Relation,
    Thing,
)
from vqa_core.language.rules.clauses import said_of
from vqa_core.language.word_classes import alias, rule

alias("question", "<closed>", "<open>", "in [the_photo] ,? <question>")
alias("question", "[request] ,? <question>")
alias("is_it", "<be> n't?")
alias("does_it", "<do> n't?")
alias("closed", "is it true|correct that <statement>", "do|would you think|say that? <statement>")
alias("closed", "<statement> , right|correct", "[request] if|whether <statement>")
alias("closed", "true or false :|,? <statement>")


@rule("closed", "[is_it] <things> <complements>", "[does_it] <things> <infinitives>")
def _asked_of(subjects: Meaning, claim: Meaning) -> Doubtful | None:
    """Reads "Is the cup red?". It refuses a question whose "or" may offer a choice."""
    return None if offers_a_choice(claim) or isinstance(subjects, Or) else said_of(subjects, claim)


def offers_a_choice(meaning: Meaning) -> bool:
    """Whether a claim has an "or" that is not negated."""
    match meaning:
        case Or():
            return True
        case Relation(_, other, _):
            return offers_a_choice(other)
        case Thing(claims=parts) | And(parts):
            return any(map(offers_a_choice, parts))
    return False
