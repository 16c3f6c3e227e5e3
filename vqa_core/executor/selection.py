"""What a step yields when it yields objects, and how a claim about them becomes a probability.

All of it is sums, products and maxima of single numbers. Those may be PyTorch scalars, so a gradient flows from an
answer back to the scorers that gave them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

Weights = dict[int, float]
"""A number for each of some objects, by their indices in the scene."""


class Determiner(StrEnum):
    """How many of the selected objects a claim must hold of."""

    SOME = "some"
    THE = "the"
    ALL = "all"


def times(weights: Mapping[int, float], factors: Mapping[int, float]) -> Weights:
    """Multiplies each object's weight by its factor."""
    return {index: weight * factors[index] for index, weight in weights.items()}


def rounded(probability: float) -> float:
    """Returns a plain number for a trace, also from a PyTorch scalar."""
    return float(f"{probability:.3f}")


def best_of(weights: Mapping[int, float]) -> float:
    """Returns the highest weight, or 0 if there is none."""
    return max(weights.values(), default=0.0)


def relative(weights: Mapping[int, float]) -> Weights:
    """Scales the weights so that the best is 1."""
    best = best_of(weights)
    return {index: weight / best for index, weight in weights.items()} if best > 0 else {}


def leading(weights: Mapping[int, float]) -> Weights:
    """Returns the objects with at least half the weight of the best: what a step is taken to have found."""
    least = best_of(weights) / 2
    return {index: weight for index, weight in weights.items() if weight >= least > 0}


@dataclass(frozen=True, slots=True)
class Selection:
    """The objects that may fit a description, such as `red cup`.

    `weights` has the probability that each fits. `odds` says how likely each is to be the one that is meant, up to a
    constant. Once there is a determiner, further facts are `claims` about the objects, and no longer describe them.
    `standing` is the probability that what has been taken for granted is so.
    """

    description: str
    weights: Weights
    odds: Weights
    determiner: Determiner = Determiner.SOME
    claims: Weights | None = None
    standing: float = 1.0

    def narrowed(self, beliefs: Weights) -> "Selection":
        """Adds a fact, given as its probability for each object. All facts bind to the same object."""
        if self.determiner is Determiner.SOME:
            return self._described_by(beliefs)
        if self.claims is None:
            return replace(self, claims=beliefs)
        if self.determiner is Determiner.ALL:
            return replace(self, claims=times(self.claims, beliefs))
        # "The man wears a hat and holds a bat" speaks of the man who wears a hat, if one does.
        described = self._described_by(self.claims)
        one_fits = best_of(times(relative(self.weights), self.claims))
        return replace(described, claims=beliefs, standing=self.standing * one_fits)

    def _described_by(self, beliefs: Weights) -> "Selection":
        return replace(self, weights=times(self.weights, beliefs), odds=times(self.odds, beliefs))

    def with_article(self) -> str:
        """Returns the description as it would stand in a sentence: `the cup`, `a red cup`, `blue jeans`."""
        if self.determiner is not Determiner.SOME:
            return f"the {self.description}"
        if self.description.endswith("s") and not self.description.endswith(("ss", "us")):
            return self.description
        return f"{'an' if self.description[0] in 'aeiou' else 'a'} {self.description}"

    def referents(self) -> Weights:
        """Returns the probability that each object is the one that is meant. They sum to one."""
        total = sum(self.odds.values())
        return {index: odds / total for index, odds in self.odds.items()} if total > 0 else {}

    def found(self) -> Weights:
        """Returns the probability that each object fits the description and the claims."""
        return self.weights if self.claims is None else times(self.weights, self.claims)

    def truth(self) -> float:
        """Returns the probability that the claims hold: of some object, of the one that is meant, or of all."""
        if self.determiner is Determiner.SOME:
            return best_of(self.weights)
        claims = dict.fromkeys(self.weights, 1.0) if self.claims is None else self.claims
        if self.determiner is Determiner.THE:
            return self.standing * sum(times(self.referents(), claims).values())
        exceptions = {index: weight * (1 - claims[index]) for index, weight in relative(self.weights).items()}
        return self.standing * (1 - best_of(exceptions))
