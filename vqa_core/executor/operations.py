"""The operations that yield a truth or an answer, and the table of all operations."""

from collections import defaultdict
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

from vqa_core import geometry
from vqa_core.executor import counting, selecting
from vqa_core.executor.evidence import COMPARED_TYPES, Evidence, Scores
from vqa_core.executor.matching import RELATED
from vqa_core.executor.selection import Selection, Weights, best_of, leading, relative
from vqa_core.program import Step

BLIND = 0.9
_SHORT_RELATIONS = {"to the left of": "left", "to the right of": "right", "in front of": "front"}
_OTHER_ROLE = {"s": "o", "o": "s", "_": "_"}


class Truth(NamedTuple):
    """A probability. That of a `verify` keeps its `subject`, and the `beliefs` about each of its objects."""

    probability: float
    subject: Selection | None = None
    beliefs: Weights | None = None


Value = Selection | Truth | Scores


def _expected(selection: Selection, belief: Callable[[int], float]) -> float:
    """Returns the probability of a fact about the one object that is meant."""
    return sum(share * belief(index) for index, share in selection.referents().items())


def holds(evidence: Evidence, step: Step, selection: Selection) -> Truth:
    """Returns the probability that the selection exists, or that what was claimed of it is true."""
    return Truth(selection.truth())


def verify(evidence: Evidence, step: Step, selection: Selection) -> Truth:
    """Returns the probability that the object that is meant has an attribute or a relation."""
    if step.qualifier == "rel":
        name, relation, role = step.argument.split(",")
        beliefs = evidence.linked(selection, relation, _OTHER_ROLE[role], evidence.select(name))
    else:
        beliefs = selecting.attribute_beliefs(evidence, step, selection)
    return Truth(selection.narrowed(beliefs).truth(), selection, beliefs)


def and_(evidence: Evidence, step: Step, first: Truth, second: Truth) -> Truth:
    """Returns the probability that both truths hold. Two tests of one subject must hold of the same object."""
    if first.subject and first.subject is second.subject and first.beliefs and second.beliefs:
        return Truth(first.subject.narrowed(first.beliefs).narrowed(second.beliefs).truth())
    return Truth(min(first.probability, second.probability))


def or_(evidence: Evidence, step: Step, first: Truth, second: Truth) -> Truth:
    return Truth(max(first.probability, second.probability))


def not_(evidence: Evidence, step: Step, truth: Truth) -> Truth:
    """Negates a truth. Exactly one half is "no", so its negation must be a little more."""
    return Truth(1 - truth.probability + 1e-6 * (truth.probability == 0.5))


def compare(evidence: Evidence, step: Step, *counts: Scores) -> Truth:
    """Returns the probability that a count compares as asked with a number, or with another count.

    Where a detector may have found none of one kind, it may be blind to that kind, and so cannot compare two.
    """
    blindness = BLIND * (1 - evidence.scene.completeness) * max(each.get("0", 0.0) for each in counts)
    doubt = blindness if len(counts) == 2 else 0.0
    return Truth((1 - doubt) * counting.comparison(step, *counts) + doubt / 2)


def query(evidence: Evidence, step: Step, selection: Selection) -> Scores:
    """Returns the probability of each name, or each value of one type, that the object that is meant may have."""
    if step.argument == "name":
        return _names(evidence, selection)
    scores: Scores = defaultdict(float)
    referents = selection.referents()
    for index in leading(selection.weights):  # a poor match must not lend its attributes to a good one
        for value, belief in evidence.values(index, step.argument.lower()).items():
            scores[value] = scores[value] + referents[index] * belief
    return dict(scores)


def _names(evidence: Evidence, selection: Selection) -> Scores:
    """Scores each name by its best object. However alone an object is, its name is no surer than it was found.

    A detector finds each chair where a graph would have one node, `chairs`, so a plural may be the answer too.
    """
    scores: Scores = {}
    found = best_of(selection.weights)
    for index, share in relative(selection.odds).items():
        name = evidence.node(index).name
        scores[name] = max(scores.get(name, 0.0), found * share * evidence.match.precision(name))
    pairs = combinations(map(evidence.node, leading(selection.weights)), 2)
    for name in {a.name for a, b in pairs if a.name == b.name and not geometry.is_one_object(a.box, b.box)}:
        if name in evidence.lexicon.names:
            plural = evidence.lexicon.plural(name)
            scores[plural] = max(scores.get(plural, 0.0), scores[name] * evidence.doubt)
    return scores


