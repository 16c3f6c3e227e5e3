"""A feature pyramid over any of timm's convolutional networks."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self, cast

import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

from vqa_core.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from timm.models import FeatureListNet

Maps = dict[str, Tensor]
"""Feature maps [B, channels, S / stride, S / stride], by their level's name."""
log = logging.getLogger(__name__)


class PyramidBackbone(nn.Module):
    """A timm network with a feature pyramid of `width` channels on top.

    `stages` are the network's stages that feed the pyramid; stage n has stride 2^(n+1), and the stem is 0.

    The first `frozen_stages` do not learn, and batch norms keep their statistics, so an image's
    features never depend on its batch.
    """

    def __init__(self, *, name: str, stages: list[int], frozen_stages: int, width: int, pretrained: bool) -> None:
        super().__init__()
        self.body = _create_network(name.removeprefix("timm/"), stages, pretrained)
        self.body.to(memory_format=torch.channels_last)
        self.body.eval()
        info = self.body.feature_info
        self.pyramid = FeaturePyramidNetwork(info.channels(), width, LastLevelMaxPool())
        self.out_channels = width
        self.strides = {f"p{stride.bit_length() - 1}": stride for stride in info.reduction()}
        self.strides["pool"] = 2 * info.reduction()[-1]
        config = cast(dict[str, Sequence[float]], self.body.pretrained_cfg)
        self.mean = config["mean"]
        self.std = config["std"]
        if frozen_stages:
            self._freeze_through(min(frozen_stages - 1, stages[-1]))

    def _freeze_through(self, stage: int) -> None:
        """Freezes the network from its stem up to and including this stage."""
        last = self.body.feature_info.get("module", stage).replace(".", "_")
        for name, child in self.body.named_children():
            child.requires_grad_(False)
            if name == last:
                break

    def train(self, mode: bool = True) -> Self:
        """Sets the pyramid's mode. The network stays in evaluation mode, which fixes its batch norms."""
        super().train(mode)
        self.body.eval()
        return self

    def forward(self, pixels: Tensor) -> Maps:
        """Returns the pyramid's maps for RGB bytes [B, 3, S, S]."""
        inputs = normalized(pixels / 255, self.mean, self.std)
        stages = self.body(inputs.contiguous(memory_format=torch.channels_last))
        maps = self.pyramid(dict(zip(self.strides, stages, strict=False)))
        return {level: features.contiguous() for level, features in maps.items()}


def normalized(pixels: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """Returns `pixels` [B, 3, S, S] less each channel's `mean`, over its `std`."""
    channel_means = torch.tensor(mean, device=pixels.device)[:, None, None]
    channel_stds = torch.tensor(std, device=pixels.device)[:, None, None]
    return (pixels - channel_means) / channel_stds


def _create_network(name: str, stages: list[int], pretrained: bool) -> "FeatureListNet":
    """Returns timm's network without its classifier, giving the maps of these stages."""
    import timm  # it takes a second, which only a scene parser should pay

    if not timm.is_model(name):
        hint = did_you_mean(name, timm.list_pretrained())
        raise InputError(f"model.backbone.name={name} is not one of timm's networks.{hint}")
    if pretrained and not try_to_load_from_cache(f"timm/{name}", "model.safetensors"):
        log.info("Downloading timm/%s, once. A ResNet-18 is 47 MB, and a ResNet-101 180 MB.", name)
    try:
        network = timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=stages)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot load the backbone 'timm/{name}': {str(error).strip().splitlines()[0]}\n"
            "Check the name and the connection, use size=small, or start from nothing with model.pretrained=false."
        ) from None
    return cast("FeatureListNet", network)
