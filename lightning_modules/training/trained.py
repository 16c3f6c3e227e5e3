"""What the stages with weights add: an optimiser, and checkpoints that stand alone."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.plugins import Precision
from pytorch_lightning.utilities import GradClipAlgorithmType
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from datamodules.datamodule import DataModule
from lightning_modules.optimization import Optimization
from lightning_modules.stage import Stage
from lightning_modules.training import checkpoints
from vqa_core.errors import InputError, some_of
from vqa_core.io.identity import code_digest


class TrainedStage(Stage):
    """A stage with weights to train.

    Its hyperparameters are plain data, `lr` and `weight_decay` among them, and rebuild it without the data set.
    """

    optimization = Optimization()
    activation_bytes = 0.0
    """The memory that a training step needs for each sample, under autocast. At 0, no batch is split to fit a GPU."""
    micro_batches = 1
    """How many parts a batch is split into. The trainer must accumulate their gradients."""
    provenance: Mapping[str, Any] = {}
    """What its training rests on. It goes into checkpoints."""
    seen_photos: Mapping[str, str] = {}
    """The `SeenPhotos` of its training, packed. They go into checkpoints too."""

    def prepare_training(
        self, optimization: Optimization, provenance: Mapping[str, Any], seen_photos: Mapping[str, str]
    ) -> None:
        """Takes a run's optimiser and schedule, and what its checkpoints are to record of that run."""
        self.optimization = optimization
        self.provenance = provenance
        self.seen_photos = seen_photos

    def split_batches(self, parts: int) -> None:
        """Has each training batch come in this many micro-batches."""
        self.micro_batches = parts

    def pretraining(self, data: DataModule) -> tuple[str, LightningModule, int] | None:
        """Returns the name, the module and the epochs of a part that is fitted first, on a data loader of its own."""
        return None

    def default_epochs(self, data: DataModule, processes: int) -> int | None:
        """Returns the number of epochs to train for where the options do not say."""
        return None

    def export(self, folder: Path) -> None:
        """Adds to its finished training's folder whatever other programs need to load it."""

    def facts(self) -> dict[str, Any]:
        """Returns what later runs need in order to find this one. It goes into `run.json`."""
        return {}

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        """Builds the optimiser and the schedule of `optimization`. Biases and norms have no weight decay."""
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        matrices = [parameter for parameter in trained if parameter.ndim > 1]
        vectors = [parameter for parameter in trained if parameter.ndim <= 1]
        optimizer = self.optimization.optimizer(
            params=[{"params": matrices}, {"params": vectors, "weight_decay": 0.0}],
            lr=self.hparams["lr"],
            weight_decay=self.hparams["weight_decay"],
            fused=self.trainer.precision in ("32-true", "bf16-mixed"),
        )
        scheduler = self.optimization.scheduler(
            optimizer=optimizer, total_steps=self.trainer.estimated_stepping_batches
        )
        if isinstance(scheduler, ReduceLROnPlateau):
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": "val/loss"}}
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        self.log("lr", torch.tensor(optimizer.param_groups[0]["lr"]))

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Clips the gradients, also for a fused optimiser.

        Lightning's mixed precision refuses to do that, though only fp16 scales its gradients.
        """
        algorithm = GradClipAlgorithmType(gradient_clip_algorithm or "norm")
        Precision.clip_gradients(self.trainer.precision_plugin, optimizer, gradient_clip_val or 0, algorithm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Adds the header, the provenance and the photos that the training has seen."""
        header = checkpoints.header(type(self), checkpoint["hyper_parameters"])
        checkpoint["compvqa"] = header | {"run": dict(self.provenance), "seen_photos": dict(self.seen_photos)}

    @classmethod
    def load(cls, checkpoint: str | Path, **parts: Any) -> Self:
        """Returns the model in a checkpoint, as the subclass that saved it.

        `parts` are arguments of the constructor that are not stored, or that override those that are.
        """
        module, weights = cls._rebuild(Path(checkpoint), parts)
        unfit = {name for name, _ in _shapes(module.state_dict()) ^ _shapes(weights)}
        if unfit:
            raise InputError(
                f"{checkpoint} has {len(unfit)} weights missing, unknown or of another size ({some_of(unfit)})."
            )
        module.load_state_dict(weights)
        return module

    @classmethod
    def started_from(cls, checkpoint: Path, **changes: Any) -> Self:
        """Returns a checkpoint's model, to fine-tune. Rows that `changes` add to a vocabulary start at random."""
        module, weights = cls._rebuild(checkpoint, changes)
        ours = module.state_dict()
        for name, stored in weights.items():
            stored_part = tuple(slice(size) for size in stored.shape)
            ours[name][stored_part] = stored
        return module

    @classmethod
    def _rebuild(cls, checkpoint: Path, changes: dict[str, Any]) -> tuple[Self, dict[str, Tensor]]:
        """Returns an untrained module with a checkpoint's class and settings, and that checkpoint's weights."""
        saved = checkpoints.read(checkpoint)
        stored_class = checkpoints.stored_class(checkpoint, saved, cls)
        settings = saved["hyper_parameters"] | changes
        return stored_class(**settings), saved["state_dict"]

    def identity(self) -> str:
        """Returns a digest of its code, its settings and its weights, by which its results are cached."""
        digest = sha256((code_digest(type(self)) + checkpoints.digest_settings(self.hparams)).encode())
        for weights in self.state_dict().values():
            digest.update(weights.cpu().numpy().tobytes())
        return digest.hexdigest()


def _shapes(weights: Mapping[str, Tensor]) -> set[tuple[str, torch.Size]]:
    return {(name, tensor.shape) for name, tensor in weights.items()}
