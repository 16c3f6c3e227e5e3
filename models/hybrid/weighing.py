"""Weighs the vision model, the program and the answer prior, with three weights for each kind of program."""

from collections.abc import Mapping
from math import exp, log
from pathlib import Path
from typing import NamedTuple

import msgspec

from vqa_core.errors import InputError, require_choice
from vqa_core.executor.evidence import POSITIONS
from vqa_core.executor.matching import Matcher
from vqa_core.files import read_text
from vqa_core.program import Program, Step


class Support(NamedTuple):
    """An answer's probability by each source."""

    vision: float
    program: float
    prior: float


class Weights(NamedTuple):
    """The exponents of the three probabilities."""

    vision: float
    program: float
    prior: float


AnswerEvidence = Mapping[str, tuple[float, float, float]]
"""Each possible answer's `Support`."""
FLOORS = Support(1e-4, 0.02, 0.01)
"""Added to each source's probability, so that none has a veto."""

BUILT_IN = {
    "spatial": Weights(0.0, 1.0, 0.0),
    "position": Weights(0.25, 2.0, 0.0),
    "existence": Weights(0.5, 1.0, 0.0),
    "count": Weights(1.0, 1.0, 0.0),
    "binding": Weights(0.1, 1.0, 0.0),
    "relation": Weights(1.0, 1.0, 0.0),
    "attribute": Weights(1.0, 1.0, 0.5),
    "name": Weights(1.0, 1.0, 0.25),
    "other": Weights(1.0, 0.0, 0.5),
}
"""A vision model may say yes to both of two opposites, so it has no say in `spatial`. Boxes tell nothing of `other`."""


def kind_of(program: Program, matcher: Matcher) -> str:
    """Returns the kind of a program, by what decides its answer."""
    last = program[-1]
    families = {step.family for step in program}
    is_comparison = last.family == "choose" and not last.has_argument
    is_global = any(step.argument == "scene" or ",same " in step.argument for step in program)
    if is_comparison or is_global or not families.isdisjoint({"same", "different", "common"}):
        return "other"
    if "count" in families:
        return "count"
    if last.family == "holds":
        return _kind_of_claim(program, matcher)
    asked = last.argument if last.family == "query" else last.qualifier
    if asked in POSITIONS or last.operation == "choose rel":
        return "position"
    if asked == "name":
        return "name"
    has_relation = any(step.qualifier == "rel" or step.family == "relate" for step in program)
    if asked == "rel" or (has_relation and not families.isdisjoint({"exist", "holds"})):
        return "relation"
    return "existence" if "exist" in families else "attribute"


def _kind_of_claim(program: Program, matcher: Matcher) -> str:
    """A claim is `spatial` if it places one particular thing from another, or in the picture."""
    *_, before, claim, _ = (Step(""), *program)
    relations = [step.relation for step in program if step.operation == "filter rel"]
    if sum(not matcher.is_spatial(relation) for relation in relations) > 1:
        return "binding"
    if claim.operation != "filter rel":
        return "spatial" if claim.qualifier in POSITIONS else "attribute"
    is_definite = before.family in ("the", "pick")
    return "spatial" if is_definite and matcher.is_spatial(claim.relation) else "relation"


def features(support: tuple[float, float, float]) -> list[float]:
    return [log(probability + floor) for probability, floor in zip(support, FLOORS, strict=True)]


def log_score(support: tuple[float, float, float], weights: Weights) -> float:
    return sum(weight * feature for weight, feature in zip(weights, features(support), strict=True))


def weigh(evidence: AnswerEvidence, weights: Weights) -> dict[str, float]:
    """Returns each answer's probability: the softmax of its weighted log-probabilities."""
    scores = {answer: log_score(support, weights) for answer, support in evidence.items()}
    odds = {answer: exp(score - max(scores.values())) for answer, score in scores.items()}
    return {answer: each / sum(odds.values()) for answer, each in odds.items()}


def read_weights(path: str | None) -> dict[str, Weights]:
    """A TOML file with `kind = [vision, program, prior]`. The kinds that it leaves out keep their built-in weights."""
    if path is None:
        return BUILT_IN
    try:
        table = msgspec.toml.decode(read_text(Path(path).expanduser()), type=dict[str, Weights])
    except msgspec.DecodeError as error:
        raise InputError(f"{path} must have lines such as name = [1.0, 0.5, 0.5]: {error}.") from None
    for kind, weights in table.items():
        require_choice(f"{path}: kind", kind, BUILT_IN)
        if not all(0 <= weight < float("inf") for weight in weights) or not any(weights):
            raise InputError(f"{path}: the weights of '{kind}' must be numbers from 0 up, and not all 0.")
    return BUILT_IN | table
