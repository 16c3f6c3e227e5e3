"""Faster R-CNN from torchvision's parts."""

from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import MultiScaleRoIAlign

from models.scene_parser.backbone import Maps, PyramidBackbone
from models.scene_parser.faster_rcnn import FasterRcnn

ANCHOR_STRIDES = (2.5, 4.0, 6.5)
"""The anchors' sizes, in strides of their level."""
ANCHOR_SHAPES = (0.5, 1.0, 2.0)
POOLED_SIDE = 7


class _Anchors(AnchorGenerator):
    """Makes anchors in float32.

    torchvision gives them the type of the feature maps, and bf16 rounds coordinates past 512 to 4 pixels.
    """

    def forward(self, image_list: ImageList, feature_maps: list[Tensor]) -> list[Tensor]:
        empty_maps = [level[:0].float() for level in feature_maps]  # only their sides and type are read
        return super().forward(image_list, empty_maps)


class _ProposalHead(RPNHead):
    """Gives its outputs in float32, since torchvision decodes boxes in the type of their regressions."""

    def forward(self, feature_maps: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        scores, shifts = super().forward(feature_maps)
        return [level.float() for level in scores], [level.float() for level in shifts]


class _Predictor(nn.Module):
    """The classifier, and one box regression for all classes.

    torchvision's loss wants the background first, and a regression for each class, so the one is repeated.
    """

    def __init__(self, feature_size: int, classes: int) -> None:
        super().__init__()
        self.scores = nn.Linear(feature_size, classes + 1)
        self.shifts = nn.Linear(feature_size, 4)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns logits [R, classes + 1] and shifts [R, 4 * (classes + 1)] for `features` [R, D]."""
        return self.scores(features), self.shifts(features).repeat(1, self.scores.out_features)


class TorchvisionDetector(FasterRcnn):
    """torchvision's Faster R-CNN on a `backbone`. Its box head sees `proposals` boxes of each image."""

    def __init__(
        self, *, backbone: PyramidBackbone, classes: int, side: int, proposals: int, feature_size: int
    ) -> None:
        super().__init__()
        self.side = side
        self.feature_size = feature_size
        sizes = tuple(tuple(round(stride * size) for size in ANCHOR_STRIDES) for stride in backbone.strides.values())
        self.rcnn = FasterRCNN(
            backbone,
            rpn_anchor_generator=_Anchors(sizes, (ANCHOR_SHAPES,) * len(sizes)),
            rpn_pre_nms_top_n_train=4 * proposals,
            rpn_pre_nms_top_n_test=4 * proposals,
            rpn_post_nms_top_n_train=2 * proposals,
            rpn_post_nms_top_n_test=proposals,
            box_batch_size_per_image=proposals,
            box_roi_pool=MultiScaleRoIAlign(list(backbone.strides)[:-1], POOLED_SIDE, sampling_ratio=2),
            box_head=TwoMLPHead(backbone.out_channels * POOLED_SIDE**2, feature_size),
            box_predictor=_Predictor(feature_size, classes),
            rpn_head=_ProposalHead(backbone.out_channels, len(ANCHOR_STRIDES) * len(ANCHOR_SHAPES)),
        )

    def _image_sizes(self, count: int) -> list[tuple[int, int]]:
        return [(self.side, self.side)] * count

    def backbone_features(self, pixels: Tensor) -> Maps:
        return self.rcnn.backbone(pixels)

    def losses(self, pixels: Tensor, maps: Maps, boxes: list[Tensor], classes: list[Tensor]) -> dict[str, Tensor]:
        targets = [{"boxes": found, "labels": labels + 1} for found, labels in zip(boxes, classes, strict=True)]
        sizes = self._image_sizes(len(pixels))
        proposals, proposal_losses = self.rcnn.rpn(ImageList(pixels, sizes), maps, targets)
        _, box_losses = self.rcnn.roi_heads(maps, proposals, sizes, targets)
        return proposal_losses | box_losses

    def propose(self, pixels: Tensor, maps: Maps) -> list[Tensor]:
        images = ImageList(pixels, self._image_sizes(len(pixels)))
        proposals, _ = self.rcnn.rpn(images, maps)
        return proposals

    def roi_features(self, maps: Maps, boxes: list[Tensor]) -> Tensor:
        heads = self.rcnn.roi_heads
        pooled = heads.box_roi_pool(maps, boxes, self._image_sizes(len(boxes)))
        return heads.box_head(pooled)

    def classify(self, features: Tensor) -> Tensor:
        background_first = self.rcnn.roi_heads.box_predictor.scores(features)
        return background_first.roll(-1, -1)

    def refine(self, features: Tensor, boxes: Tensor) -> Tensor:
        heads = self.rcnn.roi_heads
        shifts = heads.box_predictor.shifts(features)
        return heads.box_coder.decode_single(shifts.float(), boxes.float())
