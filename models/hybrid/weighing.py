"""Weighs the vision model, the program and the answer prior, with three weights for each kind of program."""

from collections.abc import Mapping
from math import log
from pathlib import Path
from typing import NamedTuple

import msgspec

from vqa_core.errors import InputError, require_choice
from vqa_core.executor.evidence import POSITIONS
from vqa_core.files import read_text
from vqa_core.program import Program

AnswerEvidence = Mapping[str, tuple[float, float, float]]
FLOORS = (1e-4, 0.02, 0.01)
"""Added to each source's probability, so that none has a veto."""


class Weights(NamedTuple):
    """The exponents of the three probabilities."""

    vision: float
    program: float
    prior: float


BUILT_IN = {
    "position": Weights(0.25, 2.0, 0.0),
    "existence": Weights(0.5, 1.0, 0.0),
    "count": Weights(1.0, 1.0, 0.0),
    "relation": Weights(1.0, 1.0, 0.0),
    "attribute": Weights(1.0, 1.0, 0.5),
    "name": Weights(1.0, 1.0, 0.25),
    "other": Weights(1.0, 0.0, 0.5),
}
"""Boxes tell where things are, which vision models hardly know. They tell nothing of `other` programs."""


def kind_of(program: Program) -> str:
    last, families = program[-1], {step.family for step in program}
    asked = last.argument if last.family == "query" else last.qualifier
    is_comparison = last.family == "choose" and not last.has_argument
    is_global = any(step.argument == "scene" or ",same " in step.argument for step in program)
    if is_comparison or is_global or not families.isdisjoint({"same", "different", "common"}):
        return "other"
    if "count" in families:
        return "count"
    if asked in POSITIONS or last.operation == "choose rel":
        return "position"
    if asked == "name":
        return "name"
    if asked == "rel" or {"exist", "relate"} <= families:
        return "relation"
    return "existence" if "exist" in families else "attribute"


def features(probabilities: tuple[float, float, float]) -> list[float]:
    return [log(probability + floor) for probability, floor in zip(probabilities, FLOORS, strict=True)]


def log_score(probabilities: tuple[float, float, float], weights: Weights) -> float:
    return sum(weight * feature for weight, feature in zip(weights, features(probabilities), strict=True))


def weigh(evidence: AnswerEvidence, weights: Weights) -> str:
    return max(evidence, key=lambda answer: log_score(evidence[answer], weights))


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
