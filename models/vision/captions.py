"""The paper's `query`: BLIP captions the parts of the crop that bear on the question, and the LLM reads them."""

from functools import cached_property
from pathlib import Path
from typing import Any
from zlib import crc32

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoProcessor, BlipForConditionalGeneration, BlipForImageTextRetrieval

from models.batching import Batched, call
from models.llm.base import LLM, Request
from models.llm.prompt import first_line, read_template, without
from models.runtime.hub import FrozenModel, load_pretrained
from models.vision.base import ImageModel, Prediction, VisionRequest
from models.vision.images import Crop
from vqa_core.record import Usage

GRADCAM_LAYER, PATCHES, TOP_K, MAX_CAPTION_TOKENS = 7, 20, 50, 20
"""The settings of Plug-and-Play VQA, whose captioning CodeVQA adopts."""


class PatchRelevance(FrozenModel):
    """Grad-CAM on the cross-attention of BLIP's image-text matching model."""

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        with torch.inference_mode(False):
            model = self.on_device(load_pretrained(BlipForImageTextRetrieval, self.name))
        return model, load_pretrained(AutoProcessor, self.name)

    def encode(self, images: list[Image]) -> Tensor:
        model, processor = self.parts
        return model.vision_model(processor(images=images, return_tensors="pt").pixel_values.to(self.device))[0]

    def weigh(self, seen: Tensor, question: str) -> Tensor:
        """How much each patch [P] speaks for a match with the question."""
        (model, processor), self.has_answered = self.parts, True
        attention, maps = model.text_encoder.encoder.layer[: GRADCAM_LAYER + 1][-1].crossattention.self, []
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(self.device.type, enabled=False),  # in fp16, unscaled gradients underflow
            attention.register_forward_hook(lambda _, __, output: maps.append(output[1])),
        ):
            ids = processor.tokenizer(question, truncation=True, return_tensors="pt").input_ids.to(self.device)
            # It was trained with [ENC], the last of its vocabulary, where transformers' tokenizer puts [CLS].
            ids[:, 0] = model.config.text_config.vocab_size - 1
            states = model.text_encoder(ids, encoder_hidden_states=seen[None].float().clone().requires_grad_())[0]
            (gradient,) = torch.autograd.grad(model.itm_head(states[0, 0])[1], maps[0])
        return (maps[0].detach() * gradient.clamp(min=0))[0, :, 1:-1, 1:].mean(0).sum(0).float()


class CaptionAnswerer(ImageModel):
    """Each of the `captions` describes a few patches, drawn by their relevance to the question."""

    schema = list[str]

    def __init__(self, name: str, relevance: PatchRelevance, llm: LLM, captions: int, seed: int, **options: Any):
        super().__init__(name, **options)
        self.relevance, self.llm, self.captions, self.seed = relevance, llm, captions, seed
        self.template = read_template(Path(__file__).with_name("read_captions.toml"))

    def follow(self, device: torch.device, dtype: torch.dtype) -> None:
        super().follow(device, dtype)
        self.relevance.follow(self.device, dtype)

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        return self.load(BlipForConditionalGeneration), load_pretrained(AutoProcessor, self.name)

    def ask(self, crop: Crop, question: str, usage: Usage) -> Batched[Prediction]:
        captions, reading = (yield from call(self.work, VisionRequest(crop, question.lower()))), self.template
        prompt = reading.fill(without(question, reading.examples), captions=". ".join(captions), question=question)
        return Prediction(first_line((yield from self.llm.ask(Request(prompt, max_tokens=10), usage))).rstrip("."), 1.0)

    def encode(self, images: list[Image]) -> list[tuple[Tensor, Tensor]]:
        model, processor = self.parts
        pixels = processor(images=images, return_tensors="pt").pixel_values.to(self.device, self.dtype)
        return list(zip(model.vision_model(pixels)[0], self.relevance.encode(images), strict=True))

    def compute(self, requests: list[VisionRequest]) -> list[list[str]]:
        results = {
            i: self._caption(seen[0], seen[1], requests[i].text)
            for seen, indices in self.by_crop(requests)
            for i in indices
        }
        return [results[index] for index in range(len(requests))]

    def _caption(self, patches: Tensor, matched: Tensor, question: str) -> list[str]:
        model, processor = self.parts
        config = model.config.text_config
        weights = self.relevance.weigh(matched, question).to(self.device) + 1e-9
        start = processor.tokenizer("a picture of", return_tensors="pt").input_ids[:, :-1].to(self.device)
        start[:, 0] = config.bos_token_id
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(crc32(f"{self.seed} {question}".encode()))
            drawn = weights.expand(self.captions, -1).multinomial(min(PATCHES, len(weights))).sort().values
            tokens = model.text_decoder.generate(
                start.expand(self.captions, -1),
                encoder_hidden_states=patches[drawn + 1],
                eos_token_id=config.sep_token_id,
                pad_token_id=config.pad_token_id,
                max_new_tokens=MAX_CAPTION_TOKENS,
                do_sample=True,
                top_k=TOP_K,
            )
        return processor.batch_decode(tokens[:, start.shape[1] :], skip_special_tokens=True)
