"""Faster forward passes through transformers' own BLIP modules, which hold the weights.

Text runs as packed rows [N, H], without padding. The tests compare every pass with the stock model's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from transformers.models.blip.modeling_blip import BlipVisionModel
from transformers.models.blip.modeling_blip_text import (
    BlipTextAttention,
    BlipTextLMHeadModel,
    BlipTextModel,
    BlipTextSelfAttention,
)

from models.runtime.kernels import attention
from models.runtime.layout import Layout

type Tokens = tuple[int, ...]


class AnswerStart(NamedTuple):
    """The first tokens of an answer to the question with this index."""

    question: int
    tokens: Tokens


class _Context(NamedTuple):
    """What queries attend to: `keys` and `values` [B, heads, L, D], and a `mask` that is true where they may."""

    keys: Tensor
    values: Tensor
    mask: Tensor | None

    def select(self, sequences: slice | Tensor) -> "_Context":
        mask = None if self.mask is None else self.mask[sequences]
        return _Context(self.keys[sequences], self.values[sequences], mask)


def encode_images(model: BlipVisionModel, pixels: Tensor) -> Tensor:
    """Returns the patches' states [B, P, H]. It differs from the stock pass only in fusing the attention."""
    states = model.embeddings(pixels)
    for layer in model.encoder.layers:
        heads = layer.self_attn
        projected = heads.qkv(layer.layer_norm1(states))
        queries, keys, values = projected.unflatten(2, (3, heads.num_heads, -1)).permute(2, 0, 3, 1, 4)
        states = states + heads.projection(attention(queries, keys, values).flatten(2))
        states = states + layer.mlp(layer.layer_norm2(states))
    return model.post_layernorm(states)


def encode_questions(
    model: BlipTextModel, asked: Sequence[list[list[int]]], images: Sequence[Tensor]
) -> Sequence[Tensor]:
    """Returns the states [T, H] of each question.

    `images` are patches [P, H], and `asked` has for each of them the token ids of the questions about it. All tokens
    about an image attend to it together, so that they share its keys and values.
    """
    questions = [ids for about_one in asked for ids in about_one]
    lengths = [len(ids) for ids in questions]
    rows_by_image = [sum(map(len, about_one)) for about_one in asked]
    layout = Layout.of(lengths).to(model.device)
    tokens = [token for ids in questions for token in ids]
    positions = [position for length in lengths for position in range(length)]

    rows = _embed(model, tokens, positions)
    for layer in model.encoder.layer:
        rows = _attend_to_self(layer.attention, rows, layout, layout.mask)
        cross = layer.crossattention.self
        pairs = zip(cross.query(rows).split(rows_by_image), images, strict=True)
        attended = torch.cat([_attend_to_patches(cross, queries, patches) for queries, patches in pairs])
        rows = layer.feed_forward_chunk(layer.crossattention.output(attended, rows))
    return rows.split(lengths)


class Decoder:
    """Predicts the next token of answers to a batch of encoded questions, whose states [T, H] are `questions`."""

    def __init__(self, model: BlipTextLMHeadModel, questions: Sequence[Tensor]) -> None:
        layout = Layout.of([len(states) for states in questions]).to(model.device)
        rows = torch.cat(list(questions))
        self.model = model
        self.question_count = len(questions)
        self.contexts = [
            _context(layer.crossattention.self, rows, layout, layout.mask) for layer in model.bert.encoder.layer
        ]

    def log_probs(self, starts: Sequence[AnswerStart]) -> Tensor:
        """Returns the log-probabilities [starts, vocabulary] of the token that follows each start.

        A question's starts form a tree with a row for each node, so the tokens that they share are read once.
        """
        device = self.model.device
        trees = _prefix_trees(starts)
        nodes = [AnswerStart(question, tokens) for question, tree in trees.items() for tokens in tree]
        layout = Layout.of([len(tree) for tree in trees.values()]).to(device)
        tree_mask = _ancestor_mask(list(trees.values())).to(device)
        has_every_question = list(trees) == list(range(self.question_count))
        questions = slice(None) if has_every_question else torch.tensor(list(trees), device=device)

        last_tokens = [node.tokens[-1] for node in nodes]
        positions = [len(node.tokens) - 1 for node in nodes]
        rows = _embed(self.model.bert, last_tokens, positions)
        for layer, context in zip(self.model.bert.encoder.layer, self.contexts, strict=True):
            rows = _attend_to_self(layer.attention, rows, layout, tree_mask)
            rows = _attend(layer.crossattention, rows, layout, context.select(questions))
            rows = layer.feed_forward_chunk(rows)

        row_of = {node: row for row, node in enumerate(nodes)}
        logits = self.model.cls(rows[[row_of[start] for start in starts]])
        return logits.float().log_softmax(-1)


