"""GQA's 12 families of operations, and `count`, `compare` and `not`: one function each.

A step yields a selection (a weight per object), a truth from 0 to 1, or a score per answer.
"""

from collections.abc import Callable
from itertools import combinations, pairwise, product
from math import nextafter
from typing import Any

from vqa_core import geometry
from vqa_core.executor.evidence import COMPARED_TYPES, UNKNOWN, WHOLE_SCENE, Evidence, Scores
from vqa_core.executor.matching import RELATED
from vqa_core.grammar import COMPARISONS
from vqa_core.program import Step

Selection = dict[int, float]
_SHORT_RELATIONS = {"to the left of": "left", "to the right of": "right", "in front of": "front"}
_BARELY_TRUE = nextafter(0.5, 1)


def leading(selection: Selection) -> Selection:
    """The objects with at least half the weight of the best: what a step is taken to have found."""
    if not selection or not (least := max(selection.values()) / 2):
        return {}
    return {index: weight for index, weight in selection.items() if weight >= least}


def _referents(evidence: Evidence, selection: Selection) -> Selection:
    """A question takes its subject for granted, so an incomplete graph's best match is trusted."""
    found = leading(selection)
    scale = max([*found.values(), evidence.scene.completeness])
    return {index: weight / scale for index, weight in found.items()}


def _best(evidence: Evidence, selection: Selection, belief: Callable[[int], float]) -> float:
    """The belief in a fact about the objects meant: the best of them, each discounted by its match."""
    referents = _referents(evidence, selection)
    return max((weight**2 * belief(index) for index, weight in referents.items()), default=0.0)


def _holds(evidence: Evidence, step: Step, index: int) -> float:
    belief = evidence.has(index, step.qualifier.lower(), step.value)
    return 1 - belief if step.is_negated else belief


def _across(evidence: Evidence, selection: Selection, name: str, relation: str, role: str) -> Selection:
    """The objects called `name` that are the subject (`s`) or the object (`o`) of a relation with a selected one."""
    named = evidence.named(name)
    beliefs = [0.0] * len(named)
    for anchor, weight in _referents(evidence, selection).items() if named else ():
        related = zip(beliefs, evidence.related(anchor, relation, role, named), strict=True)
        beliefs = [best if best > weight * belief else weight * belief for best, belief in related]
    if name == "_":
        suits, nodes = evidence.match.suits, evidence.objects
        named = {
            index: fit * suits(relation, role, nodes[index].name) ** evidence.doubt for index, fit in named.items()
        }
    # An incomplete graph may lack the object that was meant. Then it cannot tell what relates to that object.
    lacking = (1 - evidence.scene.completeness) * max(1 - 2 * max([0.0, *selection.values()]), 0.0)
    return {
        index: fit * ((1 - lacking) * belief + lacking * UNKNOWN)
        for (index, fit), belief in zip(named.items(), beliefs, strict=True)
    }


def select(evidence: Evidence, step: Step) -> Selection:
    if step.argument == "scene":
        return {WHOLE_SCENE: 1.0}
    return evidence.named(step.argument)


def filter_(evidence: Evidence, step: Step, selection: Selection) -> Selection:
    return {index: weight * _holds(evidence, step, index) for index, weight in selection.items()}


def relate(evidence: Evidence, step: Step, selection: Selection) -> Selection:
    return _across(evidence, selection, *step.argument.split(","))


def exist(evidence: Evidence, step: Step, selection: Selection) -> float:
    return max(selection.values(), default=0.0)


def verify(evidence: Evidence, step: Step, selection: Selection) -> float:
    if step.qualifier == "rel":
        # A guessed relation is discounted twice, for its object's name and for its layout; a root undoes that.
        return exist(evidence, step, relate(evidence, step, selection)) ** (1 / (1 + evidence.doubt))
    return _best(evidence, selection, lambda index: _holds(evidence, step, index))


def query(evidence: Evidence, step: Step, selection: Selection) -> Scores:
    if step.argument == "name":
        return _names(evidence, selection)
    scores: Scores = {}
    for index, weight in leading(selection).items():  # a poor match must not lend its attributes to a good one
        for value, belief in evidence.values(index, step.argument.lower()).items():
            scores[value] = max(scores.get(value, 0.0), weight * belief * evidence.salience(index))
    return scores


