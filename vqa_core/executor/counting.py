"""How many objects a selection has, as a probability for each number."""

from itertools import product

from vqa_core.executor.evidence import Evidence, Scores
from vqa_core.executor.selection import Selection, best_of
from vqa_core.language.grammar import COMPARISONS
from vqa_core.program import Step

UNSEEN_IF_SURE, UNSEEN_IF_UNSURE = 0.1, 0.3
"""The probability of each of two further objects that got no box, when the best box is certain and when it is nil."""
_NEGLIGIBLE = 1e-4


def count(evidence: Evidence, step: Step, selection: Selection) -> Scores:
    """Returns the probability of each number of objects.

    Each box is one of the objects with its own probability, and a detector may have missed some.

    On a complete graph a near miss is no object, a match is one, and none is missed.
    """
    found = selection.found()
    complete = evidence.scene.completeness
    chances = [complete * (weight >= 0.5) + (1 - complete) * weight for weight in found.values()]
    sureness = best_of(found)
    unseen = (1 - complete) * (sureness * UNSEEN_IF_SURE + (1 - sureness) * UNSEEN_IF_UNSURE)

    distribution = [1.0]
    for chance in [*chances, unseen, unseen / 2]:
        if chance > 0:
            without = [*distribution, 0.0]
            with_it = [0.0, *distribution]
            distribution = [(1 - chance) * a + chance * b for a, b in zip(without, with_it, strict=True)]
    return {str(number): chance for number, chance in enumerate(distribution) if chance > _NEGLIGIBLE}


def comparison(step: Step, counts: Scores, others: Scores | None = None) -> float:
    """Returns the probability that a count compares as asked with another, or with the step's number."""
    holds = COMPARISONS[step.qualifier]
    pairs = product(counts.items(), (others or {step.argument: 1.0}).items())
    return sum(p * q for (ours, p), (theirs, q) in pairs if holds(int(ours), int(theirs)))
