"""Fits the weights and the calibration to questions with known answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import sqrt
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from models.hybrid.weighing import NO_PROGRAM, Calibration, Scales, Weights, features, logit, weigh
from vqa_core.metrics.custom import normalised
from vqa_core.record import Record, Status, Weighing

LEAST_CASES = 20
"""A kind with fewer questions keeps what it had."""
PULL = 4.0
"""The precision of a Gaussian prior around where the fit starts. For exponents, it is on their logs."""
NEVER_SURE = 1.01


class WeighedQuestion(NamedTuple):
    """A weighed question. `right` has those of its possible answers that are right, which may be none."""

    question: str
    weighing: Weighing
    right: frozenset[str]


def cases_by_kind(records: Iterable[Record]) -> dict[str, list[WeighedQuestion]]:
    """Returns the cases of Records that have their `question` and what was `expected`."""
    cases = defaultdict(list)
    for record in records:
        if record.weighing and record.expected:
            right = frozenset(answer for answer in record.weighing.evidence if is_expected(answer, record))
            cases[record.weighing.kind].append(WeighedQuestion(record.question or "", record.weighing, right))
    return cases


def is_expected(answer: str, record: Record) -> bool:
    """Whether an answer is one of those that the Record expects."""
    return normalised(answer) in map(normalised, (record.expected or "").split(" | "))


def _most_probable_change(negative_log_likelihood: Callable[[Tensor], Tensor], size: int) -> Tensor:
    """Returns the change to the parameters that is likeliest, given the data and the prior."""
    with torch.inference_mode(False), torch.enable_grad():
        change = torch.zeros(size, requires_grad=True)
        optimizer = torch.optim.LBFGS([change], max_iter=100, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            total = negative_log_likelihood(change) + PULL / 2 * change.square().sum()
            total.backward()
            return total.detach()

        optimizer.step(loss)
    return change.detach()


def fit_weights(cases: Sequence[WeighedQuestion], start: Weights, fits_prior: bool, fits_habits: bool) -> Weights:
    """Returns the weights under which the right answers are likeliest. An exponent of 0 stays 0.

    Unless it `fits_prior`, the prior is left out, and keeps its ratio to the vision model's weight: it may have been
    counted on these very questions. The habits are those of one vision model: its lean to yes, and false certainty.
    """
    cases = [case for case in cases if case.right]
    if len(cases) < LEAST_CASES:
        return start
    rows = [features(case.weighing.evidence, case.question) for case in cases]
    table = pad_sequence([torch.tensor(list(row.values())) for row in rows], batch_first=True)
    is_answer = pad_sequence([torch.ones(len(row), dtype=torch.bool) for row in rows], batch_first=True)
    marks = [torch.tensor([answer in case.right for answer in case.weighing.evidence]) for case in cases]
    is_right = pad_sequence(marks, batch_first=True)
    may_lean_to_yes = fits_habits and cases[0].weighing.kind != "spatial"  # where it would make two opposites true
    table = table * torch.tensor([1, 1, fits_prior, may_lean_to_yes, 1])

    def changed(change: Tensor) -> Tensor:
        return torch.cat([torch.tensor(start[:3]) * change[:3].exp(), torch.tensor(start[3:5]) + change[3:]])

    def loss(change: Tensor) -> Tensor:
        logits = table @ changed(change)
        of_all = logits.masked_fill(~is_answer, -torch.inf).logsumexp(1)
        return (of_all - logits.masked_fill(~is_right, -torch.inf).logsumexp(1)).sum()

    change = _most_probable_change(loss, 5)
    if not fits_prior:
        change[2] = change[0]
    fitted = Weights._make([*(round(each, 3) for each in changed(change).tolist()), start.sure])
    return fitted._replace(sure=NEVER_SURE) if fits_habits and _overruling_pays(cases, fitted) else fitted


def _overruling_pays(cases: Sequence[WeighedQuestion], weights: Weights) -> bool:
    """Whether, by a sign test, the weighed answer is right more often than a sure vision model that it contradicts."""
    outcomes = []
    for question, weighing, right in cases:
        favourite = max(weighing.evidence, key=lambda answer: weighing.evidence[answer][0])
        if weighing.evidence[favourite][0] * weighing.coverage >= weights.sure:
            probabilities = weigh(weighing.evidence, question, weights)
            outcomes.append((max(probabilities, key=probabilities.__getitem__) in right) - (favourite in right))
    return sum(outcomes) > 2 * sqrt(sum(map(abs, outcomes)))


def fit_scales(records: Sequence[Record], start: Scales, fits_prior: bool, fits_habits: bool) -> Scales:
    """Returns each kind's weights, and its calibration under them. The Records' confidences must be uncalibrated."""
    by_kind = cases_by_kind(records)
    weights = {kind: fit_weights(by_kind[kind], each, fits_prior, fits_habits) for kind, each in start.weights.items()}
    outcomes = defaultdict(list)
    for kind, cases in by_kind.items():
        for question, weighing, right in cases:
            if len(weighing.evidence) != 2 or weighing.coverage < 1:
                probabilities = weigh(weighing.evidence, question, weights[kind])
                answer = max(probabilities, key=probabilities.__getitem__)
                probability = probabilities[answer] * weighing.coverage
                outcomes[kind].append([1.0, logit(probability), weighing.evidence[answer][1], answer in right])
    for record in records:
        is_alone = record.status == Status.OK and not record.weighing
        if is_alone and record.answer and record.confidence and record.answer not in ("yes", "no"):
            outcomes[NO_PROGRAM].append([1.0, logit(record.confidence), 0.0, is_expected(record.answer, record)])
    return Scales(weights, {kind: _fit_calibration(outcomes[kind], each) for kind, each in start.calibrations.items()})


def _fit_calibration(outcomes: Sequence[list[float]], start: Calibration) -> Calibration:
    """Returns the calibration under which the outcomes are likeliest.

    Each outcome has what the `Calibration`'s three numbers multiply, and whether the answer was right.
    """
    if len(outcomes) < LEAST_CASES:
        return start
    table = torch.tensor(outcomes)

    def loss(change: Tensor) -> Tensor:
        logits = table[:, :3] @ (torch.tensor(start) + change)
        return functional.binary_cross_entropy_with_logits(logits, table[:, 3], reduction="sum")

    fitted = torch.tensor(start) + _most_probable_change(loss, 3)
    return Calibration._make(round(each, 3) for each in fitted.tolist())