def choose(evidence: Evidence, step: Step, selection: Selection, other: Selection | None = None) -> Scores:
    """Returns the probability of each of a step's options."""
    if other is not None:
        return _choose_by_comparative(evidence, step.qualifier, selection, other)
    if step.qualifier == "rel":
        return _choose_relation(evidence, step, selection)
    kind = step.qualifier.lower()
    referents = selection.referents()
    return {
        option: sum(share * evidence.has(index, kind, option) for index, share in referents.items())
        for option in step.argument.split("|")
    }


def _choose_relation(evidence: Evidence, step: Step, selection: Selection) -> Scores:
    """Returns the probability of each of two relations, under its short name, such as `left`."""
    name, relations, role = step.argument.split(",")
    other = evidence.take_for_granted(evidence.select(name))
    scores = {}
    for relation in relations.split("|"):
        beliefs = evidence.linked(selection, relation, _OTHER_ROLE[role], other)
        scores[_SHORT_RELATIONS.get(relation, relation)] = _expected(selection, beliefs.__getitem__)
    return scores


def _choose_by_comparative(evidence: Evidence, comparative: str, *selections: Selection) -> Scores:
    """Scores two objects for `choose taller` and the like, by their attributes and then by their boxes."""
    meaning = evidence.lexicon.listed("comparatives", comparative)
    if len(meaning) < 2 or not all(best_of(each.odds) for each in selections):
        return {}
    more, less, *measures = meaning
    meant = [max(each.odds, key=each.odds.__getitem__) for each in selections]
    scores = {}
    for index, rival in (meant, meant[::-1]):
        score = 1 + evidence.has(index, "", more) - evidence.has(index, "", less)
        for measure in measures:
            ours, theirs = (geometry.measure(evidence.node(i).box, measure[1:]) for i in (index, rival))
            score += RELATED * (ours < theirs if measure[0] == "-" else ours > theirs)
        scores[evidence.node(index).name] = score / 2
    return scores


def _share(evidence: Evidence, kind: str, first: Selection, second: Selection) -> float:
    """Returns the probability that the two objects that are meant have a value of one type in common."""
    ours, theirs = leading(first.referents()), leading(second.referents())
    pairs = {(a, b): ours[a] * theirs[b] for a in ours for b in theirs if a != b}
    shared = sum(share * evidence.shares(a, b, kind) for (a, b), share in pairs.items())
    return shared / sum(pairs.values()) if pairs else 0.0


def same(evidence: Evidence, step: Step, selection: Selection, other: Selection | None = None) -> Truth:
    """Returns the probability that two objects, or all of one selection, share a value of one type."""
    if other is not None:
        return Truth(_share(evidence, step.qualifier.lower(), selection, other))
    kind = step.argument.lower()
    known = [index for index in leading(selection.weights) if evidence.values(index, kind)]
    return Truth(min((evidence.shares(a, b, kind) for a, b in combinations(known, 2)), default=1.0))


def different(evidence: Evidence, step: Step, *selections: Selection) -> Truth:
    return Truth(1 - same(evidence, step, *selections).probability)


def common(evidence: Evidence, step: Step, first: Selection, second: Selection) -> Scores:
    """Returns, for each type of attribute, the probability that two objects share a value of it."""
    return {kind: _share(evidence, kind, first, second) for kind in COMPARED_TYPES}


OPERATIONS: dict[str, Callable[..., Value]] = {
    "select": selecting.select,
    "filter": selecting.filter_,
    "relate": selecting.relate,
    "the": selecting.the,
    "all": selecting.all_,
    "both": selecting.both,
    "pick": selecting.pick,
    "exist": holds,
    "holds": holds,
    "verify": verify,
    "query": query,
    "choose": choose,
    "same": same,
    "different": different,
    "common": common,
    "and": and_,
    "or": or_,
    "not": not_,
    "count": counting.count,
    "compare": compare,
}
TAKE_FOR_GRANTED = ("relate", "verify", "query", "choose", "same", "different", "common")
"""GQA's programs have no determiners. These operations read their objects as if `the` came before."""
