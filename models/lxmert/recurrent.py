"""The soft-logic executor: LXMERT reads the question again with the regions that each step selected."""

from collections.abc import Callable
from contextlib import nullcontext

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
    """LXMERT with one more pass for each step of a program that selects regions.

    `lxmert` and `answer_head` have the weights and names of `LxmertForQuestionAnswering`. The `recurrence` is one of:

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
        self._encode_alone: Encoder = encode_alone
        self._encode_together: Encoder = encode_together
        self.is_compiled = False

    def compile_passes(self) -> None:
        """Compiles the encoders, once for all shapes of static batches. On a GPU, each shape is a CUDA graph."""
        self._encode_alone = torch.compile(encode_alone, mode="reduce-overhead", dynamic=True)
        self._encode_together = torch.compile(encode_together, mode="reduce-overhead", dynamic=True)
        self.is_compiled = True

    def freeze(self, dtype: torch.dtype) -> None:
        """Converts the weights to `dtype` and lays them out for a CPU. The model can then no longer be trained.

        Otherwise autocast would convert each weight, and oneDNN lay it out, in every pass.
        """
        self.requires_grad_(False).to(dtype)
        pack_linears(self.lxmert.encoder)

    def forward(self, batch: PackedBatch) -> Tensor:
        """Returns the answers' logits [B, answers]."""
        if self.is_compiled:  # the graphs' outputs must last until the next batch
            torch.compiler.cudagraph_mark_step_begin()
        with nullcontext() if self.is_compiled else fastest_linear(self.nothing_found, self.lxmert.config.hidden_size):
            state = self._run_passes(batch)
        first_tokens = state[batch.first_tokens]
        pooled = self.lxmert.pooler(first_tokens[:, None])
        return self.answer_head(pooled)

    def _run_passes(self, batch: PackedBatch) -> Tensor:
        """Returns the language state [N, H] after each question's last pass."""
        encoder = self.lxmert.encoder
        state = self._embed_words(batch)
        all_regions = self._embed_regions(batch)
        passes = batch.passes[:1] if self.recurrence == "none" else batch.passes
        for index, step in enumerate(passes):
            is_gated = self.recurrence == "gated" and index > 0
            words = state[: step.words.rows]
            views = all_regions.index_select(0, step.view_rows)
            if not is_gated:
                words = self._encode_alone(encoder.layer, words, step.words)
                views = self._encode_alone(encoder.r_layers, views, step.views)
            if self.recurrence == "gated" and index == 0:  # the later passes select from the encoded regions
                encoded = views.index_select(0, batch.encoded_rows).to(all_regions)
                nothing_found = all_regions[-1:]
                all_regions = torch.cat([encoded, nothing_found])

            regions = views.index_select(0, step.region_rows)
            updated = self._encode_together(encoder.x_layers, words, step.words, regions, step.regions)
            if is_gated:
                updated = words + self.gate * (updated - words)
            state = torch.cat([updated[: step.live], state[step.live :]])
        return state

    def _embed_words(self, batch: PackedBatch) -> Tensor:
        """Returns the word pieces' embeddings [N, H]."""
        stock = self.lxmert.embeddings
        summed = (
            stock.word_embeddings(batch.tokens)
            + stock.position_embeddings(batch.positions)
            + stock.token_type_embeddings(torch.zeros_like(batch.tokens))
        )
        return stock.dropout(stock.LayerNorm(summed))

    def _embed_regions(self, batch: PackedBatch) -> Tensor:
        """Returns [R + 1, H]: the regions' embeddings, then that of "nothing found", whose box is the whole image."""
        embed = self.lxmert.encoder.visn_fc
        # The box (0, 0, 1, 1) is made on the device, since a copy from the host would wait for the GPU.
        whole_image = (torch.arange(4, device=batch.boxes.device) >= 2).to(batch.boxes)[None]
        return torch.cat([embed(batch.features, batch.boxes), embed(self.nothing_found, whole_image)])
