"""GQA's 12 families of operations, one function each.

A step yields a selection (a weight per object), a truth from 0 to 1, or a score per answer.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

from vqa_core import geometry
from vqa_core.executor.evidence import COMPARED_TYPES, UNKNOWN, WHOLE_SCENE, Evidence, Scores
from vqa_core.executor.matching import RELATED
from vqa_core.program import Step

Selection = dict[int, float]
_SHORT_RELATIONS = {"to the left of": "left", "to the right of": "right", "in front of": "front"}


def leading(selection: Selection) -> Selection:
    """The objects with at least half the weight of the best: what a step is taken to have found."""
    best = max(selection.values(), default=0.0)
    return {index: weight for index, weight in selection.items() if weight >= best / 2 and weight > 0}


def _referents(evidence: Evidence, selection: Selection) -> Selection:
    """A question takes its subject for granted, so an incomplete graph's best match is trusted."""
    found = leading(selection)
    scale = max([*found.values(), evidence.scene.completeness])
    return {index: weight / scale for index, weight in found.items()}


def _salience(evidence: Evidence, index: int) -> float:
    """Among equal matches the larger is meant. On a true graph, size never outweighs a better match."""
    return 1 + evidence.doubt / 2 * min(geometry.area(evidence.node(index).box), 1.0) ** 0.5


def _best(evidence: Evidence, selection: Selection, belief: Callable[[int], float]) -> float:
    """The belief in a fact about the objects meant: the best of them, each discounted by its match."""
    referents = _referents(evidence, selection)
    return max((weight**2 * belief(index) for index, weight in referents.items()), default=0.0)


def _holds(evidence: Evidence, step: Step, index: int) -> float:
    belief = evidence.has(index, step.qualifier.lower(), step.value)
    return 1 - belief if step.is_negated else belief


def _across(evidence: Evidence, selection: Selection, name: str, relation: str, role: str) -> Selection:
    """The objects called `name` that are the subject (`s`) or the object (`o`) of a relation with a selected one."""
    anchors = _referents(evidence, selection).items()
    # An incomplete graph may lack the object that was meant. Then it cannot tell what relates to that object.
    lacking = (1 - evidence.scene.completeness) * max(1 - 2 * max(selection.values(), default=0.0), 0.0)
    found = {}
    for index, fit in evidence.named(name).items():
        pairs = ((weight, (anchor, index) if role == "o" else (index, anchor)) for anchor, weight in anchors)
        belief = max((weight * evidence.related(a, relation, b) for weight, (a, b) in pairs), default=0.0)
        if name == "_":
            fit *= evidence.match.suits(relation, role, evidence.node(index).name) ** evidence.doubt
        found[index] = fit * ((1 - lacking) * belief + lacking * UNKNOWN)
    return found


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
    scores: Scores = {}
    # Any match may be the thing to name, but a poor one must not lend its attributes to a good one.
    for index, weight in (selection if step.argument == "name" else leading(selection)).items():
        for value, belief in evidence.values(index, step.argument.lower()).items():
            scores[value] = max(scores.get(value, 0.0), weight * belief * _salience(evidence, index))
    if step.argument == "name":
        for name in _repeated_names(evidence, selection):
            plural = evidence.lexicon.plural(name)
            scores[plural] = max(scores.get(plural, 0.0), scores[name] * evidence.doubt)
    return scores


def _repeated_names(evidence: Evidence, selection: Selection) -> set[str]:
    """A detector finds each chair where a graph would have one node, `chairs`."""
    found = [evidence.node(index) for index in leading(selection)]
    return {
        a.name
        for a, b in combinations(found, 2)
        if a.name == b.name and a.name in evidence.lexicon.names and not geometry.is_one_object(a.box, b.box)
    }


def choose(evidence: Evidence, step: Step, selection: Selection, other: Selection | None = None) -> Scores:
    if other is not None:
        return _compare(evidence, step.qualifier, selection, other)
    if step.qualifier == "rel":
        name, relations, role = step.argument.split(",")
        found = {relation: _across(evidence, selection, name, relation, role) for relation in relations.split("|")}
        return {_SHORT_RELATIONS.get(relation, relation): exist(evidence, step, found[relation]) for relation in found}
    kind = step.qualifier.lower()

    def support(option: str) -> float:
        beliefs = (w * evidence.has(index, kind, option) * _salience(evidence, index) for index, w in selection.items())
        return max(beliefs, default=0.0)

    return {option: support(option) for option in step.argument.split("|")}


def _compare(evidence: Evidence, comparative: str, *selections: Selection) -> Scores:
    """`choose taller`: the object with more of an attribute and less of its opposite; failing that, its box decides."""
    meaning = evidence.lexicon.listed("comparatives", comparative)
    if len(meaning) < 2 or not all(map(leading, selections)):
        return {}
    more, less, *measures = meaning
    meant = [max(found, key=lambda i: found[i] * _salience(evidence, i)) for found in selections]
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
}
