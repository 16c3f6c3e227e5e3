"""Builds the detector that plain settings describe."""

import logging
import warnings
from importlib.util import find_spec
from typing import Any

from models.scene_parser.backbone import PyramidBackbone
from models.scene_parser.detector import RegionDetector
from models.scene_parser.torchvision_detector import TorchvisionDetector
from vqa_core.errors import InputError

DETECTORS = ("auto", "torchvision", "detectron2", "owl", "regions")
_BASE_CONFIG = "Base-RCNN-FPN.yaml"
log = logging.getLogger(__name__)


def require_detectron2() -> None:
    """Raises an InputError with the install command if detectron2 is missing, and else silences its warnings."""
    if find_spec("detectron2") is None:
        raise InputError(
            "detectron2 is not installed, and PyPI has no wheel of it. In compvqa's checkout, run\n"
            "  make detectron2\n"
            "and then use .detectron2/bin/python. Or train with model.detector=torchvision."
        )
    warnings.filterwarnings("ignore", "pkg_resources is deprecated|torch.meshgrid")


def detectron2_settings(config: str | None, weights: str | None) -> tuple[dict[str, Any], str | None]:
    """Returns `build_detector`'s options for a config of the model zoo, and where its weights are.

    Without a `config`, detectron2's heads go on our own backbone.
    """
    require_detectron2()
    from detectron2 import model_zoo

    from models.scene_parser.detectron2_detector import read_config

    if config is None:
        return {"config": read_config(_BASE_CONFIG)}, weights
    settings = {"config": read_config(config), "backbone": None}
    try:
        return settings, weights or model_zoo.get_checkpoint_url(config)
    except RuntimeError:  # not every config has published weights
        return settings, None


def build_detector(*, kind: str, **options: Any) -> RegionDetector:
    """Builds a detector of the kind `torchvision`, `detectron2` or `owl`. The options go to its constructor."""
    if kind != "owl":
        return _faster_rcnn(kind=kind, **options)
    from models.scene_parser.owl_detector import FrozenOwl

    return FrozenOwl(**options)


def _faster_rcnn(
    *,
    kind: str,
    backbone: dict[str, Any] | None,
    pretrained: bool = False,
    weights: str | None = None,
    **options: Any,
) -> RegionDetector:
    """Builds a Faster R-CNN. With `pretrained`, it starts from detectron2's `weights`, or else from the backbone's."""
    pyramid = PyramidBackbone(**backbone, pretrained=pretrained and not weights) if backbone else None
    if kind == "torchvision":
        assert pyramid is not None
        return TorchvisionDetector(backbone=pyramid, **options)
    require_detectron2()
    from models.scene_parser.detectron2_detector import Detectron2Detector

    detector = Detectron2Detector(backbone=pyramid, **options)
    if pretrained and weights:
        log.info("Loading %s. The model zoo's files, of 170 to 430 MB, are downloaded once.", weights)
        detector.load_weights(weights)
    elif pretrained and not pyramid:
        raise InputError(
            "This config has no published weights. Set model.detectron2.weights or model.pretrained=false."
        )
    return detector
