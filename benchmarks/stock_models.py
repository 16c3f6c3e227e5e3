"""The frozen models on the stock layers. A crop is encoded once, and all that is asked of it is a batch."""

from collections import defaultdict
from functools import cached_property, partial
from itertools import chain, groupby
from math import inf
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForZeroShotObjectDetection, AutoProcessor

from benchmarks.stock_llm import CopyingEngine
from models.llm.engine import Engine
from models.llm.local import LocalLLM
from models.runtime.hub import FrozenModel, load_pretrained
from models.vision.base import Prediction, VisionRequest, best_option
from models.vision.blip import MAX_ANSWER_TOKENS, RANKED, Blip
from models.vision.owl import OwlDetector


class Stock(FrozenModel):
    """Loads a model as transformers has it, with none of our kernels."""

    def load(self, loader: Any, **options: Any) -> Any:
        return load_pretrained(loader, self.name, dtype=self.dtype, **options).to(self.device)


class StockLLM(Stock, LocalLLM):
    @cached_property
    def engine(self) -> Engine:
        return CopyingEngine(self.load(AutoModelForCausalLM), self.device)


class StockOwl(Stock, OwlDetector):
    @cached_property
    def parts(self) -> tuple[Any, Any]:
        """The model and its processor. On a CPU in bf16, eager attention is the faster."""
        attention = "eager" if self.device.type == "cpu" and self.dtype == torch.bfloat16 else None
        model = self.load(AutoModelForZeroShotObjectDetection, attn_implementation=attention)
        return model, load_pretrained(AutoProcessor, self.name)


class StockBlip(Stock, Blip):
    def encode(self, images: list[Image]) -> list[Tensor]:
        pixels = self.processor(images=images, return_tensors="pt").pixel_values
        return [*self.model.vision_model(pixels.to(self.device, self.dtype))[0]]

    def _encode_questions(self, questions: list[str], seen: Tensor) -> list[Tensor]:
        ids, mask = self._tokens(questions)
        read = self.model.text_encoder(ids, attention_mask=mask, encoder_hidden_states=seen[None])[0]
        return [row[real.bool()] for row, real in zip(read, mask, strict=True)]

    def compute(self, requests: list[VisionRequest]) -> list[Prediction]:
        states = self._read(requests)
        # The decoder ignores its cross-attention mask, so only questions of one length can share a batch.
        alike = defaultdict(list)
        for index, request in enumerate(requests):
            alike[len(states[index]), bool(request.options)].append(index)
        decoded: dict[int, Prediction] = {}
        for (_, has_options), indices in alike.items():
            questions = torch.stack([states[index] for index in indices])
            options = [requests[index].options for index in indices]
            found = self._rank_alike(questions, options) if has_options else self._generate_alike(questions)
            decoded.update(zip(indices, found, strict=True))
        return [decoded[index] for index in range(len(requests))]

    def _tokens(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        tokens = self.processor.tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(self.device)
        return tokens.input_ids, tokens.attention_mask

    def _generate_alike(self, questions: Tensor) -> list[Prediction]:
        """Answers encoded questions of one length, [B, T, D]."""
        config = self.model.config.text_config
        result = self.model.text_decoder.generate(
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
        texts = self.processor.batch_decode(tokens, skip_special_tokens=True)
        return [Prediction(text.replace(" ' ", "'"), prob) for text, prob in zip(texts, probs.tolist(), strict=True)]

    def _rank_alike(self, questions: Tensor, options: list[tuple[str, ...]]) -> list[Prediction]:
        """Chooses for questions of one length. Only the options with the likeliest first tokens are scored whole."""
        distinct = {option: row for row, option in enumerate(dict.fromkeys(chain(*options)))}
        ids, mask = self._tokens(list(distinct))
        ids[:, 0] = self.model.config.text_config.bos_token_id
        decode = partial(self.model.text_decoder, use_cache=False)
        first = decode(ids[:1, :1].expand(len(questions), 1), encoder_hidden_states=questions).logits[:, 0]
        read = []
        for asker, (logits, offered) in enumerate(zip(first, options, strict=True)):
            rows = torch.tensor([distinct[option] for option in offered], device=self.device)
            places = logits[ids[rows, 1]].topk(min(RANKED, len(rows))).indices.tolist()
            read += [(asker, place, distinct[offered[place]]) for place in places]
        log_probs = [[-inf] * len(offered) for offered in options]
        lengths = mask.sum(1).tolist()
        for length, group in groupby(sorted(read, key=lambda each: lengths[each[2]]), lambda each: lengths[each[2]]):
            askers, places, chosen = map(list, zip(*group, strict=True))
            tokens = ids[chosen, :length]
            logits = decode(tokens[:, :-1], encoder_hidden_states=questions[askers]).logits
            scores = _log_probs(logits, tokens[:, 1:], mask[chosen, 1:length]).tolist()
            for asker, place, score in zip(askers, places, scores, strict=True):
                log_probs[asker][place] = score
        return list(map(best_option, options, log_probs))


def _log_probs(logits: Tensor, tokens: Tensor, is_token: Tensor) -> Tensor:
    """Returns the log-probability of each row of `tokens` [B, T], in float64 on the CPU."""
    return (logits.float().log_softmax(-1).gather(2, tokens[..., None])[..., 0] * is_token).sum(1).cpu().double()
