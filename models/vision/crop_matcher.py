"""SigLIP, which says how well a picture matches a caption."""

from functools import cached_property
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoProcessor

from models.batching import Batched, call
from models.runtime.hub import load_pretrained
from models.vision.base import ImageModel, VisionRequest
from models.vision.images import Crop


class CropMatcher(ImageModel):
    schema = float

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        return self.load(AutoModel), load_pretrained(AutoProcessor, self.name)

    def match(self, crop: Crop, caption: str) -> Batched[float]:
        """Returns a logit, which is good only for comparing crops under one caption."""
        return call(self.work, VisionRequest(crop, caption.lower()))

    def encode(self, images: list[Image]) -> list[Tensor]:
        model, processor = self.parts
        pixels = processor(images=images, return_tensors="pt").pixel_values.to(self.device, self.dtype)
        return list(normalize(model.get_image_features(pixels).pooler_output.float()))

    def _embed(self, captions: list[str]) -> dict[str, Tensor]:
        """SigLIP was trained on captions that are padded to its full length."""
        model, processor = self.parts
        length = model.config.text_config.max_position_embeddings
        tokens = processor.tokenizer(captions, padding="max_length", max_length=length, truncation=True)
        embedded = model.get_text_features(torch.tensor(tokens.input_ids, device=self.device)).pooler_output
        return dict(zip(captions, normalize(embedded.float()), strict=True))

    def compute(self, requests: list[VisionRequest]) -> list[float]:
        captions = self._embed(list(dict.fromkeys(request.text for request in requests)))
        scale = float(self.parts[0].logit_scale.float().exp())
        logits: dict[int, float] = {}
        for image, indices in self.by_crop(requests):
            logits |= {index: scale * float(image @ captions[requests[index].text]) for index in indices}
        return [logits[index] for index in range(len(requests))]
