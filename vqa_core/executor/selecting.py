"""The operations that yield objects: one function each."""

from collections.abc import Callable
from dataclasses import replace

from vqa_core import geometry
from vqa_core.errors import InputError
from vqa_core.executor.evidence import UNKNOWN, Evidence
from vqa_core.executor.selection import Determiner, Selection, Weights, best_of, leading, relative, times
from vqa_core.program import Step
from vqa_core.scene import SceneObject

OwnOperation = Callable[[list[SceneObject]], list[SceneObject]]
"""A user's operation. It is given the objects that were found, and returns those that it keeps."""

UNTYPICAL = 0.02
"""The preference that an object keeps, however oddly it lies."""
_SUPERLATIVES = {
    "largest": ("area", 1),
    "smallest": ("area", -1),
    "tallest": ("height", 1),
    "shortest": ("height", -1),
    "widest": ("width", 1),
    "narrowest": ("width", -1),
    "longest": ("length", 1),
    "rightmost": ("rightness", 1),
    "leftmost": ("rightness", -1),
    "highest": ("altitude", 1),
    "lowest": ("altitude", -1),
    "closest": ("closeness", 1),
    "farthest": ("closeness", -1),
}
"""The measure of a box that each ranks by, and whether more of it wins."""


def select(evidence: Evidence, step: Step) -> Selection:
    return evidence.select(step.argument)


def attribute_beliefs(evidence: Evidence, step: Step, selection: Selection) -> Weights:
    """Returns the probability that each object has the step's value, or lacks it if that is negated."""
    beliefs = {index: evidence.has(index, step.qualifier.lower(), step.value) for index in selection.weights}
    return {index: 1 - belief for index, belief in beliefs.items()} if step.is_negated else beliefs


def filter_(evidence: Evidence, step: Step, selection: Selection, other: Selection | None = None) -> Selection:
    """Narrows a selection by an attribute, or by a relation with another selection."""
    if other is not None:
        return _filter_by_relation(evidence, step, selection, other)
    narrowed = selection.narrowed(attribute_beliefs(evidence, step, selection))
    if selection.determiner is not Determiner.SOME or step.is_negated or step.qualifier.endswith("position"):
        return narrowed
    return replace(narrowed, description=_described(evidence, step.value, selection.description))


def _described(evidence: Evidence, value: str, description: str) -> str:
    """Returns `red cup` for `red` and `cup`, and `red and blue cup` for `blue` and `red cup`."""
    first_word, _, rest = description.partition(" ")
    are_colors = all("color" in evidence.lexicon.heads("attributes", each) for each in (first_word, value))
    return f"{first_word} and {value} {rest}" if rest and are_colors else f"{value} {description}"


def _filter_by_relation(evidence: Evidence, step: Step, selection: Selection, other: Selection) -> Selection:
    written, role = step.argument.split(",")
    link = Step("filter", written)
    beliefs = evidence.linked(selection, link.value, role, other)
    if link.is_negated:
        beliefs = {index: other.standing - belief for index, belief in beliefs.items()}
    narrowed = selection.narrowed(beliefs)
    if selection.determiner is not Determiner.SOME or link.is_negated or role != "s":
        return narrowed
    relation = "with" if link.value == "has" else link.value
    return replace(narrowed, description=f"{selection.description} {relation} {other.with_article()}")


def relate(evidence: Evidence, step: Step, selection: Selection) -> Selection:
    """Returns the objects of a name that are the subject (`s`) or the object (`o`) of a relation with the one that is
    meant.
    """
    name, relation, role = step.argument.split(",")
    named = evidence.select(name)
    anchors = leading(relative(selection.odds))
    ends = (list(named.weights), relation, role, list(anchors))

    def of_any_anchor(beliefs: dict[int, Weights]) -> Weights:
        return {index: best_of(times(row, anchors)) for index, row in beliefs.items()}

    # An incomplete graph may lack the object that was meant. Then it cannot tell what relates to that object.
    lacking = (1 - evidence.scene.completeness) * max(1 - 2 * best_of(selection.weights), 0.0)
    beliefs = of_any_anchor(evidence.related(*ends, trust_in_rules=evidence.doubt))
    beliefs = {index: (1 - lacking) * selection.standing * b + lacking * UNKNOWN for index, b in beliefs.items()}
    related = named.narrowed(beliefs)

    if name == "_":
        suits = {index: evidence.match.suits(relation, role, evidence.node(index).name) for index in beliefs}
        related = related.narrowed({index: fit**evidence.doubt for index, fit in suits.items()})
    if evidence.match.rule(relation):
        # Of all that is left of a cup, "the thing left of the cup" is what lies as such pairs usually do: beside it.
        typical = of_any_anchor(evidence.typicality(*ends))
        preferences = {index: (belief + UNTYPICAL) ** evidence.doubt for index, belief in typical.items()}
        related = replace(related, odds=times(related.odds, preferences))
    return related


def the(evidence: Evidence, step: Step, selection: Selection) -> Selection:
    """Takes for granted that one of the objects is meant."""
    return evidence.take_for_granted(selection)


def all_(evidence: Evidence, step: Step, selection: Selection) -> Selection:
    """Takes the objects for granted, and makes later claims about every one of them."""
    return evidence.take_for_granted(selection, Determiner.ALL)


def both(evidence: Evidence, step: Step, selection: Selection) -> Selection:
    """Makes later claims about the two best matches. That there are two is taken for granted."""
    pair = sorted(selection.weights, key=lambda index: -selection.weights[index])[:2]
    second = selection.weights[pair[1]] if len(pair) == 2 else 0.0
    weights = {index: second if index in pair else 0.0 for index in selection.weights}
    described = replace(selection, description=f"second {selection.description}", weights=weights)
    granted = evidence.take_for_granted(described, Determiner.ALL)
    return replace(granted, description=selection.description)


def pick(evidence: Evidence, step: Step, selection: Selection) -> Selection:
    """Selects the object that a superlative means.

    An object is the largest as far as it is there and no larger one is.
    """
    measure, sign = _SUPERLATIVES[step.argument]
    granted = evidence.take_for_granted(selection)
    contenders = leading(relative(selection.found()))
    odds = dict.fromkeys(selection.weights, 0.0)
    unbeaten = 1.0
    for index in sorted(contenders, key=lambda index: -sign * geometry.measure(evidence.node(index).box, measure)):
        odds[index] = unbeaten * contenders[index]
        unbeaten = unbeaten * (1 - contenders[index])
    return replace(granted, weights=odds, odds=odds, claims=None)


def run_own(operation: OwnOperation, evidence: Evidence, selection: Selection) -> Selection:
    """Narrows a selection by a user's operation, which gets copies of the objects with their weights as confidences."""
    found = leading(selection.found())
    given = {index: replace(evidence.node(index), confidence=weight) for index, weight in found.items()}
    kept = operation(list(given.values())) if given else []
    if not isinstance(kept, list) or not all(node in given.values() for node in kept):
        raise InputError(f"The operation {operation.__name__} must return a list of the objects that it was given.")
    return selection.narrowed({index: float(index in given and given[index] in kept) for index in selection.weights})
