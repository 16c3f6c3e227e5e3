"""The program grammar as a table, so that a whole batch is constrained with two look-ups a step."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vqa_core.language.grammar import Signature, signature
from vqa_core.program import Step

END = "<end>"


def operation_token(step: Step) -> str:
    """The colon tells `choose color:`, which takes an argument, from `choose taller`, which takes none."""
    if step.operation == "not":
        return "<<not>>"  # `<not>` negates a value
    return f"<{step.operation}:>" if step.has_argument else f"<{step.operation}>"


def operation_of(token: str) -> str:
    return token.strip("<:>")


def signature_of_token(token: str) -> Signature:
    return signature(operation_of(token), token.endswith(":>"))


class Automaton(nn.Module):
    """Every state that `follow(state, symbol)` reaches from `start`, which gets the number 0.

    `follow` returns None for a symbol that may not come next, and END once the output is whole.
    """

    successors: Tensor
    steps_to_end: Tensor

    def __init__(self, start: Hashable, symbols: Sequence[Hashable], follow: Callable[[Any, Any], Hashable]) -> None:
        super().__init__()
        self.symbols = {symbol: index for index, symbol in enumerate(dict.fromkeys(symbols))}
        states: list[Hashable] = [start, END, None]
        rows = []
        for state in states:  # grows as states are found
            following = [state if state in (END, None) else follow(state, symbol) for symbol in self.symbols]
            states += [found for found in dict.fromkeys(following) if found not in states]
            rows.append([states.index(found) for found in following])
        successors = torch.tensor(rows)
        steps_to_end = torch.full((len(states),), torch.inf)
        steps_to_end[1] = 0
        for _ in states:
            steps_to_end = steps_to_end.minimum(steps_to_end[successors].amin(1) + 1)
        self.register_buffer("successors", successors, persistent=False)
        self.register_buffer("steps_to_end", steps_to_end, persistent=False)

    def choose(self, states: Tensor, scores: Tensor, symbols: Tensor, steps_left: int) -> tuple[Tensor, Tensor]:
        """Each row's best token among those that can still reach the end in time, and its next state.

        `states` is [B], `scores` [B, V], and `symbols` [V] has the number of each token's symbol.
        """
        following = self.successors[states]
        is_dead_end = (self.steps_to_end[following] > steps_left).index_select(1, symbols)
        tokens = scores.masked_fill(is_dead_end, -torch.inf).argmax(1)
        return tokens, following.gather(1, symbols[tokens, None])[:, 0]

    @staticmethod
    def unfinished(states: Tensor) -> Tensor:
        """The rows whose output is not yet whole."""
        return (states != 1).nonzero()[:, 0]
