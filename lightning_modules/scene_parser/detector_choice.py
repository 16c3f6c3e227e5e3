"""From the scene parser's options to its detector."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from models.scene_parser.back_ends import DETECTORS, detectron2_settings
from vqa_core.errors import InputError, require_choice
from vqa_core.scene import Scene

_FOR_FASTER_RCNN = ("detector_training", "model.detector_training", "model.backbone", "model.rcnn", "model.detectron2")
_FOR_OWL = ("model.owl",)


class DetectorSettings(NamedTuple):
    """`build_detector`'s arguments: those that a checkpoint stores, and those that only `start` a training."""

    stored: dict[str, Any]
    start: dict[str, Any]
    feature_size: int


def choose_detector(detector: str, pretrained: bool) -> str:
    """Returns the kind of detector that `model.detector` and `model.pretrained` come to."""
    require_choice("model.detector", detector, DETECTORS)
    if detector == "owl" and not pretrained:
        raise InputError(
            "model.detector=owl is frozen, so it needs its pretrained weights. Drop model.pretrained=false."
        )
    if detector == "auto":
        return "owl" if pretrained else "torchvision"
    return detector


def without_unused_owl(options: dict[str, Any]) -> dict[str, Any]:
    """Returns a module's options without `owl`, where they are a scene parser's that has another detector."""
    detector = options.get("detector")
    is_used = detector == "owl" or (detector == "auto" and options.get("pretrained"))
    if is_used or detector not in DETECTORS:
        return dict(options)
    return {key: value for key, value in options.items() if key != "owl"}


def refuse_unused(detector: str, given: Collection[str]) -> None:
    """Raises an InputError if one of the `given` options is for another kind of detector."""
    unused = _FOR_FASTER_RCNN if detector == "owl" else _FOR_OWL
    other = "torchvision" if detector == "owl" else "owl"
    for key in sorted(given):
        if any(f"{key}.".startswith(f"{prefix}.") for prefix in unused):
            raise InputError(f"'{key}' has no effect on model.detector={detector}. It is for model.detector={other}.")


def rcnn_settings(
    kind: str, pretrained: bool, backbone: dict[str, Any], detectron2: dict[str, Any], rcnn: dict[str, Any]
) -> DetectorSettings:
    """Returns the settings of a Faster R-CNN of the `kind` `torchvision` or `detectron2`."""
    settings, weights = detectron2_settings(**detectron2) if kind == "detectron2" else ({}, None)
    stored = {"kind": kind, "backbone": backbone, **rcnn, **settings}
    return DetectorSettings(stored, {"pretrained": pretrained, "weights": weights}, rcnn["feature_size"])


def owl_settings(name: str, names: list[str], scenes: Iterable[Scene]) -> DetectorSettings:
    """Returns the settings of the OWL model `name`. It looks for `names`, and favours those in many `scenes`."""
    from models.scene_parser.owl_detector import read_pretrained

    image_counts = Counter(each for scene in scenes for each in set(scene.names()))
    settings, weights = read_pretrained(name, {each: image_counts[each] for each in names})
    feature_size = settings["config"]["vision_config"]["hidden_size"]
    return DetectorSettings({"kind": "owl", **settings}, {"weights": weights}, feature_size)
