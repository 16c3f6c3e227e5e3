"""The network under both parsers: a BiLSTM encoder, and an LSTM decoder with dot attention."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

State = tuple[Tensor, Tensor]


class Memory(NamedTuple):
    """An encoded batch: `states` [B, S, H], and `is_word` [B, S], false at padding."""

    states: Tensor
    is_word: Tensor


def read_packed(encoder: nn.LSTM, words: Tensor, is_word: Tensor) -> tuple[Tensor, State]:
    """The states [B, S, 2H], and each layer's and direction's last ones."""
    states, last = encoder(pack_padded_sequence(words, is_word.sum(1).cpu(), batch_first=True, enforce_sorted=False))
    return pad_packed_sequence(states, batch_first=True)[0], last


def read_padded(encoder: nn.LSTM, words: Tensor, is_word: Tensor) -> tuple[Tensor, State]:
    """The same with the CPU's fused kernel, which takes no packed sequences.

    One more input marks the padding. Its weights shut the input gate and open the forget gate, so cells keep still.
    """
    size, is_padding, hidden, cells = encoder.hidden_size, (~is_word)[..., None].to(words), [], []
    hold = words.new_tensor([-1e4, 1e4, 0, 0]).repeat_interleave(size)[:, None]
    start, ends = [words.new_zeros(2, len(words), size)] * 2, (torch.arange(len(words)), is_word.sum(1) - 1)
    for layer in range(encoder.num_layers):
        directions: list[Any] = encoder.all_weights[2 * layer : 2 * layer + 2]
        weights = [each for first, *rest in directions for each in (torch.cat([first, hold], 1), *rest)]
        inputs = torch.cat([dropout(words, encoder.dropout, encoder.training and layer > 0), is_padding], -1)
        words, _, cell = torch.lstm(inputs, start, weights, True, 1, 0.0, torch.is_grad_enabled(), True, True)
        hidden += [words[ends][:, :size], words[:, 0, size:]]
        cells.append(cell)
    return words, (torch.stack(hidden), torch.cat(cells))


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
        """`words` [B, S, E] to the memory and the decoder's first state."""
        states, (hidden, cell) = self.read(self.dropout(words), is_word)
        memory = Memory(self.merge_directions(self.dropout(states)), is_word)
        return memory, (hidden[0::2] + hidden[1::2], cell[0::2] + cell[1::2])

    def read(self, words: Tensor, is_word: Tensor) -> tuple[Tensor, State]:
        return (read_padded if words.is_cpu else read_packed)(self.encoder, words, is_word)

    def decode(self, previous: Tensor, memory: Memory, state: State) -> tuple[Tensor, State]:
        """`previous` [B, T, E] to the decoder's output beside its context, [B, T, 2H]."""
        queries, state = self.decoder(self.dropout(previous), state)
        scores = (queries @ memory.states.mT).masked_fill(~memory.is_word[:, None], -torch.inf)
        return self.dropout(torch.cat([queries, scores.softmax(-1) @ memory.states], -1)), state


def pad_ids(rows: list[list[int]], device: torch.device) -> Tensor:
    """Lists of ids as one [B, longest] tensor, padded with 0."""
    longest = max(map(len, rows))
    return torch.tensor([row + [0] * (longest - len(row)) for row in rows], device=device)
