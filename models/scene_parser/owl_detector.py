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
from models.scene_parser.backbone import normalized
from models.scene_parser.detector import RegionDetector, distinct
from models.vision.owl import OwlDetector
from vqa_core.errors import InputError

FREQUENCY_POWER = 0.5
"""A name's odds are multiplied by this power of how common it is."""
SCORE_POWER = 0.1
"""Many patches have nearly the same box, and few of them know what is in it. This lets the score choose among them."""


class FrozenOwl(RegionDetector):
    """OWL's image encoder and heads, without its text encoder.

    The names' embeddings, `queries` [classes, E], stand in for that. `log_prior` [classes] is added to their logits.
    """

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
        clip = self.owl.base_model
        del clip.text_model, clip.text_projection, clip.visual_projection
        self.side = self.owl.config.vision_config.image_size
        self.feature_size = self.owl.config.vision_config.hidden_size
        self.mean = mean
        self.std = std
        self.resample = Resampling(resample)
        self.pads = pads
        self.register_buffer("queries", torch.zeros(classes, config["projection_dim"]))
        self.register_buffer("log_prior", torch.zeros(classes))
        if weights:
            self.load_state_dict({key: weights[key] for key in self.state_dict()})
        self.requires_grad_(False)

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the patches' features [B, P, D] and boxes [B, P, 4], for RGB bytes [B, 3, S, S]."""
        inputs = normalized(pixels / 255, self.mean, self.std)
        with fastest_linear(self.queries, self.feature_size):
            maps = self.owl.image_embedder(inputs)[0]
        features = maps.flatten(1, 2).float()
        with torch.autocast(pixels.device.type, enabled=False):  # bf16 would round a box by several pixels
            boxes = self.owl.box_predictor(features, maps)
        return features, box_convert(boxes, "cxcywh", "xyxy").clamp(0, 1)

    def classify(self, features: Tensor) -> Tensor:
        logits = self.owl.class_predictor(features, self.queries)[0]
        return pad(logits + self.log_prior, (0, 1))  # the background's logit is zero

    def regions(self, pixels: Tensor, gold_boxes: list[Tensor], max_objects: int) -> list[tuple[Tensor, Tensor]]:
        """Returns each image's boxes and features. A gold box takes those of the patch whose box fits it best."""
        all_features, all_boxes = self.encode(pixels)
        regions = []
        for features, boxes, gold in zip(all_features, all_boxes, gold_boxes, strict=True):
            scores, classes = self.best_classes(features)
            found = distinct(boxes, scores, classes)[:max_objects]
            fits = box_iou(gold, boxes).nan_to_num() * scores**SCORE_POWER
            nearest = fits.argmax(1)
            regions.append((boxes[found], features[torch.cat([found, nearest])]))
        return regions


def read_pretrained(name: str, counts: Mapping[str, int]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Returns `FrozenOwl`'s plain settings and its `weights`, from a model on the hub or in a folder.

    `counts` has the names to detect, each with the number of training images that have it.
    """
    config = load_pretrained(AutoConfig, name)
    if config.model_type not in ("owlvit", "owlv2"):
        raise InputError(f"model.owl.name={name} is a {config.model_type} model, not OWL-ViT or OWLv2.")
    source = OwlDetector(name, threshold=0.0)
    image_counts = torch.tensor(list(counts.values()), dtype=torch.float32)
    log_prior = FREQUENCY_POWER * (image_counts / image_counts.mean()).log()
    weights = {"queries": source.embed(list(counts)), "log_prior": log_prior}
    # The source's own layers are packed for inference, and no longer give their weights.
    model = load_pretrained(AutoModelForZeroShotObjectDetection, name)
    images = source.parts[1].image_processor
    plain_config = json.loads(config.to_json_string())
    plain_config.pop("transformers_version", None)
    settings = {
        "config": plain_config,
        "mean": list(images.image_mean),
        "std": list(images.image_std),
        "resample": int(images.resample),
        "pads": bool(getattr(images, "do_pad", False)),
    }
    return settings, weights | model.state_dict(prefix="owl.")
