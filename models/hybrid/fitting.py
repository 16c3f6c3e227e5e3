"""Fits one kind of program's weights to questions with known answers."""

from collections.abc import Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from models.hybrid.weighing import AnswerEvidence, Weights, features

PULL = 2.0
"""The precision of a Gaussian prior on the logs of the weights, around where they start."""


def fit_weights(cases: Sequence[tuple[AnswerEvidence, str]], start: Weights) -> Weights:
    """Makes the right answers likeliest. A weight of 0 stays 0.

    The answer prior may have been counted on these very questions. So it is left out, and keeps its ratio to the
    vision model's weight.
    """
    if not cases:
        return start
    rows = [torch.tensor([features(each)[:2] for each in evidence.values()]) for evidence, _ in cases]
    logs, right = pad_sequence(rows, True), torch.tensor([list(evidence).index(answer) for evidence, answer in cases])
    is_padding = torch.arange(logs.shape[1]) >= torch.tensor([len(row) for row in rows])[:, None]
    change = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        scores = (logs @ (torch.tensor(start[:2]) * change.exp())).masked_fill(is_padding, -torch.inf)
        total = torch.nn.functional.cross_entropy(scores, right, reduction="sum") + PULL / 2 * change.square().sum()
        total.backward()
        return total.detach()

    optimizer.step(loss)
    vision, program = change.detach().exp().tolist()
    return Weights(start.vision * vision, start.program * program, start.prior * vision)
