"""All that `hybrid` can learn, and how it is read from a checkpoint."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch
from torch import Tensor

from lightning_modules.training import checkpoints
from models.hybrid.senses import Senses
from models.hybrid.weighing import Scales, built_in_scales
from vqa_core.errors import InputError
from vqa_core.executor import AnswerPrior

SCALES_KEY = "_extra_state"
"""Where PyTorch keeps what `get_extra_state` returns."""


@dataclass(frozen=True)
class Learned:
    """All that `hybrid` can learn, and by default what ships. Without a `prior`, the program parser's is used.
    `detector` names the one that the senses were trained on.
    """

    scales: Scales = field(default_factory=built_in_scales)
    senses: Senses = field(default_factory=lambda: Senses().requires_grad_(False))
    prior: AnswerPrior | None = None
    detector: str | None = None

    def require_detector(self, name: str) -> None:
        """Raises an InputError if words were learned on another detector than this one."""
        if self.senses.words() and Path(name).name != Path(self.detector or "").name:
            raise InputError(f"This checkpoint's words were learned on {self.detector}, and do not fit {name}.")


def pack_scales(scales: Scales) -> Tensor:
    """Returns their JSON as a tensor of bytes, so that they are saved with the weights."""
    return torch.tensor(list(msgspec.json.encode(scales)), dtype=torch.uint8)


def unpack_scales(packed: Tensor) -> Scales:
    return msgspec.json.decode(bytes(packed.tolist()), type=Scales)


def read_learned(checkpoint: Path) -> Learned:
    """Returns what a checkpoint of `model=hybrid` has learned."""
    saved = checkpoints.read(checkpoint)
    if "HybridTraining" not in saved["compvqa"].get("bases", ()):
        raise InputError(f"{checkpoint} holds {saved['compvqa']['stage']}. Name a run of train.py model=hybrid.")
    settings = saved["hyper_parameters"]
    state = saved["state_dict"]
    senses = Senses(settings["words"], settings["box_features"]).requires_grad_(False)
    senses.load_state_dict({name: state[f"senses.{name}"] for name in senses.state_dict()})
    counts = msgspec.json.decode(settings["answer_counts"])
    prior = AnswerPrior(counts) if counts else None
    return Learned(unpack_scales(state[SCALES_KEY]), senses, prior, settings["detector_name"])
