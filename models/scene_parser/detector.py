"""What the graph heads need of a detector."""

from abc import ABC, abstractmethod

from PIL.Image import Resampling
from torch import Tensor, nn
from torchvision.ops import batched_nms, nms

SAME_CLASS_IOU, ANY_CLASS_IOU = 0.5, 0.7
"""A detection gives way to a better one that overlaps it this much."""
MIN_SCORE = 0.01


class RegionDetector(nn.Module, ABC):
    """Every photo is scaled to `side` pixels square, so that none is padded to fit its batch.

    With `pads`, a photo keeps its shape and fills only the square's top or left.
    """

    side: int
    feature_size: int
    resample, pads = Resampling.BILINEAR, False

    @abstractmethod
    def regions(self, pixels: Tensor, gold_boxes: list[Tensor], max_objects: int) -> list[tuple[Tensor, Tensor]]:
        """For each image of RGB bytes [B, 3, S, S]: the boxes found [R, 4], best first, and features [R + G, D] for
        them and then for its `gold_boxes` [G, 4]. Boxes are shares of the square's side."""

    @abstractmethod
    def classify(self, features: Tensor) -> Tensor:
        """Scores [..., classes + 1], with the background last."""

    def best_classes(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The probability and the index of the likeliest class, other than the background."""
        return self.classify(features).float().softmax(-1)[..., :-1].max(-1)


def distinct(boxes: Tensor, scores: Tensor, classes: Tensor) -> Tensor:
    """The indices of one image's boxes that survive NMS, best first. The best one is kept however weak it is."""
    kept = batched_nms(boxes, scores, classes, SAME_CLASS_IOU)
    kept = kept[nms(boxes[kept], scores[kept], ANY_CLASS_IOU)]
    return kept[: max(int((scores[kept] >= MIN_SCORE).sum()), 1)]
