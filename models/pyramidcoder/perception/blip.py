"""`query` by a VQA model."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoProcessor, BlipForQuestionAnswering

from models.hub import load_pretrained
from models.pyramidcoder.perception.base import Look, Picture, Reading, VisionModel
from models.pyramidcoder.plans import Plan, call
from vqa_core.record import Usage

MAX_ANSWER_TOKENS = 10


class BlipAnswerer(VisionModel):
    schema = Reading

    @cached_property
    def model(self) -> Any:
        return self.load(BlipForQuestionAnswering)

    @cached_property
    def processor(self) -> Any:
        return load_pretrained(AutoProcessor, self.name)

    def answer(self, picture: Picture, question: str, usage: Usage) -> Plan[Reading]:
        return call(self.work, Look(picture, question.lower()))

    def choose(self, picture: Picture, question: str, options: tuple[str, ...]) -> Plan[Reading]:
        """The likeliest option. Its confidence is its share of theirs."""
        return call(self.work, Look(picture, question.lower(), options))

    def encode(self, images: list[Image]) -> list[Tensor]:
        pixels = self.processor(images=images, return_tensors="pt").pixel_values
        return [states.clone() for states in self.model.vision_model(pixels.to(self.device, self.dtype))[0]]

    def compute(self, looks: list[Look]) -> list[Reading]:
        states: dict[int, Tensor] = {}
        for seen, indices in self.by_picture(looks):
            ids, mask = self._tokens([looks[index].text for index in indices])
            # One image for the whole batch, so that its keys and values are computed once.
            read = self.model.text_encoder(ids, attention_mask=mask, encoder_hidden_states=seen[None])[0]
            states.update((index, row[real.bool()]) for index, row, real in zip(indices, read, mask, strict=True))
        # The decoder ignores its cross-attention mask, so only questions of one length can share a batch.
        alike = defaultdict(list)
        written: dict[int, Reading] = {}
        for index, look in enumerate(looks):
            if not look.options:
                alike[len(states[index])].append(index)
        for indices in alike.values():
            written |= dict(zip(indices, self._write(torch.stack([states[index] for index in indices])), strict=True))
        return [written.get(index) or self._rank(states[index], look.options) for index, look in enumerate(looks)]

    def _tokens(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        tokens = self.processor.tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(self.device)
        return tokens.input_ids, tokens.attention_mask

    def _write(self, questions: Tensor) -> list[Reading]:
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
        chances = _chances(torch.stack(result.logits, 1), tokens, tokens != config.pad_token_id)
        return list(map(Reading, self.processor.batch_decode(tokens, skip_special_tokens=True), chances.tolist()))

    def _rank(self, question: Tensor, options: tuple[str, ...]) -> Reading:
        ids, mask = self._tokens(list(options))
        ids[:, 0] = self.model.config.text_config.bos_token_id
        logits = self.model.text_decoder(ids[:, :-1], encoder_hidden_states=question[None], use_cache=False).logits
        chances = _chances(logits, ids[:, 1:], mask[:, 1:])
        return Reading(options[int(chances.argmax())], float(chances.max() / chances.sum()))


def _chances(logits: Tensor, tokens: Tensor, is_token: Tensor) -> Tensor:
    """The probability [B] of each row of `tokens` [B, T]."""
    return (logits.float().log_softmax(-1).gather(2, tokens[..., None])[..., 0] * is_token).sum(1).double().exp()
