"""What all stages share, and what the trained ones add."""

import pickle
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import msgspec
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.plugins import Precision
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig

from vqa_core.errors import InputError, some_of
from vqa_core.question import Needs
from vqa_core.record import Record

CHECKPOINT_FORMAT = 1
WARM_UP = 0.1


def rise_and_fall(optimizer: torch.optim.Optimizer, trainer: Trainer) -> OptimizerLRSchedulerConfig:
    """A linear warm-up of the learning rate, and a linear decay to zero."""
    total = trainer.estimated_stepping_batches
    rising = max(total * WARM_UP, 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / rising, (total - step) / max(total - rising, 1))
    )
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def _digest(settings: dict[str, Any]) -> str:
    return sha256(msgspec.json.encode(dict(settings))).hexdigest()


class Stage(LightningModule):
    """A method: `collate` makes a batch from samples with the inputs in `needs`, and `predict_step` answers it."""

    needs = Needs.TEXT_ONLY
    collate: Callable[[list[Any]], Any] = list

    def __init__(self) -> None:
        super().__init__()
        self.allow_zero_length_dataloader_with_multiple_devices = True
        self.extra_scores: dict[str, Any] = {}
        """Added to the run's metrics."""

    def predict_step(self, batch: Any) -> list[Record]:
        raise NotImplementedError

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch, list):  # plain samples hold no tensors
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)


class TrainedStage(Stage):
    """Its hyperparameters are plain data, `lr` and `weight_decay` among them, and rebuild it without the data set."""

    training_needs = Needs.TEXT_ONLY

    def validation_step(self, batch: Any) -> dict[str, Any]:
        return {"records": self.predict_step(batch)}

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in trained if p.ndim > 1], "weight_decay": self.hparams["weight_decay"]},
            {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        is_unscaled = self.trainer.precision in ("32-true", "bf16-mixed")
        return rise_and_fall(torch.optim.AdamW(groups, self.hparams["lr"], fused=is_unscaled), self.trainer)

    def configure_gradient_clipping(
        self, optimizer: torch.optim.Optimizer, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """Lightning's mixed precision refuses to clip for a fused optimiser, though only fp16 scales its gradients."""
        algorithm: Any = gradient_clip_algorithm or "norm"
        Precision.clip_gradients(self.trainer.precision_plugin, optimizer, gradient_clip_val or 0, algorithm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["compvqa"] = {
            "format": CHECKPOINT_FORMAT,
            "stage": type(self).__name__,
            "settings": _digest(checkpoint["hyper_parameters"]),
        }

    @classmethod
    def load(cls, checkpoint: Path, **parts: Any) -> Self:
        """The model in a checkpoint file. `parts` are the constructor's arguments that are not stored."""
        try:
            saved = torch.load(checkpoint, map_location="cpu", weights_only=True, mmap=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
            raise InputError(f"{checkpoint} is damaged, or is not a checkpoint. Train the model again.") from None
        header = saved.get("compvqa", {}) if isinstance(saved, dict) else {}
        if header.get("stage") != cls.__name__:
            raise InputError(f"{checkpoint} holds {header.get('stage', 'no compvqa model')}, not {cls.__name__}.")
        if header["format"] > CHECKPOINT_FORMAT:
            raise InputError(f"{checkpoint} was written by a newer compvqa. Upgrade to open it.")
        settings, weights = saved["hyper_parameters"], saved["state_dict"]
        if "settings" in header and header["settings"] != _digest(settings):
            raise InputError(f"{checkpoint} has other vocabularies or settings than its weights were trained with.")
        module = cls(**settings, **parts)
        ours, theirs = ({(key, value.shape) for key, value in each.items()} for each in (module.state_dict(), weights))
        if unfit := {key for key, _ in ours ^ theirs}:
            raise InputError(
                f"{checkpoint} has {len(unfit)} weights missing, unknown or of another size ({some_of(unfit)})."
            )
        module.load_state_dict(weights)
        return module
