"""The copying parser as a plain script over `nn.LSTM`. Its weights, word lists and grammar are our parser's."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from models.program_parser.copying import MAX_TOKENS, CopyingParser
from models.program_parser.tokens import from_tokens, symbol_of, to_tokens
from models.program_parser.words import FORMS, TokenVocabulary, word_class
from vqa_core.program import Program

UNKNOWN = 1


class _DecoderRows(NamedTuple):
    """What the decoder reads and keeps. Each part has a row for each question."""

    memory: Tensor
    is_word: Tensor
    copies: Tensor
    copy_keys: Tensor
    hidden: Tensor
    cell: Tensor
    used: Tensor


def _padded(rows: list[list[int]], device: torch.device) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(device)


def _encode(parser: CopyingParser, questions: list[list[str]]) -> tuple[_DecoderRows, TokenVocabulary]:
    """Returns the encoded batch, and the parser's tokens followed by the words that can be copied."""
    layers = parser.seq2seq
    device = parser.symbols.device
    known = parser.words
    ids = _padded([[known.ids.get(word) or known[word_class(word)] for word in row] for row in questions], device)
    is_word = ids > 0
    bags = [bag for words in questions for bag in parser.tagger.tag(words)]
    offsets = torch.tensor([0, *map(len, bags[:-1])], device=device).cumsum(0)
    embedded = parser.embed_word(ids)
    embedded[is_word] += parser.embed_tags(torch.tensor([tag for bag in bags for tag in bag], device=device), offsets)
    packed = pack_padded_sequence(layers.dropout(embedded), list(map(len, questions)), True, enforce_sorted=False)
    with torch.autocast(device.type, enabled=False):
        states, (hidden, cell) = layers.encoder(packed)
    memory = layers.merge_directions(layers.dropout(pad_packed_sequence(states, batch_first=True)[0]))

    forms = [[form for word in words for form in parser.tagger.forms(word)] for words in questions]
    outputs = TokenVocabulary([*parser.tokens.tokens, *(form for row in forms for form in row)])
    copies = _padded([[outputs[form] for form in row] for row in forms], device)
    copy_keys = parser.copy_key(memory).reshape(len(questions), -1, memory.shape[-1])
    hidden, cell = ((both[0::2] + both[1::2]).transpose(0, 1) for both in (hidden, cell))
    return _DecoderRows(memory, is_word, copies, copy_keys, hidden, cell, used=torch.zeros_like(ids)), outputs


def _decode(
    parser: CopyingParser, previous: Tensor, rows: _DecoderRows, outputs: TokenVocabulary
) -> tuple[Tensor, _DecoderRows]:
    """Returns the probability of each output after each of `previous` [B, T], as [B, T, outputs]."""
    layers = parser.seq2seq
    known = len(parser.tokens)
    is_form = (previous[..., None] == rows.copies[:, None]) & (previous > 0)[..., None]
    places = is_form.unflatten(2, (-1, FORMS)).any(-1)
    read = (places / places.sum(-1, keepdim=True).clamp(min=1)) @ rows.memory
    inputs = torch.cat([parser.embed_token(previous.where(previous < known, UNKNOWN)), read], -1)
    state = (rows.hidden.transpose(0, 1).contiguous(), rows.cell.transpose(0, 1).contiguous())
    with torch.autocast(previous.device.type, enabled=False):
        queries, (hidden, cell) = layers.decoder(layers.dropout(inputs).float(), state)
    attention = (queries @ rows.memory.mT).masked_fill(~rows.is_word[:, None], -torch.inf).softmax(-1)
    mixed = parser.mix(layers.dropout(torch.cat([queries, attention @ rows.memory], -1)))

    used = (rows.used[:, None] + places.cumsum(1)).clamp(max=1)
    copy_scores = mixed @ rows.copy_keys.mT - parser.repeat_cost(mixed) * used.repeat_interleave(FORMS, 2)
    copy_scores = copy_scores.masked_fill(rows.copies[:, None] == 0, -torch.inf)
    both = torch.cat([parser.generate(mixed), copy_scores], -1).float().softmax(-1)
    copied = both[..., known:]
    probs = pad(both[..., :known], (0, len(outputs) - known))
    probs = probs.scatter_add(2, rows.copies[:, None].expand_as(copied), copied)
    return probs, rows._replace(hidden=hidden.transpose(0, 1), cell=cell.transpose(0, 1), used=used[:, -1])


def stock_loss(parser: CopyingParser, questions: Sequence[str], programs: Sequence[Program]) -> Tensor:
    """Returns the mean negative log-likelihood of the programs' tokens, from one padded batch."""
    words = [parser.tagger.respell(question) for question in questions]
    rows, outputs = _encode(parser, words)
    spelled = [to_tokens(program, question) for program, question in zip(programs, words, strict=True)]
    ids = _padded([[0, *(outputs[token] for token in row)] for row in spelled], rows.copies.device)
    probs, _ = _decode(parser, ids[:, :-1], rows, outputs)
    targets = ids[:, 1:]
    return -(probs.gather(2, targets[..., None])[targets > 0] + 1e-9).log().mean()


def stock_parse(parser: CopyingParser, questions: Sequence[str]) -> list[Program]:
    """Decodes greedily within the grammar. A program leaves the batch as soon as it has ended."""
    rows, outputs = _encode(parser, [parser.tagger.respell(question) for question in questions])
    grammar = parser.grammar
    symbols = rows.copies.new_tensor([grammar.symbols[symbol_of(token)] for token in outputs.tokens])
    spelled = symbols.new_zeros(len(questions), MAX_TOKENS + 1)
    active = torch.arange(len(questions), device=symbols.device)
    tokens = torch.zeros_like(active)
    states = torch.zeros_like(active)
    for step in range(MAX_TOKENS + 1):
        probs, rows = _decode(parser, tokens[:, None], rows, outputs)
        tokens, states = grammar.choose(states, probs[:, 0], symbols, MAX_TOKENS - step)
        spelled[active, step] = tokens
        going = grammar.unfinished(states)
        if not len(going):
            break
        if len(going) < len(active):
            active, tokens, states = (part[going] for part in (active, tokens, states))
            rows = _DecoderRows(*(part[going] for part in rows))
    return [from_tokens([outputs.tokens[token] for token in row]) for row in spelled[:, : step + 1].tolist()]
