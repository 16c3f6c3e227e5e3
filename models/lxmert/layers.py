"""transformers' own LXMERT layers, applied to packed rows [N, H]. Only attention ever sees padding."""

from collections.abc import Sequence

from torch import Tensor
from transformers.models.lxmert.modeling_lxmert import (
    LxmertAttention,
    LxmertCrossAttentionLayer,
    LxmertIntermediate,
    LxmertLayer,
    LxmertOutput,
    LxmertSelfAttentionLayer,
    LxmertXLayer,
)

from models.runtime.kernels import attention
from models.runtime.layout import Layout


def encode_alone(layers: Sequence[LxmertLayer], rows: Tensor, layout: Layout) -> Tensor:
    """Runs the language encoder or the object encoder, from `rows` [N, H] to [N, H]."""
    for layer in layers:
        rows = _self_block(layer.attention, layer.intermediate, layer.output, rows, layout)
    return rows


def encode_together(
    layers: Sequence[LxmertXLayer], words: Tensor, word_layout: Layout, regions: Tensor, region_layout: Layout
) -> Tensor:
    """Runs the cross-modal encoder on `words` [N, H] and `regions` [R, H], and returns the words' states [N, H].

    Nothing reads the last layer's visual half, so it is skipped.
    """
    for layer in layers:
        attended_words = _cross_block(layer.visual_attention, words, word_layout, regions, region_layout)
        if layer is not layers[-1]:
            regions = _cross_block(layer.visual_attention, regions, region_layout, words, word_layout)
            regions = _self_block(layer.visn_self_att, layer.visn_inter, layer.visn_output, regions, region_layout)
        words = _self_block(layer.lang_self_att, layer.lang_inter, layer.lang_output, attended_words, word_layout)
    return words


def _self_block(
    block: LxmertSelfAttentionLayer, expand: LxmertIntermediate, contract: LxmertOutput, rows: Tensor, layout: Layout
) -> Tensor:
    """Applies self-attention and then the feed-forward layers to `rows` [N, H]."""
    attended = _attend(block.self, rows, layout, rows, layout)
    rows = block.output(attended, rows)
    return contract(expand(rows), rows)


def _cross_block(
    block: LxmertCrossAttentionLayer, rows: Tensor, layout: Layout, context: Tensor, context_layout: Layout
) -> Tensor:
    """Applies attention from `rows` [N, H] to the other modality's `context` [M, H], with its residual connection."""
    attended = _attend(block.att, rows, layout, context, context_layout)
    return block.output(attended, rows)


def _attend(heads: LxmertAttention, rows: Tensor, layout: Layout, context: Tensor, context_layout: Layout) -> Tensor:
    """Returns the multi-head attention [N, H] of `rows` [N, H] over `context` [M, H], within each sequence."""

    def split_heads(padded: Tensor) -> Tensor:
        return padded.unflatten(2, (heads.num_attention_heads, -1)).transpose(1, 2)

    attended = attention(
        split_heads(layout.pad(heads.query(rows))),
        split_heads(context_layout.pad(heads.key(context))),
        split_heads(context_layout.pad(heads.value(context))),
        context_layout.mask,
        dropout_p=heads.dropout.p if heads.training else 0.0,
    )
    return layout.unpad(attended.flatten(2))
