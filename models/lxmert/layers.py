"""transformers' own LXMERT layers, applied to packed rows [N, H]. Only attention ever sees padding."""

from typing import Any

from torch import Tensor

from models.runtime.kernels import attention
from models.runtime.layout import Layout

Stock = Any
"""A module of `transformers.models.lxmert`, which holds the weights."""


def _attend(heads: Stock, rows: Tensor, layout: Layout, context: Tensor, context_layout: Layout) -> Tensor:
    def split(padded: Tensor) -> Tensor:
        return padded.unflatten(2, (heads.num_attention_heads, -1)).transpose(1, 2)

    attended = attention(
        split(layout.pad(heads.query(rows))),
        split(context_layout.pad(heads.key(context))),
        split(context_layout.pad(heads.value(context))),
        context_layout.mask,
        dropout_p=heads.dropout.p if heads.training else 0.0,
    )
    return layout.unpad(attended.flatten(2))


def _self_block(block: Stock, expand: Stock, contract: Stock, rows: Tensor, layout: Layout) -> Tensor:
    rows = block.output(_attend(block.self, rows, layout, rows, layout), rows)
    return contract(expand(rows), rows)


def encode_alone(layers: Stock, rows: Tensor, layout: Layout) -> Tensor:
    """The language encoder or the object encoder."""
    for layer in layers:
        rows = _self_block(layer.attention, layer.intermediate, layer.output, rows, layout)
    return rows


def encode_together(
    layers: Stock, words: Tensor, word_layout: Layout, regions: Tensor, region_layout: Layout
) -> Tensor:
    """The cross-modal encoder's language output. Nothing reads the last layer's visual half, so it is skipped."""
    for layer in layers:
        cross = layer.visual_attention
        read = cross.output(_attend(cross.att, words, word_layout, regions, region_layout), words)
        if layer is not layers[-1]:
            regions = cross.output(_attend(cross.att, regions, region_layout, words, word_layout), regions)
            regions = _self_block(layer.visn_self_att, layer.visn_inter, layer.visn_output, regions, region_layout)
        words = _self_block(layer.lang_self_att, layer.lang_inter, layer.lang_output, read, word_layout)
    return words
