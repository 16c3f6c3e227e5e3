"""A small learned scorer of relations, which reads two boxes and the relation's text.

One hidden layer describes a pair of boxes. A relation is the sum of its terms' vectors, and the product of the two
is the pair's logit. `models/hybrid/relation_fitting.py` fits the weights to gold scene graphs.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from vqa_core.language.lexicon import Lexicon

Array = NDArray[np.float64]
BUILT_IN = Path(__file__).with_name("box_relations.json")
ANY_RELATION = "any relation"
"""The term that all relations share."""
_FILLERS = ("to", "the", "of")
_LEAST_SIDE = 0.005


class RelationText(NamedTuple):
    """How the scorer reads a relation. A converse such as `in front of` is `behind`, with its ends swapped."""

    relation: str
    terms: tuple[str, ...]
    is_swapped: bool


def read_relation(relation: str, lexicon: Lexicon) -> RelationText:
    """Returns a relation as the scorer reads it.

    Its terms are its words and its family in the lexicon, so rare relations borrow from their kin.
    """
    relation = next(iter(lexicon.heads("synonyms", relation)), relation)
    converses = [head for head in lexicon.heads("converses", relation) if head != relation]
    relation = converses[0] if converses else relation
    families = [f"family {head}" for head in lexicon.heads("relations", relation)[:1]]
    words = [word for word in relation.split() if word not in _FILLERS]
    return RelationText(relation, (ANY_RELATION, *families, *words), is_swapped=bool(converses))


def pair_features(subjects: Array, targets: Array) -> Array:
    """Describes each pair of boxes [..., 4] by [..., 14] numbers, which do not change with the pair's scale."""
    subject_sides = np.maximum(subjects[..., 2:] - subjects[..., :2], _LEAST_SIDE)
    target_sides = np.maximum(targets[..., 2:] - targets[..., :2], _LEAST_SIDE)
    mean_sides = (subject_sides + target_sides) / 2

    shared_sides = np.minimum(subjects[..., 2:], targets[..., 2:]) - np.maximum(subjects[..., :2], targets[..., :2])
    overlap = np.maximum(shared_sides, 0).prod(-1, keepdims=True)
    offset = (targets[..., :2] + targets[..., 2:] - subjects[..., :2] - subjects[..., 2:]) / 2

    parts = [
        overlap / subject_sides.prod(-1, keepdims=True) * 2,
        overlap / target_sides.prod(-1, keepdims=True) * 2,
        shared_sides / np.minimum(subject_sides, target_sides),
        offset / mean_sides,
        abs(offset) / subject_sides,
        abs(offset) / target_sides,
        np.log(subject_sides / target_sides) / 2,
        (targets[..., 1::2] - subjects[..., 1::2]) / mean_sides[..., 1:],
    ]
    return np.tanh(np.concatenate(parts, -1) / 1.5)


@dataclass(frozen=True)
class BoxRelations:
    """The learned scorer of relations.

    `hidden` is [14, H], and `bias` and each of the `terms` are [H].

    `learned` are the relations that had enough examples of their own. For others, a score is only a guess.
    """

    hidden: Array
    bias: Array
    terms: dict[str, Array]
    learned: frozenset[str]

    def probabilities(self, text: RelationText, subjects: Array, targets: Array) -> Array:
        """Returns, for boxes [N, 4] and [M, 4], the probability [N, M] that each pair has the relation.

        It is calibrated for statements that are true half of the time. A pair has the relation one way round, or the
        other, or not at all, so that opposites such as `behind` and `in front of` are never both likely.
        """
        pairs = np.stack(np.broadcast_arrays(subjects[:, None], targets[None]))
        described = np.tanh(pair_features(pairs, pairs[::-1]) @ self.hidden + self.bias)
        vector = sum(self.terms[term] for term in text.terms if term in self.terms)
        odds = np.exp(described @ vector)
        return odds[int(text.is_swapped)] / (1 + odds.sum(0))

    def save(self, path: Path) -> None:
        stored = {"hidden": self.hidden, "bias": self.bias, "terms": self.terms, "learned": sorted(self.learned)}
        path.write_bytes(msgspec.json.encode(stored, enc_hook=lambda array: array.round(3).tolist()) + b"\n")

    @classmethod
    def load(cls, path: Path) -> "BoxRelations":
        stored = msgspec.json.decode(path.read_bytes())
        terms = {term: np.array(vector) for term, vector in stored["terms"].items()}
        return cls(np.array(stored["hidden"]), np.array(stored["bias"]), terms, frozenset(stored["learned"]))


@cache
def built_in_relations() -> BoxRelations:
    return BoxRelations.load(BUILT_IN)
