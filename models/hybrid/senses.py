"""What training adds to the built-in scorers: the sense that the user's data gives to each of its words."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vqa_core.program import Program

NAME, ATTRIBUTE, RELATION = "name", "attribute", "relation"
PAIR_FEATURES = 14
LEAST_PROBABILITY = 0.01
"""A built-in score is kept this far from 0 and 1, so that training can overturn it."""
FEATURE_GAIN = {NAME: 8.0, ATTRIBUTE: 8.0, RELATION: 1.0}
"""A box's features have a length of one, and so need larger weights than those of a pair of boxes."""


def words_of(program: Program, answer: str = "") -> set[str]:
    """Returns the predicates that a program uses, as in `name: cup`. The answer to a `query` is one of them."""
    words = set()
    for step in program:
        if step.name:
            words.add(f"{NAME}: {step.name}")
        if step.relation:
            words |= {f"{RELATION}: {relation}" for relation in step.relation.split("|")}
        elif step.family in ("filter", "verify", "choose") and step.has_argument:
            words |= {_word(step.qualifier, value) for value in step.value.split("|")}
        elif step.family == "query" and answer:
            words.add(_word(step.argument, answer))
    return {word for word in words if word not in ("", f"{NAME}: _", f"{NAME}: scene")}


def _word(kind: str, value: str) -> str:
    """Returns the predicate for a value of one type, or nothing for a position, which has an exact rule."""
    if kind.endswith("position"):
        return ""
    return f"{NAME if kind == 'name' else ATTRIBUTE}: {value}"


class Senses(nn.Module):
    """For each word, a logistic model on the built-in scorer's logit and on the features of a box, or of a pair.

    It starts as the identity. A word that is not `in_use` is left to the built-in scorer alone.
    """

    in_use: Tensor

    def __init__(self, words: Sequence[str] = (), box_features: int = 0) -> None:
        super().__init__()
        self.rows = {word: row for row, word in enumerate(words)}
        self.log_slopes = nn.Parameter(torch.zeros(len(words)))
        self.biases = nn.Parameter(torch.zeros(len(words)))
        self.vectors = nn.Parameter(torch.zeros(len(words), max(box_features, PAIR_FEATURES)))
        self.register_buffer("in_use", torch.ones(len(words), dtype=torch.bool))

    def knows(self, predicate: str, word: str) -> bool:
        """Whether a word has a trained sense that is in use."""
        row = self.rows.get(f"{predicate}: {word}")
        return row is not None and bool(self.in_use[row])

    def words(self) -> list[str]:
        """Returns those that are in use."""
        return [word for word, row in self.rows.items() if self.in_use[row]]

    def adjust(self, predicate: str, word: str, built_in: Sequence[float], features: Any) -> list[float]:
        """Returns the probabilities [N] for built-in ones [N] and features [N, F]. In training, they are tensors."""
        row = self.rows[f"{predicate}: {word}"]
        like = self.biases
        logits = like.new_tensor(built_in).logit(LEAST_PROBABILITY) * self.log_slopes[row].exp() + self.biases[row]
        table = like.new_tensor(features)
        logits = logits + FEATURE_GAIN[predicate] * (table * self.vectors[row, : table.shape[1]]).sum(1)
        probabilities: Any = logits.sigmoid().cpu()  # the executor works on single numbers
        return list(probabilities) if probabilities.requires_grad else probabilities.tolist()

    def squared_length(self) -> Tensor:
        """Returns how far it has moved from the built-in scorers."""
        return torch.stack([parameter.square().sum() for parameter in self.parameters()]).sum()

    @torch.no_grad()
    def copy_from(self, other: "Senses") -> None:
        """Takes over the other's words, which must be among its own, and stops using the rest."""
        ours = [self.rows[word] for word in other.rows]
        for name, values in self.state_dict().items():
            values.zero_()
            if ours:
                values[ours] = other.state_dict()[name].to(values.device)
