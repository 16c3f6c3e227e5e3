"""OWL-ViT and OWLv2, which find any phrase. An image is encoded once for all phrases."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import box_convert, box_iou, nms
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor, PreTrainedModel, ProcessorMixin

from models.batching import Batched, call
from models.runtime.hub import is_built_in, load_pretrained
from models.runtime.reply_cache import through_cache
from models.vision.attention import use_fastest_attention
from models.vision.base import Detection, VisionRequest
from models.vision.detectors import Detector
from models.vision.encodings import Encoding
from models.vision.images import Crop
from vqa_core.errors import InputError
from vqa_core.geometry import Box

MAX_BOXES = 30
SAME_BOX_IOU = 0.6
"""Candidates may overlap up to this, so that a box around two things does not hide the two."""
SAME_OBJECT_IOU = 0.3
"""Of two found boxes that overlap more than this, the weaker is dropped."""


class Patches(NamedTuple):
    """An encoded image: each patch's `features` [P, D] on the device, and its box [P, 4] in pixels, on the CPU."""

    features: Tensor
    boxes: Tensor


class OwlDetector(Detector):
    """Each patch of an image proposes one box, which is scored against a phrase's embedding."""

    kept_encodings = 32

    def __init__(self, name: str, threshold: float, device: str | None = None) -> None:
        super().__init__(name, threshold, device=device)
        self._phrases: dict[str, Tensor] = {}

    @cached_property
    def parts(self) -> tuple[PreTrainedModel, ProcessorMixin]:
        """The model and its processor, loaded at the first use."""
        model = use_fastest_attention(self.load(AutoModelForZeroShotObjectDetection))
        if not hasattr(model, "image_embedder"):
            raise InputError(f"'{self.name}' is a {type(model).__name__}, not OWL-ViT or OWLv2. Choose its detector=.")
        return model, load_pretrained(AutoProcessor, self.name)

    def candidates(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        return call(self.work, VisionRequest(crop, phrase.lower().strip(". ")))

    def find(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        """Returns the boxes that reach the threshold, best first, with one box for each object."""
        found = yield from super().find(crop, phrase)
        boxes = torch.tensor([box for box, _ in found]).view(-1, 4)
        scores = torch.tensor([score for _, score in found])
        return [found[index] for index in nms(boxes, scores, SAME_OBJECT_IOU).tolist()]

    def compute(self, requests: list[VisionRequest]) -> list[list[Detection]]:
        self.embed([request.text for request in requests])  # all new phrases in one batch
        results = {}
        for (features, boxes), indices in self.by_crop(requests):
            scores = self.scores(features, [requests[index].text for index in indices])
            for index, of_phrase in zip(indices, scores.T, strict=True):
                results[index] = _best_boxes(boxes, of_phrase)
        return [results[index] for index in range(len(requests))]

    def encode(self, images: list[Image]) -> list[Patches]:
        model, processor = self.parts
        pixels = processor(images=images, return_tensors="pt").pixel_values.to(self.device, self.dtype)
        feature_maps = model.image_embedder(pixels)[0]
        features = feature_maps.flatten(1, 2)
        shares = box_convert(model.box_predictor(features, feature_maps).float().cpu(), "cxcywh", "xyxy")
        pads_to_square = getattr(processor.image_processor, "do_pad", False)  # as OWLv2 does

        encoded = []
        for image, rows, boxes in zip(images, features, shares, strict=True):
            size = torch.tensor(image.size * 2)
            scale = size.max() if pads_to_square else size
            encoded.append(Patches(rows.clone(), (boxes * scale).clamp(min=0).minimum(size)))
        return encoded

    def encode_crops(self, crops: list[Crop]) -> list[Patches]:
        if not is_built_in(type(self)):  # a subclass's `encode` may return what cannot be stored
            return list(super().encode_crops(crops))

        def encode(missing: list[Crop]) -> list[Encoding]:
            return [patches._asdict() for patches in self.encode([crop.pixels() for crop in missing])]

        return [Patches(each["features"], each["boxes"].cpu()) for each in self.load_or_encode(crops, encode)]

    def encoder_identity(self) -> str:
        model, _ = self.parts  # before `identity`, since a model has no revision until it is downloaded
        return f"{type(model).__name__} {self.identity()}"

    def embed(self, phrases: list[str]) -> Tensor:
        """Returns the phrases' embeddings [phrases, D]. Each is computed once."""
        model, processor = self.parts
        new = [phrase for phrase in dict.fromkeys(phrases) if phrase not in self._phrases]
        if new:
            longest = model.config.text_config.max_position_embeddings
            texts = [f"a photo of a {phrase}" for phrase in new]  # a bare name gives more false alarms
            tokens = processor.tokenizer(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")
            embedded = model.base_model.get_text_features(**tokens.to(self.device)).pooler_output
            self._phrases.update(zip(new, embedded, strict=True))
        return torch.stack([self._phrases[phrase] for phrase in phrases])

    def scores(self, features: Tensor, phrases: list[str]) -> Tensor:
        """Returns how well each patch's box fits each phrase, from 0 to 1, as [P, phrases] on the CPU."""
        model, _ = self.parts
        logits, _ = model.class_predictor(features[None], self.embed(phrases)[None])
        return logits[0].float().sigmoid().cpu()

    @property
    def feature_size(self) -> int:
        model, _ = self.parts
        return model.config.text_config.hidden_size

    def features(self, crop: Crop, boxes: Sequence[Box]) -> Batched[NDArray[np.float32]]:
        """Returns for each box the class embedding of the patch whose own box overlaps it most."""
        packed = yield from call(self._cached_features, VisionRequest(crop, json.dumps(boxes)))
        return np.frombuffer(packed, np.float16).reshape(len(boxes), -1).astype(np.float32)

    def _cached_features(self, requests: list[VisionRequest]) -> list[bytes]:
        """Returns each request's `_embed_boxes`, from the cache of replies where it is there."""
        identity = self.identity()
        results = through_cache(
            requests,
            key=lambda request: (identity, "features", request.crop.key, request.text),
            compute=self._embed_boxes,
            schema=bytes,
            is_sound=lambda *_: True,
            is_served=False,
        )
        return [packed for packed, _ in results]

    @torch.inference_mode()
    def _embed_boxes(self, requests: list[VisionRequest]) -> list[bytes]:
        """Returns the features [boxes, D] of the boxes that each request's text lists in JSON, as bytes of fp16."""
        model, _ = self.parts
        results = {}
        for (features, boxes), indices in self.by_crop(requests):
            for index in indices:
                request = requests[index]
                wanted = torch.tensor(json.loads(request.text)) * torch.tensor(request.crop.size * 2)
                nearest = box_iou(wanted, boxes).nan_to_num().argmax(1)
                embedded = model.class_head.dense0(features[nearest]).float()
                results[index] = normalize(embedded, dim=1).half().cpu().numpy().tobytes()
        return [results[index] for index in range(len(requests))]


def _best_boxes(boxes: Tensor, scores: Tensor) -> list[Detection]:
    """Returns up to `MAX_BOXES` of the boxes [P, 4], best first, without near-duplicates."""
    best = scores.topk(min(5 * MAX_BOXES, len(scores))).indices
    kept = best[nms(boxes[best], scores[best], SAME_BOX_IOU)[:MAX_BOXES]]
    return list(map(Detection, boxes[kept].tolist(), scores[kept].tolist()))
