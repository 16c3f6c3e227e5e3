"""Faster R-CNN from detectron2, as one of its model zoo's configs describes it."""

from pathlib import Path

import torch
from detectron2 import model_zoo
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import CfgNode, get_cfg
from detectron2.layers import ShapeSpec
from detectron2.modeling import Backbone, build_backbone, build_proposal_generator, build_roi_heads
from detectron2.structures import Boxes, ImageList, Instances
from detectron2.utils.events import EventStorage
from torch import Tensor

from models.scene_parser.backbone import Maps, PyramidBackbone, normalized
from models.scene_parser.faster_rcnn import FasterRcnn
from models.scene_parser.torchvision_detector import ANCHOR_STRIDES
from vqa_core.errors import InputError


def read_config(name: str) -> str:
    """Returns a config of the model zoo, or a file of the same kind, as one YAML text that refers to no other."""
    config = get_cfg()
    try:
        config.merge_from_file(name if Path(name).is_file() else model_zoo.get_config_file(name))
    except (RuntimeError, KeyError, AssertionError, ValueError) as error:
        raise InputError(f"model.detectron2.config={name} is not a YAML config of detectron2: {error}") from None
    if config.MODEL.META_ARCHITECTURE != "GeneralizedRCNN" or config.MODEL.ROI_HEADS.NAME != "StandardROIHeads":
        raise InputError(
            f"model.detectron2.config={name} has no MLP box head. "
            "Choose an FPN or DC5 one, such as COCO-Detection/faster_rcnn_R_101_FPN_3x.yaml."
        )
    return config.dump()


class Detectron2Detector(FasterRcnn):
    """The Faster R-CNN that `config`, a YAML text, describes. A given `backbone` replaces the config's.

    Its parts have the names that they have in the zoo's weights.
    """

    def __init__(
        self,
        *,
        config: str,
        backbone: PyramidBackbone | None,
        classes: int,
        side: int,
        proposals: int,
        feature_size: int,
    ) -> None:
        super().__init__()
        self.side = side
        self.feature_size = feature_size
        settings = CfgNode.load_cfg(config)
        model = settings.MODEL
        model.MASK_ON = False
        model.KEYPOINT_ON = False
        model.ROI_HEADS.update(NUM_CLASSES=classes, BATCH_SIZE_PER_IMAGE=proposals)
        model.ROI_BOX_HEAD.update(NUM_FC=2, FC_DIM=feature_size, CLS_AGNOSTIC_BBOX_REG=True)
        model.RPN.update(PRE_NMS_TOPK_TRAIN=4 * proposals, PRE_NMS_TOPK_TEST=4 * proposals)
        model.RPN.update(POST_NMS_TOPK_TRAIN=2 * proposals, POST_NMS_TOPK_TEST=proposals)
        self.is_rgb = settings.INPUT.FORMAT == "RGB"
        self.mean = model.PIXEL_MEAN
        self.std = model.PIXEL_STD
        self.backbone: PyramidBackbone | Backbone
        if backbone:
            self.backbone = backbone
            strides = backbone.strides
            shapes = {level: ShapeSpec(backbone.out_channels, stride=stride) for level, stride in strides.items()}
            model.RPN.IN_FEATURES = list(shapes)
            model.ROI_HEADS.IN_FEATURES = list(shapes)[:-1]
            model.ANCHOR_GENERATOR.SIZES = [[stride * size for size in ANCHOR_STRIDES] for stride in strides.values()]
        else:
            zoo_backbone = build_backbone(settings)
            self.backbone = zoo_backbone
            shapes = zoo_backbone.output_shape()
        self.proposal_generator = build_proposal_generator(settings, shapes)
        self.roi_heads = build_roi_heads(settings, shapes)

    def load_weights(self, source: str) -> None:
        """Loads weights from a file or a URL. Layers of another size, such as the classifier, stay as they are."""
        before = [parameter.clone() for parameter in self.backbone.parameters()]
        try:
            DetectionCheckpointer(self).load(source, checkpointables=[])
        except (OSError, AssertionError, RuntimeError) as error:
            raise InputError(
                f"Cannot load detectron2's weights from {source}: {error}\n"
                "Give a file as model.detectron2.weights, or start from nothing with model.pretrained=false."
            ) from None
        if all(map(torch.equal, before, self.backbone.parameters())):
            raise InputError(f"{source} holds no weights for this backbone. Check model.detectron2.config.")

    def _images(self, pixels: Tensor) -> ImageList:
        return ImageList(pixels, [(self.side, self.side)] * len(pixels))

    def backbone_features(self, pixels: Tensor) -> Maps:
        if not isinstance(self.backbone, PyramidBackbone):
            if not self.is_rgb:
                pixels = pixels.flip(1)
            pixels = normalized(pixels, self.mean, self.std)
        return self.backbone(pixels)

    def losses(self, pixels: Tensor, maps: Maps, boxes: list[Tensor], classes: list[Tensor]) -> dict[str, Tensor]:
        targets = [
            Instances((self.side, self.side), gt_boxes=Boxes(found), gt_classes=labels)
            for found, labels in zip(boxes, classes, strict=True)
        ]
        images = self._images(pixels)
        with EventStorage():
            proposals, proposal_losses = self.proposal_generator(images, maps, targets)
            _, box_losses = self.roi_heads(images, maps, proposals, targets)
        return proposal_losses | box_losses

    def propose(self, pixels: Tensor, maps: Maps) -> list[Tensor]:
        proposals, _ = self.proposal_generator(self._images(pixels), maps)
        return [found.proposal_boxes.tensor for found in proposals]

    def roi_features(self, maps: Maps, boxes: list[Tensor]) -> Tensor:
        heads = self.roi_heads
        levels = [maps[level] for level in heads.box_in_features]
        pooled = heads.box_pooler(levels, [Boxes(found) for found in boxes])
        return heads.box_head(pooled)

    def classify(self, features: Tensor) -> Tensor:
        return self.roi_heads.box_predictor.cls_score(features)

    def refine(self, features: Tensor, boxes: Tensor) -> Tensor:
        predictor = self.roi_heads.box_predictor
        return predictor.box2box_transform.apply_deltas(predictor.bbox_pred(features), boxes)
