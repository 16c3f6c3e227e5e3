"""A feature pyramid over any of timm's convolutional networks."""

import logging
from typing import Any, Self

import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

from vqa_core.errors import InputError, did_you_mean

Maps = dict[str, Tensor]
log = logging.getLogger(__name__)


class PyramidBackbone(nn.Module):
    """`stages` are the network's stages that feed the pyramid; stage n has stride 2^(n+1), and the stem is 0.

    The first `frozen_stages` do not learn, and batch norms keep their statistics, so an image's
    features never depend on its batch.
    """

    def __init__(self, *, name: str, stages: list[int], frozen_stages: int, width: int, pretrained: bool) -> None:
        super().__init__()
        self.body: Any = (
            _create(name.removeprefix("timm/"), stages, pretrained).to(memory_format=torch.channels_last).eval()
        )
        info = self.body.feature_info
        self.pyramid = FeaturePyramidNetwork(info.channels(), width, LastLevelMaxPool())
        self.out_channels = width
        self.strides = {f"p{stride.bit_length() - 1}": stride for stride in info.reduction()}
        self.strides["pool"] = 2 * info.reduction()[-1]
        self.mean, self.std = self.body.pretrained_cfg["mean"], self.body.pretrained_cfg["std"]
        if frozen_stages:
            last = info.get("module", min(frozen_stages - 1, stages[-1])).replace(".", "_")
            for child_name, child in self.body.named_children():
                child.requires_grad_(False)
                if child_name == last:
                    break

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.body.eval()
        return self

    def forward(self, pixels: Tensor) -> Maps:
        """`pixels` [B, 3, S, S] are RGB bytes."""
        mean, std = (torch.tensor(values, device=pixels.device)[:, None, None] for values in (self.mean, self.std))
        stages = self.body(((pixels / 255 - mean) / std).contiguous(memory_format=torch.channels_last))
        maps = self.pyramid(dict(zip(self.strides, stages, strict=False)))
        return {level: features.contiguous() for level, features in maps.items()}


def _create(name: str, stages: list[int], pretrained: bool) -> Any:
    import timm  # it takes a second, which only a scene parser should pay

    if not timm.is_model(name):
        hint = did_you_mean(name, timm.list_pretrained())
        raise InputError(f"model.backbone.name={name} is not one of timm's networks.{hint}")
    if pretrained and not try_to_load_from_cache(f"timm/{name}", "model.safetensors"):
        log.info("Downloading timm/%s, once. A ResNet-18 is 47 MB, and a ResNet-101 180 MB.", name)
    try:
        return timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=stages)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot load the backbone 'timm/{name}': {str(error).strip().splitlines()[0]}\n"
            "Check the name and the connection, use size=small, or start from nothing with model.pretrained=false."
        ) from None
