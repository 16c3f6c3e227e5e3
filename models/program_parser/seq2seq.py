"""The network under both parsers: a BiLSTM encoder, and an LSTM decoder with dot attention."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

State = tuple[Tensor, Tensor]
"""An LSTM's hidden state and cell, each [layers, B, H]."""


class Memory(NamedTuple):
    """An encoded batch: `states` [B, S, H], and `is_word` [B, S], false at padding."""

    states: Tensor
    is_word: Tensor


class Seq2Seq(nn.Module):
    """Equations 5 to 7 of the paper, from embedded inputs up to the output heads."""

    def __init__(self, *, word_size: int, step_size: int, hidden_size: int, layers: int, dropout: float) -> None:
        super().__init__()
        between = dropout if layers > 1 else 0.0
        self.encoder = nn.LSTM(word_size, hidden_size, layers, batch_first=True, dropout=between, bidirectional=True)
        self.merge_directions = nn.Linear(2 * hidden_size, hidden_size)
        self.decoder = nn.LSTM(step_size, hidden_size, layers, batch_first=True, dropout=between)
        self.dropout = nn.Dropout(dropout)

    def encode(self, words: Tensor, is_word: Tensor) -> tuple[Memory, State]:
        """Encodes `words` [B, S, E], with `is_word` [B, S], into the memory and the decoder's first state."""
        lengths = is_word.sum(1).cpu()
        packed = pack_padded_sequence(self.dropout(words), lengths, batch_first=True, enforce_sorted=False)
        packed_states, (hidden, cell) = _without_autocast(self.encoder, packed)
        states, _ = pad_packed_sequence(packed_states, batch_first=True)
        memory = Memory(self.merge_directions(self.dropout(states)), is_word)
        return memory, (_sum_directions(hidden), _sum_directions(cell))

    def decode(self, previous: Tensor, memory: Memory, state: State) -> tuple[Tensor, State]:
        """Returns the decoder's output beside its attention context [B, T, 2H], and its next state.

        `previous` [B, T, E] are the embeddings of the outputs before each step.
        """
        queries, state = _without_autocast(self.decoder, self.dropout(previous), state)
        scores = (queries @ memory.states.mT).masked_fill(~memory.is_word[:, None], -torch.inf)
        context = scores.softmax(-1) @ memory.states
        return self.dropout(torch.cat([queries, context], -1)), state


def _sum_directions(state: Tensor) -> Tensor:
    """Adds each layer's forward and backward states, from [2 * layers, B, H] to [layers, B, H]."""
    return state[0::2] + state[1::2]


def _without_autocast[Inputs: (Tensor, PackedSequence)](
    lstm: nn.LSTM, inputs: Inputs, state: State | None = None
) -> tuple[Inputs, State]:
    """Runs an LSTM in the type of its weights.

    In 16 bits, a cell's rounding errors add up over the steps, and cuDNN may pick fp16 with no loss scaling.
    """
    weights = next(lstm.parameters())
    with torch.autocast(weights.device.type, enabled=False):
        return lstm(inputs.to(weights.dtype), state)


def pad_ids(rows: list[list[int]], device: torch.device) -> Tensor:
    """Returns lists of ids as one [B, longest] tensor, padded with 0."""
    longest = max(map(len, rows))
    return torch.tensor([row + [0] * (longest - len(row)) for row in rows], device=device)
