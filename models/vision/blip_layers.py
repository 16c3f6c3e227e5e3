"""transformers' own BLIP layers, applied to packed rows [N, H]."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from models.runtime.kernels import attention
from models.runtime.layout import Layout

Stock = Any
"""A module of `transformers.models.blip`, which holds the weights."""
Tokens = tuple[int, ...]


def _split(heads: Stock, rows: Tensor) -> Tensor:
    """[B, L, H] to [B, heads, L, D]."""
    return rows.unflatten(2, (heads.num_attention_heads, -1)).transpose(1, 2)


def _keys_and_values(heads: Stock, rows: Tensor, layout: Layout) -> list[Tensor]:
    return [_split(heads, layout.pad(project(rows))).contiguous() for project in (heads.key, heads.value)]


def _attend(block: Stock, rows: Tensor, layout: Layout, context: Sequence[Tensor], mask: Tensor | None) -> Tensor:
    queries = _split(block.self, layout.pad(block.self.query(rows)))
    return block.output(layout.unpad(attention(queries, context[0], context[1], mask).flatten(2)), rows)


def _attend_to_self(block: Stock, rows: Tensor, layout: Layout, mask: Tensor | None) -> Tensor:
    return _attend(block, rows, layout, _keys_and_values(block.self, rows, layout), mask)


def _embed(model: Stock, ids: list[int], positions: list[int]) -> Tensor:
    return model.embeddings(*torch.tensor([[ids], [positions]], device=model.device))[0]


def encode_images(model: Stock, pixels: Tensor) -> Tensor:
    """[B, patches, H]"""
    states = model.embeddings(pixels)
    for layer in model.encoder.layers:
        heads = layer.self_attn
        parts = heads.qkv(layer.layer_norm1(states)).unflatten(2, (3, heads.num_heads, -1)).permute(2, 0, 3, 1, 4)
        states = states + heads.projection(attention(*parts).flatten(2))
        states = states + layer.mlp(layer.layer_norm2(states))
    return model.post_layernorm(states)


def _attend_to_patches(heads: Stock, queries: Tensor, patches: Tensor) -> Tensor:
    """The attention of `queries` [N, H] to one image's `patches` [P, H], as [N, H].

    The patches' keys and values cost more than a short question's whole pass. So for few queries the products are
    taken in the other order: the queries go through the keys' weights, and what they gather through the values'.
    """
    count = heads.num_attention_heads
    are_plain = type(heads.key) is nn.Linear and type(heads.value) is nn.Linear
    if not are_plain or 2 * len(queries) * count > patches.shape[1]:
        keys = _split(heads, heads.key(patches)[None])
        values = _split(heads, heads.value(patches)[None])
        return attention(_split(heads, queries[None]), keys, values)[0].flatten(1)
    by_head = _split(heads, queries[None])[0] * heads.attention_head_size**-0.5
    probes = by_head @ heads.key.weight.unflatten(0, (count, -1))  # the keys' bias moves all of a query's scores alike
    gathered = (probes @ patches.T).softmax(-1) @ patches
    values = gathered @ heads.value.weight.unflatten(0, (count, -1)).mT
    return values.transpose(0, 1).flatten(1) + heads.value.bias


def encode_questions(model: Stock, asked: Sequence[list[list[int]]], images: Sequence[Tensor]) -> Sequence[Tensor]:
    """The states [T, H] of each question. `asked` has the questions about each of the `images`, which are patches.

    All tokens about an image attend to it together, so that they share its keys and values.
    """
    questions = [ids for about_one in asked for ids in about_one]
    lengths = [len(ids) for ids in questions]
    rows_by_image = [sum(map(len, about_one)) for about_one in asked]
    layout = Layout.of(lengths).to(model.device)
    rows = _embed(model, [token for ids in questions for token in ids], [i for count in lengths for i in range(count)])
    for layer in model.encoder.layer:
        rows = _attend_to_self(layer.attention, rows, layout, layout.mask)
        cross = layer.crossattention.self
        pairs = zip(cross.query(rows).split(rows_by_image), images, strict=True)
        attended = torch.cat([_attend_to_patches(cross, queries, patches) for queries, patches in pairs])
        rows = layer.feed_forward_chunk(layer.crossattention.output(attended, rows))
    return rows.split(lengths)


class Decoder:
    """Reads the starts of answers to a batch of encoded questions. What a question's starts share is read once."""

    def __init__(self, model: Stock, questions: Sequence[Tensor]) -> None:
        layout, rows = Layout.of([len(states) for states in questions]).to(model.device), torch.cat([*questions])
        self.model, self.mask, self.count = model, layout.mask, len(questions)
        self.contexts = [_keys_and_values(each.crossattention.self, rows, layout) for each in model.bert.encoder.layer]

    def log_probs(self, starts: Sequence[tuple[int, Tokens]]) -> Tensor:
        """For each question's index with some tokens, those of the token that follows: [starts, vocabulary]."""
        trees: dict[int, dict[Tokens, None]] = {}
        for question, tokens in starts:
            trees.setdefault(question, {}).update(dict.fromkeys(tokens[: end + 1] for end in range(len(tokens))))
        nodes = {node: row for row, node in enumerate((q, tokens) for q, tree in trees.items() for tokens in tree)}
        layout = Layout.of([len(tree) for tree in trees.values()]).to(device := self.model.device)
        sees = _ancestors([[*tree] for tree in trees.values()]).to(device)
        asking = slice(None) if [*trees] == [*range(self.count)] else torch.tensor([*trees], device=device)
        mask = self.mask if self.mask is None else self.mask[asking]
        rows = _embed(self.model.bert, [tokens[-1] for _, tokens in nodes], [len(tokens) - 1 for _, tokens in nodes])
        for layer, context in zip(self.model.bert.encoder.layer, self.contexts, strict=True):
            rows = _attend_to_self(layer.attention, rows, layout, sees)
            rows = _attend(layer.crossattention, rows, layout, [part[asking] for part in context], mask)
            rows = layer.feed_forward_chunk(rows)
        return self.model.cls(rows[[nodes[start] for start in starts]]).float().log_softmax(-1)


def _ancestors(trees: list[list[Tokens]]) -> Tensor:
    """[B, 1, L, L]: a node sees itself and the tokens before it. Padding sees itself."""
    sees = torch.eye(max(map(len, trees)), dtype=torch.bool).repeat(len(trees), 1, 1)
    pairs = [
        (b, row, tree.index(node[:end]))
        for b, tree in enumerate(trees)
        for row, node in enumerate(tree)
        for end in range(1, len(node))
    ]
    sees[tuple(torch.tensor(pairs, dtype=torch.long).view(-1, 3).T)] = True
    return sees[:, None]
