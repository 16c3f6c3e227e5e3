"""The program grammar as a table, so that a whole batch is constrained with two look-ups a step."""

from collections.abc import Callable, Hashable, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from vqa_core.language.grammar import Signature, signature
from vqa_core.program import Step

END = "<end>"
_FINISHED = 1
"""The number of the state END."""


def operation_token(step: Step) -> str:
    """Returns the token of a step's operation, such as `<select:>`.

    The colon tells `choose color:`, which takes an argument, from `choose taller`, which takes none.
    """
    if step.operation == "not":
        return "<<not>>"  # `<not>` negates a value
    return f"<{step.operation}:>" if step.has_argument else f"<{step.operation}>"


def operation_of(token: str) -> str:
    """Returns the operation that a token names: `select` for `<select:>`."""
    return token.strip("<:>")


def signature_of_token(token: str) -> Signature:
    return signature(operation_of(token), token.endswith(":>"))


class Automaton[State: Hashable, Symbol: Hashable](nn.Module):
    """A table of every state that `follow(state, symbol)` reaches from `start`, which gets the number 0.

    `follow` returns None for a symbol that may not come next, and END once the output is whole.
    `successors` [states, symbols] has the next state's number, and `steps_to_end` [states] the fewest symbols that
    lead to END. `symbols` maps each symbol to its number.
    """

    successors: Tensor
    steps_to_end: Tensor

    def __init__(
        self, start: State, symbols: Sequence[Symbol], follow: Callable[[State, Symbol], State | str | None]
    ) -> None:
        super().__init__()
        self.symbols = {symbol: index for index, symbol in enumerate(dict.fromkeys(symbols))}
        states: list[State | str | None] = [start, END, None]
        rows = []
        for state in states:  # grows as states are found
            following: list[State | str | None]
            if state is None or state == END:
                following = [state] * len(self.symbols)
            else:
                following = [follow(cast(State, state), symbol) for symbol in self.symbols]
            states += [found for found in dict.fromkeys(following) if found not in states]
            rows.append([states.index(found) for found in following])
        successors = torch.tensor(rows)
        self.register_buffer("successors", successors, persistent=False)
        self.register_buffer("steps_to_end", _distances_to_end(successors), persistent=False)

    def choose(self, states: Tensor, scores: Tensor, symbols: Tensor, steps_left: int) -> tuple[Tensor, Tensor]:
        """Returns each row's best token [B] among those that can still reach the end in time, and its next state [B].

        `states` is [B], `scores` [B, V], and `symbols` [V] has the number of each token's symbol.
        """
        following = self.successors[states]
        is_dead_end = (self.steps_to_end[following] > steps_left).index_select(1, symbols)
        tokens = scores.masked_fill(is_dead_end, -torch.inf).argmax(1)
        next_states = following.gather(1, symbols[tokens, None])[:, 0]
        return tokens, next_states

    @staticmethod
    def unfinished(states: Tensor) -> Tensor:
        """Returns the indices of the rows of `states` [B] whose output is not yet whole."""
        return (states != _FINISHED).nonzero()[:, 0]


def _distances_to_end(successors: Tensor) -> Tensor:
    """Returns each state's shortest path to END [states], by Bellman-Ford. It is infinite where there is none."""
    distances = torch.full((len(successors),), torch.inf)
    distances[_FINISHED] = 0
    for _ in range(len(successors)):
        distances = distances.minimum(distances[successors].amin(1) + 1)
    return distances
