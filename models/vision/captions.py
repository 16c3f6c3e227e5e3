"""The paper's `query`: BLIP captions the parts of the crop that bear on the question, and the LLM reads them."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoProcessor, BlipForConditionalGeneration, BlipForImageTextRetrieval, BlipProcessor

from models.batching import Batched, call
from models.llm.base import LLM, Request
from models.llm.prompt import first_line, read_template, without
from models.runtime.hub import FrozenModel, load_pretrained
from models.vision.base import ImageModel, Prediction, VisionRequest
from models.vision.images import Crop
from vqa_core.record import Usage

# The settings of Plug-and-Play VQA, whose captioning CodeVQA adopts.
GRADCAM_LAYER = 7
PATCHES_PER_CAPTION = 20
TOP_K = 50
MAX_CAPTION_TOKENS = 20


class _Patches(NamedTuple):
    """An image's states [1 + P, H] in each of the two models. The first row stands for the whole image."""

    for_captions: Tensor
    for_relevance: Tensor


class PatchRelevance(FrozenModel):
    """Grad-CAM on the cross-attention of BLIP's image-text matching model."""

    @cached_property
    def parts(self) -> tuple[BlipForImageTextRetrieval, BlipProcessor]:
        """The model and its processor. The model stays in fp32 with stock layers, since gradients go through it."""
        with torch.inference_mode(False):
            model = self.on_device(load_pretrained(BlipForImageTextRetrieval, self.name))
        return model, load_pretrained(AutoProcessor, self.name)

    def encode(self, images: list[Image]) -> Tensor:
        """Returns the images' states [B, 1 + P, H]."""
        model, processor = self.parts
        pixels = processor(images=images, return_tensors="pt").pixel_values.to(self.device)
        return model.vision_model(pixels)[0]

    def weigh(self, image: Tensor, question: str) -> Tensor:
        """Returns how much each patch [P] of an encoded image speaks for a match with the question."""
        model, processor = self.parts
        self.has_answered = True
        layers = model.text_encoder.encoder.layer
        attention = layers[min(GRADCAM_LAYER, len(layers) - 1)].crossattention.self
        maps: list[Tensor] = []
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(self.device.type, enabled=False),  # in fp16, unscaled gradients underflow
            attention.register_forward_hook(lambda _, __, output: maps.append(output[1])),
        ):
            ids = processor.tokenizer(question, truncation=True, return_tensors="pt").input_ids.to(self.device)
            # It was trained with [ENC], the last of its vocabulary, where transformers' tokenizer puts [CLS].
            ids[:, 0] = model.config.text_config.vocab_size - 1
            patches = image[None].float().clone().requires_grad_()
            states = model.text_encoder(ids, encoder_hidden_states=patches)[0]
            match_logit = model.itm_head(states[0, 0])[1]
            (gradient,) = torch.autograd.grad(match_logit, maps[0])
        relevance = maps[0].detach() * gradient.clamp(min=0)
        of_words = relevance[0, :, 1:-1, 1:]  # [heads, words, P], without the special tokens of either side
        return of_words.mean(0).sum(0).float()


class CaptionAnswerer(ImageModel):
    """Has the `llm` answer from so many `captions`, each of a few patches drawn by their relevance to the question."""

    schema = list[str]

    def __init__(
        self, name: str, relevance: PatchRelevance, llm: LLM, captions: int, seed: int, device: str | None = None
    ) -> None:
        super().__init__(name, device=device)
        self.relevance = relevance
        self.llm = llm
        self.captions = captions
        self.seed = seed
        self.template = read_template(Path(__file__).with_name("read_captions.toml"))

    def follow(self, device: torch.device, dtype: torch.dtype) -> None:
        super().follow(device, dtype)
        self.relevance.follow(self.device, dtype)

    @cached_property
    def parts(self) -> tuple[BlipForConditionalGeneration, BlipProcessor]:
        """The captioner and its processor, loaded at the first use."""
        return self.load(BlipForConditionalGeneration), load_pretrained(AutoProcessor, self.name)

    def ask(self, crop: Crop, question: str, usage: Usage) -> Batched[Prediction]:
        """Returns the LLM's answer from captions of the crop. It has no probability."""
        captions = yield from call(self.work, VisionRequest(crop, question.lower()))
        examples = without(question, self.template.examples)
        prompt = self.template.fill(examples, captions=". ".join(captions), question=question)
        reply = yield from self.llm.ask(Request(prompt, max_tokens=10), usage)
        return Prediction(first_line(reply).rstrip("."), 1.0)

    def encode(self, images: list[Image]) -> list[_Patches]:
        model, processor = self.parts
        pixels = processor(images=images, return_tensors="pt").pixel_values.to(self.device, self.dtype)
        return list(map(_Patches, model.vision_model(pixels)[0], self.relevance.encode(images)))

    def compute(self, requests: list[VisionRequest]) -> list[list[str]]:
        results = {}
        for patches, indices in self.by_crop(requests):
            for index in indices:
                results[index] = self._caption(patches, requests[index].text)
        return [results[index] for index in range(len(requests))]

    def _caption(self, patches: _Patches, question: str) -> list[str]:
        """Samples the captions for one question. They are seeded by it, so its batch does not change them."""
        model, processor = self.parts
        config = model.config.text_config
        weights = self.relevance.weigh(patches.for_relevance, question).to(self.device) + 1e-9
        start = processor.tokenizer("a picture of", return_tensors="pt").input_ids[:, :-1].to(self.device)
        start[:, 0] = config.bos_token_id
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(crc32(f"{self.seed} {question}".encode()))
            count = min(PATCHES_PER_CAPTION, len(weights))
            drawn = weights.expand(self.captions, -1).multinomial(count).sort().values
            tokens = model.text_decoder.generate(
                start.expand(self.captions, -1),
                encoder_hidden_states=patches.for_captions[drawn + 1],
                eos_token_id=config.sep_token_id,
                pad_token_id=config.pad_token_id,
                max_new_tokens=MAX_CAPTION_TOKENS,
                do_sample=True,
                top_k=TOP_K,
            )
        return processor.batch_decode(tokens[:, start.shape[1] :], skip_special_tokens=True)
