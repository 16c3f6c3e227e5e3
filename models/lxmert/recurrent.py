"""The soft-logic executor: LXMERT reads the question again with the regions that each step selected."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from transformers import LxmertConfig, LxmertModel
from transformers.models.lxmert.modeling_lxmert import LxmertVisualAnswerHead

from models.lxmert.layers import encode_alone, encode_together
from models.lxmert.packing import PackedBatch
from models.runtime.kernels import fastest_linear, pack_linears

RECURRENCES = ("none", "paper", "gated")
Encoder = Callable[..., Tensor]


class RecurrentLxmert(nn.Module):
    """`lxmert` and `answer_head` have the weights and names of `LxmertForQuestionAnswering`.

    - `none`: plain LXMERT, one pass over all regions.
    - `paper`: equation 10. Each later step sends the language state and its regions through the whole encoder.
    - `gated`: later steps use the cross-modal layers alone, on the regions as the first pass encoded them.
      A gate that starts at zero lets their change in, so training starts at plain LXMERT.
    """

    def __init__(self, config: LxmertConfig, *, answers: int, recurrence: str) -> None:
        super().__init__()
        self.recurrence = recurrence
        self.lxmert = LxmertModel(config)
        self.answer_head = LxmertVisualAnswerHead(config, answers)
        self.nothing_found = nn.Parameter(torch.randn(1, config.visual_feat_dim) * config.initializer_range)
        if recurrence == "gated":
            self.gate = nn.Parameter(torch.zeros(config.hidden_size))
        last = self.lxmert.encoder.x_layers[-1]
        for unused in (last.visn_self_att, last.visn_inter, last.visn_output):
            unused.requires_grad_(False)
        self._encoders: tuple[Encoder, Encoder] = encode_alone, encode_together
        self.is_compiled = False

    def compile_passes(self) -> None:
        """For static batches. The encoders are compiled once for all shapes. On a GPU, each shape is a CUDA graph."""
        compiled = partial(torch.compile, mode="reduce-overhead", dynamic=True)
        self._encoders, self.is_compiled = (compiled(encode_alone), compiled(encode_together)), True

    def freeze(self, dtype: torch.dtype) -> None:
        """For evaluation alone, on a CPU. Autocast would convert each weight, and oneDNN lay it out, in every pass."""
        pack_linears(self.requires_grad_(False).to(dtype).lxmert.encoder)

    def _embed_words(self, batch: PackedBatch) -> Tensor:
        stock = self.lxmert.embeddings
        summed = (
            stock.word_embeddings(batch.tokens)
            + stock.position_embeddings(batch.positions)
            + stock.token_type_embeddings(torch.zeros_like(batch.tokens))
        )
        return stock.dropout(stock.LayerNorm(summed))

    def _embed_regions(self, batch: PackedBatch) -> Tensor:
        """[R + 1, H]: the batch's regions, then "nothing found", whose box is the whole image."""
        embed = self.lxmert.encoder.visn_fc
        whole_image = (torch.arange(4, device=batch.boxes.device) >= 2).to(batch.boxes)[None]
        return torch.cat([embed(batch.features, batch.boxes), embed(self.nothing_found, whole_image)])

    def forward(self, batch: PackedBatch) -> Tensor:
        """Scores of the answers, [B, answers]."""
        if self.is_compiled:  # the graphs' outputs must last until the next batch
            torch.compiler.cudagraph_mark_step_begin()
        with nullcontext() if self.is_compiled else fastest_linear(self.nothing_found, self.lxmert.config.hidden_size):
            state = self._read(batch)
        return self.answer_head(self.lxmert.pooler(state[batch.first_tokens][:, None]))

    def _read(self, batch: PackedBatch) -> Tensor:
        """The language state after each question's last pass, [N, H]."""
        encoder, (alone, together) = self.lxmert.encoder, self._encoders
        state, table = self._embed_words(batch), self._embed_regions(batch)
        for index, step in enumerate(batch.passes[:1] if self.recurrence == "none" else batch.passes):
            words, views = state[: step.words.rows], table.index_select(0, step.view_rows)
            is_gated = self.recurrence == "gated" and index > 0
            if not is_gated:
                words, views = alone(encoder.layer, words, step.words), alone(encoder.r_layers, views, step.views)
            if self.recurrence == "gated" and index == 0:
                table = torch.cat([views.index_select(0, batch.encoded_rows).to(table), table[-1:]])
            read = together(encoder.x_layers, words, step.words, views.index_select(0, step.region_rows), step.regions)
            read = words + self.gate * (read - words) if is_gated else read
            state = torch.cat([read[: step.live], state[step.live :]])
        return state