def _prefix_trees(starts: Sequence[AnswerStart]) -> dict[int, list[Tokens]]:
    """Returns, by question, the distinct prefixes of its starts."""
    prefixes: dict[int, list[Tokens]] = {}
    for question, tokens in starts:
        prefixes.setdefault(question, []).extend(tokens[: end + 1] for end in range(len(tokens)))
    return {question: list(dict.fromkeys(found)) for question, found in prefixes.items()}


def _ancestor_mask(trees: list[list[Tokens]]) -> Tensor:
    """Returns a mask [B, 1, L, L] by which each node sees itself and the tokens before it. Padding sees itself."""
    cells = []
    for number, tree in enumerate(trees):
        for row, node in enumerate(tree):
            cells += [(number, row, tree.index(node[:end])) for end in range(1, len(node))]
    mask = torch.eye(max(map(len, trees)), dtype=torch.bool).repeat(len(trees), 1, 1)
    numbers, rows, columns = torch.tensor(cells, dtype=torch.long).view(-1, 3).T
    mask[numbers, rows, columns] = True
    return mask[:, None]


def _embed(model: BlipTextModel, tokens: list[int], positions: list[int]) -> Tensor:
    """Returns the input rows [N, H] of tokens at these positions."""
    input_ids, position_ids = torch.tensor([[tokens], [positions]], device=model.device)
    return model.embeddings(input_ids, position_ids)[0]


def _split_heads(heads: BlipTextSelfAttention, states: Tensor) -> Tensor:
    """Reshapes [B, L, H] to [B, heads, L, D]."""
    return states.unflatten(2, (heads.num_attention_heads, -1)).transpose(1, 2)


def _context(heads: BlipTextSelfAttention, rows: Tensor, layout: Layout, mask: Tensor | None) -> _Context:
    """Projects packed rows to padded keys and values."""
    keys = _split_heads(heads, layout.pad(heads.key(rows))).contiguous()
    values = _split_heads(heads, layout.pad(heads.value(rows))).contiguous()
    return _Context(keys, values, mask)


def _attend(block: BlipTextAttention, rows: Tensor, layout: Layout, context: _Context) -> Tensor:
    """Applies an attention block, with its residual connection and norm, to packed rows."""
    queries = _split_heads(block.self, layout.pad(block.self.query(rows)))
    attended = attention(queries, context.keys, context.values, context.mask)
    return block.output(layout.unpad(attended.flatten(2)), rows)


def _attend_to_self(block: BlipTextAttention, rows: Tensor, layout: Layout, mask: Tensor | None) -> Tensor:
    return _attend(block, rows, layout, _context(block.self, rows, layout, mask))


def _attend_to_patches(heads: BlipTextSelfAttention, queries: Tensor, patches: Tensor) -> Tensor:
    """Returns the attention of `queries` [N, H] to one image's `patches` [P, H], as [N, H].

    The patches' keys and values cost more than a short question's whole pass. So for few queries the products are
    taken in the other order: the queries go through the keys' weights, and what they gather through the values'.
    """
    count = heads.num_attention_heads
    has_plain_weights = type(heads.key) is nn.Linear and type(heads.value) is nn.Linear
    has_few_queries = 2 * len(queries) * count <= patches.shape[1]
    by_head = _split_heads(heads, queries[None])
    if not (has_plain_weights and has_few_queries):
        keys = _split_heads(heads, heads.key(patches)[None])
        values = _split_heads(heads, heads.value(patches)[None])
        return attention(by_head, keys, values)[0].flatten(1)

    scaled = by_head[0] * heads.attention_head_size**-0.5
    probes = scaled @ heads.key.weight.unflatten(0, (count, -1))  # the keys' bias moves all of a query's scores alike
    gathered = (probes @ patches.T).softmax(-1) @ patches
    values = gathered @ heads.value.weight.unflatten(0, (count, -1)).mT
    return values.transpose(0, 1).flatten(1) + heads.value.bias
