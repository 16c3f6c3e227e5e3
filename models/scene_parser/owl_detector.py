"""OWL-ViT or OWLv2 as a frozen detector of the scene parser's names. Each patch of a photo has a box."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from PIL.Image import Resampling
from torch import Tensor
from torch.nn.functional import pad
from torchvision.ops import box_convert, box_iou
from transformers import AutoConfig, AutoModelForZeroShotObjectDetection
from transformers.initialization import no_init_weights

from models.runtime.hub import load_pretrained
from models.runtime.kernels import fastest_linear
from models.scene_parser.detector import RegionDetector, distinct
from models.vision.owl import OwlDetector
from vqa_core.errors import InputError

FREQUENCY_POWER = 0.5
"""A name's odds are multiplied by this power of how common it is."""
SCORE_POWER = 0.1
"""Many patches have nearly the same box, and few of them know what is in it. This lets the score choose among them."""


class FrozenOwl(RegionDetector):
    """It has the image encoder and the heads. The names' embeddings, `queries`, stand in for the text encoder."""

    queries: Tensor
    log_prior: Tensor

    def __init__(
        self,
        *,
        config: dict[str, Any],
        mean: list[float],
        std: list[float],
        resample: int,
        pads: bool,
        classes: int,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        super().__init__()
        with no_init_weights():  # they come from `weights` or from a checkpoint
            self.owl = AutoModelForZeroShotObjectDetection.from_config(AutoConfig.for_model(**config))
        clip, vision = self.owl.base_model, self.owl.config.vision_config
        del clip.text_model, clip.text_projection, clip.visual_projection
        self.side, self.feature_size = vision.image_size, vision.hidden_size
        self.mean, self.std, self.resample, self.pads = mean, std, Resampling(resample), pads
        self.register_buffer("queries", torch.zeros(classes, config["projection_dim"]))
        self.register_buffer("log_prior", torch.zeros(classes))
        if weights:
            self.load_state_dict({key: weights[key] for key in self.state_dict()})
        self.requires_grad_(False)

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """RGB bytes [B, 3, S, S] to the patches' features [B, P, D] and boxes [B, P, 4]."""
        mean, std = (torch.tensor(values, device=pixels.device)[:, None, None] for values in (self.mean, self.std))
        with fastest_linear(self.queries, self.feature_size):
            features = (maps := self.owl.image_embedder((pixels / 255 - mean) / std)[0]).flatten(1, 2)
        with torch.autocast(pixels.device.type, enabled=False):  # bf16 would round a box by several pixels
            boxes = self.owl.box_predictor(features.float(), maps)
        return features.float(), box_convert(boxes, "cxcywh", "xyxy").clamp(0, 1)

    def classify(self, features: Tensor) -> Tensor:
        logits = self.owl.class_predictor(features, self.queries)[0]
        return pad(logits + self.log_prior, (0, 1))

    def regions(self, pixels: Tensor, gold_boxes: list[Tensor], max_objects: int) -> list[tuple[Tensor, Tensor]]:
        """A gold box takes the features of the patch whose box fits it best."""
        regions = []
        for features, boxes, gold in zip(*self.encode(pixels), gold_boxes, strict=True):
            scores, classes = self.best_classes(features)
            found = distinct(boxes, scores, classes)[:max_objects]
            nearest = (box_iou(gold, boxes).nan_to_num() * scores**SCORE_POWER).argmax(1)
            regions.append((boxes[found], features[torch.cat([found, nearest])]))
        return regions


def read_pretrained(name: str, counts: Mapping[str, int]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """`FrozenOwl`'s plain settings, and its `weights`. `counts` says how many training images have each name."""
    config = load_pretrained(AutoConfig, name)
    if config.model_type not in ("owlvit", "owlv2"):
        raise InputError(f"model.owl.name={name} is a {config.model_type} model, not OWL-ViT or OWLv2.")
    source = OwlDetector(name, threshold=0.0)
    seen = torch.tensor([*counts.values()], dtype=torch.float32)
    weights = {"queries": source.embed([*counts]), "log_prior": FREQUENCY_POWER * (seen / seen.mean()).log()}
    # The source's own layers are packed for inference, and no longer give their weights.
    model, images = load_pretrained(AutoModelForZeroShotObjectDetection, name), source.parts[1].image_processor
    settings = {
        "config": {
            key: value for key, value in json.loads(config.to_json_string()).items() if key != "transformers_version"
        },
        "mean": list(images.image_mean),
        "std": list(images.image_std),
        "resample": int(images.resample),
        "pads": bool(getattr(images, "do_pad", False)),
    }
    return settings, weights | model.state_dict(prefix="owl.")
