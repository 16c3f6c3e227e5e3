"""What the stages with weights add: an optimiser, and checkpoints that stand alone."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.plugins import Precision
from torch.optim.lr_scheduler import ReduceLROnPlateau

from datamodules.datamodule import DataModule
from lightning_modules.optimization import Optimization
from lightning_modules.stage import Stage
from lightning_modules.training import checkpoints
from vqa_core.errors import InputError, some_of
from vqa_core.io.identity import code_digest


class TrainedStage(Stage):
    """Its hyperparameters are plain data, `lr` and `weight_decay` among them, and rebuild it without the data set."""

    optimization = Optimization()
    activation_bytes = 0.0
    """What a training step needs for each sample, under autocast. Without it, a batch is never split to fit a card."""
    micro_batches = 1
    """The parts in which a batch goes. The trainer must accumulate their gradients."""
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
        """A part that is fitted first, on a data loader of its own: its name, its module and its epochs."""
        return None

    def default_epochs(self, data: DataModule, processes: int) -> int | None:
        """How long it trains where the options do not say."""
        return None

    def export(self, folder: Path) -> None:
        """Adds to its finished training's folder whatever other programs need to load it."""

    def facts(self) -> dict[str, Any]:
        """What later runs need in order to find this one. It goes into `run.json`."""
        return {}

    def configure_optimizers(self) -> Any:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = self.optimization.optimizer(
            params=[
                {"params": [p for p in trained if p.ndim > 1]},
                {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
            ],
            lr=self.hparams["lr"],
            weight_decay=self.hparams["weight_decay"],
            fused=self.trainer.precision in ("32-true", "bf16-mixed"),
        )
        scheduler = self.optimization.scheduler(
            optimizer=optimizer, total_steps=self.trainer.estimated_stepping_batches
        )
        timing = {"monitor": "val/loss"} if isinstance(scheduler, ReduceLROnPlateau) else {"interval": "step"}
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **timing}}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        self.log("lr", torch.tensor(optimizer.param_groups[0]["lr"]))

    def configure_gradient_clipping(
        self, optimizer: torch.optim.Optimizer, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """Lightning's mixed precision refuses to clip for a fused optimiser, though only fp16 scales its gradients."""
        algorithm: Any = gradient_clip_algorithm or "norm"
        Precision.clip_gradients(self.trainer.precision_plugin, optimizer, gradient_clip_val or 0, algorithm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        header = checkpoints.header(type(self), checkpoint["hyper_parameters"])
        checkpoint["compvqa"] = header | {"run": dict(self.provenance), "seen_photos": dict(self.seen_photos)}

    @classmethod
    def load(cls, checkpoint: str | Path, **parts: Any) -> Self:
        """The model in a checkpoint, as the subclass that saved it. `parts` are arguments that are not stored."""
        saved = checkpoints.read(Path(checkpoint))
        module = checkpoints.stored_class(Path(checkpoint), saved, cls)(**saved["hyper_parameters"] | parts)
        weights = saved["state_dict"]
        ours, theirs = ({(key, value.shape) for key, value in each.items()} for each in (module.state_dict(), weights))
        if unfit := {key for key, _ in ours ^ theirs}:
            raise InputError(
                f"{checkpoint} has {len(unfit)} weights missing, unknown or of another size ({some_of(unfit)})."
            )
        module.load_state_dict(weights)
        return module

    @classmethod
    def started_from(cls, checkpoint: Path, **changes: Any) -> Self:
        """A model to fine-tune. Where `changes` lengthen a vocabulary, its new rows start at random."""
        saved = checkpoints.read(checkpoint)
        module = checkpoints.stored_class(checkpoint, saved, cls)(**saved["hyper_parameters"] | changes)
        ours = module.state_dict()
        for name, weights in saved["state_dict"].items():
            ours[name][tuple(map(slice, weights.shape))] = weights
        return module

    def identity(self) -> str:
        """It changes with the code, the settings and the weights."""
        digest = sha256((code_digest(type(self)) + checkpoints.digest_settings(self.hparams)).encode())
        for weights in self.state_dict().values():
            digest.update(weights.cpu().numpy().tobytes())
        return digest.hexdigest()
