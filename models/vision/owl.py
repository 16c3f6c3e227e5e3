"""OWL-ViT and OWLv2, which find any phrase. An image is encoded once for all phrases."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import box_convert, box_iou, nms
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

from models.batching import Batched, call
from models.runtime.hub import load_pretrained
from models.runtime.reply_cache import through_cache
from models.vision.attention import use_fastest_attention
from models.vision.base import Detection, VisionRequest
from models.vision.detectors import Detector
from models.vision.images import Crop
from vqa_core.errors import InputError
from vqa_core.geometry import Box

MAX_BOXES = 30
SAME_BOX_IOU = 0.6
"""Candidates may overlap up to this, so that a box around two things does not hide the two."""
SAME_OBJECT_IOU = 0.3


class OwlDetector(Detector):
    kept_encodings = 32

    def __init__(self, name: str, threshold: float, **options: Any) -> None:
        super().__init__(name, threshold, **options)
        self._phrases: dict[str, Tensor] = {}

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        model = use_fastest_attention(self.load(AutoModelForZeroShotObjectDetection))
        if not hasattr(model, "image_embedder"):
            raise InputError(f"'{self.name}' is a {type(model).__name__}, not OWL-ViT or OWLv2. Choose its detector=.")
        return model, load_pretrained(AutoProcessor, self.name)

    def candidates(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        return call(self.work, VisionRequest(crop, phrase.lower().strip(". ")))

    def find(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        found = yield from super().find(crop, phrase)
        boxes = torch.tensor([box for box, _ in found]).view(-1, 4)
        scores = torch.tensor([score for _, score in found])
        return [found[index] for index in nms(boxes, scores, SAME_OBJECT_IOU).tolist()]

    @property
    def feature_size(self) -> int:
        return self.parts[0].config.text_config.hidden_size

    def features(self, crop: Crop, boxes: Sequence[Box]) -> Batched[NDArray[np.float32]]:
        packed = yield from call(self._packed_features, VisionRequest(crop, json.dumps(boxes)))
        return np.frombuffer(packed, np.float16).reshape(len(boxes), -1).astype(np.float32)

    def _packed_features(self, requests: list[VisionRequest]) -> list[bytes]:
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
        """A box gets the class embedding of the patch whose own box overlaps it most."""
        results = {}
        for (features, boxes), indices in self.by_crop(requests):
            for index in indices:
                crop, listed, _ = requests[index]
                left, top, right, bottom = crop.box
                wanted = torch.tensor(json.loads(listed)) * torch.tensor([right - left, bottom - top] * 2)
                patches = box_iou(wanted, boxes).nan_to_num().argmax(1)
                embedded = self.parts[0].class_head.dense0(features[patches]).float()
                results[index] = normalize(embedded, dim=1).half().cpu().numpy().tobytes()
        return [results[index] for index in range(len(requests))]

    def encode(self, images: list[Image]) -> list[tuple[Tensor, Tensor]]:
        """Each patch's features [P, D], and its box [P, 4] in pixels."""
        (model, processor), encoded = self.parts, []
        pixels = processor(images=images, return_tensors="pt").pixel_values.to(self.device, self.dtype)
        features = (maps := model.image_embedder(pixels)[0]).flatten(1, 2)
        shares = box_convert(model.box_predictor(features, maps).float().cpu(), "cxcywh", "xyxy")
        for image, rows, boxes in zip(images, features, shares, strict=True):
            size = torch.tensor(image.size * 2)
            scale = (
                size.max() if getattr(processor.image_processor, "do_pad", False) else size
            )  # OWLv2 pads to a square
            encoded.append((rows.clone(), (boxes * scale).clamp(min=0).minimum(size)))
        return encoded

    def embed(self, phrases: list[str]) -> Tensor:
        """[phrases, D]"""
        model, processor = self.parts
        if new := [phrase for phrase in dict.fromkeys(phrases) if phrase not in self._phrases]:
            longest = model.config.text_config.max_position_embeddings
            texts = [f"a photo of a {phrase}" for phrase in new]  # a bare name gives more false alarms
            tokens = processor.tokenizer(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")
            embedded = model.base_model.get_text_features(**tokens.to(self.device)).pooler_output
            self._phrases.update(zip(new, embedded, strict=True))
        return torch.stack([self._phrases[phrase] for phrase in phrases])

    def scores(self, features: Tensor, phrases: list[str]) -> Tensor:
        """How well each patch's box fits each phrase, [P, phrases]."""
        return self.parts[0].class_predictor(features[None], self.embed(phrases)[None])[0][0].float().sigmoid().cpu()

    def compute(self, requests: list[VisionRequest]) -> list[list[Detection]]:
        results = {}
        self.embed([request.text for request in requests])
        for (features, boxes), indices in self.by_crop(requests):
            scores = self.scores(features, [requests[index].text for index in indices])
            for index, column in zip(indices, scores.T, strict=True):
                best = column.topk(min(5 * MAX_BOXES, len(column))).indices
                kept = best[nms(boxes[best], column[best], SAME_BOX_IOU)[:MAX_BOXES]]
                results[index] = list(map(Detection, boxes[kept].tolist(), column[kept].tolist()))
        return [results[index] for index in range(len(requests))]