def _names(evidence: Evidence, selection: Selection) -> Scores:
    """Any match may be the thing to name. A detector finds each chair where a graph would have one node, `chairs`."""
    scores: Scores = {}
    for index, weight in selection.items():
        name = evidence.node(index).name
        if (score := weight * evidence.match.precision(name) * evidence.salience(index)) >= scores.get(name, 0.0):
            scores[name] = score
    pairs = combinations(map(evidence.node, leading(selection)), 2)
    for name in {a.name for a, b in pairs if a.name == b.name and not geometry.is_one_object(a.box, b.box)}:
        if name in evidence.lexicon.names:
            plural = evidence.lexicon.plural(name)
            scores[plural] = max(scores.get(plural, 0.0), scores[name] * evidence.doubt)
    return scores


def choose(evidence: Evidence, step: Step, selection: Selection, other: Selection | None = None) -> Scores:
    if other is not None:
        return _compare(evidence, step.qualifier, selection, other)
    if step.qualifier == "rel":
        name, relations, role = step.argument.split(",")
        found = {relation: _across(evidence, selection, name, relation, role) for relation in relations.split("|")}
        return {_SHORT_RELATIONS.get(relation, relation): exist(evidence, step, found[relation]) for relation in found}
    kind = step.qualifier.lower()

    def support(option: str) -> float:
        beliefs = (w * evidence.has(index, kind, option) * evidence.salience(index) for index, w in selection.items())
        return max(beliefs, default=0.0)

    return {option: support(option) for option in step.argument.split("|")}


def _compare(evidence: Evidence, comparative: str, *selections: Selection) -> Scores:
    """`choose taller`: the object with more of an attribute and less of its opposite; failing that, its box decides."""
    meaning = evidence.lexicon.listed("comparatives", comparative)
    if len(meaning) < 2 or not all(map(leading, selections)):
        return {}
    more, less, *measures = meaning
    meant = [max(found, key=lambda i: found[i] * evidence.salience(i)) for found in selections]
    scores = {}
    for index, rival in (meant, meant[::-1]):
        score = 1 + evidence.has(index, "", more) - evidence.has(index, "", less)
        for measure in measures:
            ours, theirs = (geometry.measure(evidence.node(i).box, measure[1:]) for i in (index, rival))
            score += RELATED * (ours < theirs if measure[0] == "-" else ours > theirs)
        scores[evidence.node(index).name] = score / 2
    return scores


def _share(evidence: Evidence, kind: str, first: Selection, second: Selection) -> float:
    return _best(
        evidence, first, lambda a: _best(evidence, second, lambda b: evidence.shares(a, b, kind) if a != b else 0.0)
    )


def same(evidence: Evidence, step: Step, selection: Selection, other: Selection | None = None) -> float:
    if other is not None:
        return _share(evidence, step.qualifier.lower(), selection, other)
    kind = step.argument.lower()
    known = [index for index in leading(selection) if evidence.values(index, kind)]
    return min((evidence.shares(a, b, kind) for a, b in combinations(known, 2)), default=1.0)


def different(evidence: Evidence, step: Step, *selections: Selection) -> float:
    return 1 - same(evidence, step, *selections)


def common(evidence: Evidence, step: Step, first: Selection, second: Selection) -> Scores:
    return {kind: _share(evidence, kind, first, second) for kind in COMPARED_TYPES}


def count(evidence: Evidence, step: Step, selection: Selection) -> Scores:
    """There are n objects as far as the nth best is one of them and the next is not.

    So the best score goes to the number of weights that reach one half.
    """
    weights = sorted((_BARELY_TRUE if weight == 0.5 else weight for weight in selection.values()), reverse=True)
    scores = (min(last, 1 - following) for last, following in pairwise([1.0, *weights, 0.0]))
    return {str(number): score for number, score in enumerate(scores) if score > 0}


def compare(evidence: Evidence, step: Step, counts: Scores, others: Scores | None = None) -> float:
    """The best counts decide, and the likeliest counts that would decide otherwise leave the doubt."""
    support = {True: 0.0, False: 0.0}
    for (ours, score), (theirs, other_score) in product(counts.items(), (others or {step.argument: 1.0}).items()):
        holds = COMPARISONS[step.qualifier](int(ours), int(theirs))
        support[holds] = max(support[holds], min(score, other_score))
    return 1 - support[False] if support[True] > support[False] else support[True]


def not_(evidence: Evidence, step: Step, truth: float) -> float:
    """Exactly one half is "no", so its negation must be "yes"."""
    return _BARELY_TRUE if truth == 0.5 else 1 - truth


OPERATIONS: dict[str, Callable[..., Any]] = {
    "select": select,
    "filter": filter_,
    "relate": relate,
    "exist": exist,
    "verify": verify,
    "query": query,
    "choose": choose,
    "same": same,
    "different": different,
    "common": common,
    "and": lambda evidence, step, first, second: min(first, second),
    "or": lambda evidence, step, first, second: max(first, second),
    "not": not_,
    "count": count,
    "compare": compare,
}
