"""SigLIP, which says how well a picture matches a caption."""

from functools import cached_property

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoProcessor, PreTrainedModel, ProcessorMixin

from models.batching import Batched, call
from models.runtime.hub import load_pretrained
from models.vision.base import ImageModel, VisionRequest
from models.vision.images import Crop


class CropMatcher(ImageModel):
    """Scores crops against captions, by the scaled cosine of their embeddings."""

    schema = float

    @cached_property
    def parts(self) -> tuple[PreTrainedModel, ProcessorMixin]:
        """The model and its processor, loaded at the first use."""
        return self.load(AutoModel), load_pretrained(AutoProcessor, self.name)

    def match(self, crop: Crop, caption: str) -> Batched[float]:
        """Returns SigLIP's logit without its bias, which is good only for comparing crops under one caption."""
        return call(self.work, VisionRequest(crop, caption.lower()))

    def encode(self, images: list[Image]) -> list[Tensor]:
        """Returns each image's embedding [D], of unit length."""
        model, processor = self.parts
        pixels = processor(images=images, return_tensors="pt").pixel_values.to(self.device, self.dtype)
        return list(normalize(model.get_image_features(pixels).pooler_output.float()))

    def _embed(self, captions: list[str]) -> dict[str, Tensor]:
        """Returns each caption's embedding [D], of unit length. Captions are padded as in SigLIP's training."""
        model, processor = self.parts
        length = model.config.text_config.max_position_embeddings
        tokens = processor.tokenizer(captions, padding="max_length", max_length=length, truncation=True)
        embedded = model.get_text_features(torch.tensor(tokens.input_ids, device=self.device)).pooler_output
        return dict(zip(captions, normalize(embedded.float()), strict=True))

    def compute(self, requests: list[VisionRequest]) -> list[float]:
        model, _ = self.parts
        captions = self._embed(list(dict.fromkeys(request.text for request in requests)))
        scale = float(model.logit_scale.float().exp())
        logits = {}
        for image, indices in self.by_crop(requests):
            for index in indices:
                logits[index] = scale * float(image @ captions[requests[index].text])
        return [logits[index] for index in range(len(requests))]
