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

ANCHOR_STRIDES, ANCHOR_SHAPES = (2.5, 4.0, 6.5), (0.5, 1.0, 2.0)
POOLED_SIDE = 7


class _Anchors(AnchorGenerator):
    """torchvision gives anchors the type of the feature maps, and bf16 rounds coordinates past 512 to 4 pixels."""

    def forward(self, image_list: ImageList, feature_maps: list[Tensor]) -> list[Tensor]:
        return super().forward(image_list, [level[:0].float() for level in feature_maps])  # it reads only their sides


class _ProposalHead(RPNHead):
    """torchvision decodes boxes in the type of their regressions."""

    def forward(self, feature_maps: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        scores, shifts = super().forward(feature_maps)
        return [level.float() for level in scores], [level.float() for level in shifts]


class _Predictor(nn.Module):
    """torchvision's loss wants the background first, and a regression for each class."""

    def __init__(self, feature_size: int, classes: int) -> None:
        super().__init__()
        self.scores, self.shifts = nn.Linear(feature_size, classes + 1), nn.Linear(feature_size, 4)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.scores(features), self.shifts(features).repeat(1, self.scores.out_features)


class TorchvisionDetector(FasterRcnn):
    def __init__(self, *, backbone: PyramidBackbone, classes: int, side: int, proposals: int, feature_size: int):
        super().__init__()
        self.side, self.feature_size = side, feature_size
        sizes = tuple(tuple(round(stride * k) for k in ANCHOR_STRIDES) for stride in backbone.strides.values())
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

    def _sizes(self, count: int) -> list[tuple[int, int]]:
        return [(self.side, self.side)] * count

    def backbone_features(self, pixels: Tensor) -> Maps:
        return self.rcnn.backbone(pixels)

    def losses(self, pixels: Tensor, maps: Maps, boxes: list[Tensor], classes: list[Tensor]) -> dict[str, Tensor]:
        targets = [{"boxes": found, "labels": labels + 1} for found, labels in zip(boxes, classes, strict=True)]
        sizes = self._sizes(len(pixels))
        proposals, proposal_losses = self.rcnn.rpn(ImageList(pixels, sizes), maps, targets)
        return proposal_losses | self.rcnn.roi_heads(maps, proposals, sizes, targets)[1]

    def propose(self, pixels: Tensor, maps: Maps) -> list[Tensor]:
        return self.rcnn.rpn(ImageList(pixels, self._sizes(len(pixels))), maps)[0]

    def roi_features(self, maps: Maps, boxes: list[Tensor]) -> Tensor:
        heads = self.rcnn.roi_heads
        return heads.box_head(heads.box_roi_pool(maps, boxes, self._sizes(len(boxes))))

    def classify(self, features: Tensor) -> Tensor:
        return self.rcnn.roi_heads.box_predictor.scores(features).roll(-1, -1)

    def refine(self, features: Tensor, boxes: Tensor) -> Tensor:
        heads = self.rcnn.roi_heads
        return heads.box_coder.decode_single(heads.box_predictor.shifts(features).float(), boxes.float())
