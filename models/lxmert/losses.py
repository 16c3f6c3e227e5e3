"""The two losses of LXMERT's answer head, and the probabilities that each one trains."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, logsigmoid, one_hot

LOSSES = ("binary", "softmax")


def answer_loss(loss: str, logits: Tensor, targets: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Returns the mean over the batch, for `logits` [B, answers] and the right answers' indices [B].

    `binary` is LXMERT's published loss: the mean binary cross-entropy of all logits, times the number of answers.
    """
    if loss == "softmax":
        return cross_entropy(logits, targets, label_smoothing=label_smoothing)
    answers = logits.shape[1]
    labels = one_hot(targets, answers) * (1 - label_smoothing) + label_smoothing / answers
    return binary_cross_entropy_with_logits(logits.float(), labels) * answers


def answer_probabilities(loss: str, logits: Tensor) -> Tensor:
    """Returns [B, answers], whose rows add up to 1. An answer with a logit of minus infinity has none."""
    log_weights = logits if loss == "softmax" else logsigmoid(logits)
    return log_weights.softmax(-1)
