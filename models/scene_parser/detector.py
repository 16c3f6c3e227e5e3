"""What the graph heads need of a detector."""

from abc import ABC, abstractmethod

import torch
from PIL.Image import Resampling
from torch import Tensor, nn
from torchvision.ops import batched_nms, nms

SAME_CLASS_IOU = 0.5
"""A detection gives way to a better one of its class that overlaps it this much."""
ANY_CLASS_IOU = 0.7
"""It gives way to a better one of any class that overlaps it this much."""
MIN_SCORE = 0.01


class RegionDetector(nn.Module, ABC):
    """Finds the regions of a photo, and gives each one `feature_size` features.

    Every photo is scaled to `side` pixels square, so that none is padded to fit its batch. With `pads`, a photo keeps
    its shape and fills only the square's top or left.
    """

    side: int
    feature_size: int
    resample = Resampling.BILINEAR
    pads = False

    @abstractmethod
    def regions(self, pixels: Tensor, gold_boxes: list[Tensor], max_objects: int) -> list[tuple[Tensor, Tensor]]:
        """Returns each image's detected boxes [R, 4], best first, and features [R + G, D].

        `pixels` [B, 3, S, S] are RGB bytes. The last G rows of the features are those of the image's `gold_boxes`
        [G, 4]. Boxes are fractions of the square's side.
        """

    @abstractmethod
    def classify(self, features: Tensor) -> Tensor:
        """Returns logits [..., classes + 1] for `features` [..., D], with the background last."""

    def best_classes(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the probability [R] and the index [R] of the likeliest class other than the background."""
        probs = self.classify(features).float().softmax(-1)
        return probs[..., :-1].max(-1)


def distinct(boxes: Tensor, scores: Tensor, classes: Tensor) -> Tensor:
    """Returns the indices of one image's `boxes` [R, 4] that survive NMS and reach `MIN_SCORE`, best first.

    The best one is kept however weak it is.
    """
    kept = batched_nms(boxes, scores, classes, SAME_CLASS_IOU)
    kept = kept[nms(boxes[kept], scores[kept], ANY_CLASS_IOU)]
    likely_count = int(torch.count_nonzero(scores[kept] >= MIN_SCORE))
    return kept[: max(likely_count, 1)]
