"""Weighs the vision model, the program and the answer prior, and says how likely the result is to be right."""

import re
from collections.abc import Mapping
from functools import cache
from math import exp, inf, log
from pathlib import Path
from typing import NamedTuple

import msgspec

from models.hybrid.kinds import KINDS
from vqa_core.errors import InputError, require_choice
from vqa_core.io.files import read_text
from vqa_core.language.wording import LEXICON

BUILT_IN = Path(__file__).with_name("scales.json")
NO_PROGRAM = "no program"
"""The kind, for calibration, of a question that the vision model answers alone."""


class Support(NamedTuple):
    """An answer's probability by each source."""

    vision: float
    program: float
    prior: float


AnswerEvidence = Mapping[str, tuple[float, float, float]]
"""Each possible answer's `Support`."""
FLOORS = Support(1e-4, 0.02, 0.01)
"""Added to each source's probability, so that none has a veto."""


class Weights(NamedTuple):
    """The exponents of the three probabilities, and what is added to the logit of `yes` and of an answer that
    `repeats` a word of the question. A vision model that is at least as `sure` as this is never overruled."""

    vision: float
    program: float
    prior: float
    yes: float = 0.0
    repeats: float = 0.0
    sure: float = 0.9


class Calibration(NamedTuple):
    """A logistic model of being right, on the logit of an answer's probability and on the program's score for it."""

    bias: float = 0.0
    slope: float = 1.0
    program: float = 0.0

    def confidence(self, probability: float, program_score: float = 0.0) -> float:
        """Returns the probability that an answer is right."""
        return 1 / (1 + exp(-self.bias - self.slope * logit(probability) - self.program * program_score))


class Scales(msgspec.Struct, frozen=True):
    """The weights and the calibration of each kind of program."""

    weights: dict[str, Weights]
    calibrations: dict[str, Calibration]


def neutral_scales() -> Scales:
    """Returns scales that are fitted to nothing. Boxes tell nothing of `other`."""
    weights = dict.fromkeys(KINDS, Weights(1.0, 1.0, 0.0))
    weights |= dict.fromkeys(("attribute", "name"), Weights(1.0, 1.0, 0.5))
    weights["other"] = Weights(1.0, 0.0, 0.5)
    # Vision models accept a statement whose things are all there, whoever has which.
    weights["binding"] = Weights(1.0, 1.0, 0.0, sure=0.99)
    return Scales(weights, dict.fromkeys([*KINDS, NO_PROGRAM], Calibration()))


@cache
def built_in_scales() -> Scales:
    return msgspec.json.decode(BUILT_IN.read_bytes(), type=Scales)


def logit(probability: float) -> float:
    """Returns a probability's log-odds, which are finite also for 0 and 1."""
    return log(probability + 1e-4) - log(1 - probability + 1e-4)


def features(evidence: AnswerEvidence, question: str) -> dict[str, list[float]]:
    """Returns, for each answer, what the first five of the `Weights` multiply."""
    words = {LEXICON.lemma(word) for word in re.findall(r"\w+", question.lower())}
    rows = {}
    for answer, support in evidence.items():
        logs = [log(probability + floor) for probability, floor in zip(support, FLOORS, strict=True)]
        rows[answer] = [*logs, float(answer.lower() == "yes"), float(LEXICON.lemma(answer.lower()) in words)]
    return rows


def logits_by_source(evidence: AnswerEvidence, question: str, weights: Weights) -> dict[str, Support]:
    """Returns what each source adds to each answer's logit. What follows from the wording counts as the prior's."""
    logits = {}
    for answer, row in features(evidence, question).items():
        vision, program, *wording = (weight * feature for weight, feature in zip(weights, row, strict=False))
        logits[answer] = Support(vision, program, sum(wording))
    return logits


def weigh(evidence: AnswerEvidence, question: str, weights: Weights) -> dict[str, float]:
    """Returns each answer's probability: the softmax of the weighted log-probabilities."""
    logits = {answer: sum(parts) for answer, parts in logits_by_source(evidence, question, weights).items()}
    highest = max(logits.values())
    odds = {answer: exp(each - highest) for answer, each in logits.items()}
    total = sum(odds.values())
    return {answer: each / total for answer, each in odds.items()}


def read_weights(path: str) -> dict[str, Weights]:
    """Reads a TOML file with lines such as `kind = [vision, program, prior]`."""
    try:
        table = msgspec.toml.decode(read_text(Path(path).expanduser()), type=dict[str, Weights])
    except msgspec.DecodeError as error:
        raise InputError(f"{path} must have lines such as name = [1.0, 0.5, 0.5]: {error}.") from None
    for kind, weights in table.items():
        require_choice(f"{path}: kind", kind, KINDS)
        exponents = weights[:3]
        if not all(abs(each) < inf for each in weights) or min(exponents) < 0 or not any(exponents):
            raise InputError(f"{path}: the weights of '{kind}' must be numbers from 0 up, and not all 0.")
    return table
