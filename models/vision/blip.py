"""BLIP, fine-tuned for VQA."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoProcessor, BlipForQuestionAnswering

from models.hub import load_pretrained
from models.vision.base import Prediction, VisionModel, VisionRequest, best_option

MAX_ANSWER_TOKENS = 10


class Blip(VisionModel):
    @cached_property
    def model(self) -> Any:
        return self.load(BlipForQuestionAnswering)

    @cached_property
    def processor(self) -> Any:
        return load_pretrained(AutoProcessor, self.name)

    def encode(self, images: list[Image]) -> list[Tensor]:
        pixels = self.processor(images=images, return_tensors="pt").pixel_values
        return [states.clone() for states in self.model.vision_model(pixels.to(self.device, self.dtype))[0]]

    def compute(self, requests: list[VisionRequest]) -> list[Prediction]:
        states: dict[int, Tensor] = {}
        for seen, indices in self.by_crop(requests):
            ids, mask = self._tokens([requests[index].text.lower() for index in indices])
            # One image for the whole batch, so that its keys and values are computed once.
            read = self.model.text_encoder(ids, attention_mask=mask, encoder_hidden_states=seen[None])[0]
            states.update((index, row[real.bool()]) for index, row, real in zip(indices, read, mask, strict=True))
        # The decoder ignores its cross-attention mask, so only questions of one length can share a batch.
        alike = defaultdict(list)
        decoded: dict[int, Prediction] = {}
        for index, request in enumerate(requests):
            if not request.options:
                alike[len(states[index])].append(index)
        for indices in alike.values():
            decoded |= dict(
                zip(indices, self._generate(torch.stack([states[index] for index in indices])), strict=True)
            )
        return [
            decoded.get(index) or self._rank(states[index], request.options) for index, request in enumerate(requests)
        ]

    def _tokens(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        tokens = self.processor.tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(self.device)
        return tokens.input_ids, tokens.attention_mask

    def _generate(self, questions: Tensor) -> list[Prediction]:
        config, decoder = self.model.config.text_config, self.model.text_decoder
        result = decoder.generate(
            torch.full((len(questions), 1), config.bos_token_id, device=self.device),
            encoder_hidden_states=questions,
            eos_token_id=config.sep_token_id,
            pad_token_id=config.pad_token_id,
            max_new_tokens=MAX_ANSWER_TOKENS,
            return_dict_in_generate=True,
            output_logits=True,
        )
        tokens = result.sequences[:, 1:]
        probs = _log_probs(torch.stack(result.logits, 1), tokens, tokens != config.pad_token_id).exp()
        return list(map(Prediction, self.processor.batch_decode(tokens, skip_special_tokens=True), probs.tolist()))

    def _rank(self, question: Tensor, options: tuple[str, ...]) -> Prediction:
        ids, mask = self._tokens(list(options))
        ids[:, 0] = self.model.config.text_config.bos_token_id
        logits = self.model.text_decoder(ids[:, :-1], encoder_hidden_states=question[None], use_cache=False).logits
        return best_option(options, _log_probs(logits, ids[:, 1:], mask[:, 1:]).tolist())


def _log_probs(logits: Tensor, tokens: Tensor, is_token: Tensor) -> Tensor:
    """That of each row of `tokens` [B, T], in float64 on the CPU."""
    return (logits.float().log_softmax(-1).gather(2, tokens[..., None])[..., 0] * is_token).sum(1).cpu().double()
