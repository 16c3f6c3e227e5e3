"""Lightning's trainer as the settings describe it."""

import logging
import sys
import warnings
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar, TQDMProgressBar
from pytorch_lightning.plugins import TorchCheckpointIO
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy

from compvqa.pipeline.settings import Settings
from lightning_modules.inference import Placement
from models import kernels
from vqa_core.errors import InputError
from vqa_core.files import write_whole

LOSS_SHOWN_EVERY = 20
PATIENCE = timedelta(hours=12)
"""How long a process waits for the others, one of which may be preparing data."""
_ADVICE_THAT_DOES_NOT_APPLY = (
    "does not have many workers",
    "smaller than the logging interval",
    "exists and is not empty",
    "overridden `transfer_batch_to_device`",
    "LeafSpec",
    "your dataloader is not resumable",
    "callbacks used to create the checkpoint",
    "sync_dist=True",
    "Total length of `DataLoader` across ranks is zero",
    "find_unused_parameters=True was specified",
    "within local rank has zero length",
    "in eval mode at the start of training",
)


class WholeCheckpoints(TorchCheckpointIO):
    """A job that is killed while it saves leaves the checkpoint before."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with write_whole(Path(path)) as file:
            torch.save(checkpoint, file)


class LossBar(TQDMProgressBar):
    """It reads the loss only now and then, since the host has to wait for the GPU to do so."""

    def __init__(self) -> None:
        super().__init__(refresh_rate=1 if sys.stdout.isatty() else 100)
        self.losses: dict[str, float] = {}

    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        if trainer.global_step % LOSS_SHOWN_EVERY == 0:
            self.losses = {name: float(value) for name, value in trainer.callback_metrics.items() if "loss" in name}
        return self.losses | trainer.progress_bar_metrics


def _auto_precision(settings: Settings, accelerator: str) -> str:
    """bf16 on a GPU that has it. On an older one, fp16 for methods of frozen models, whose weights it halves.

    On a CPU that has it, bf16 for those methods and at the full size. Small trained models gain nothing from it.
    """
    options = settings.module.options
    has_frozen_models = settings.kind == "eval" and any(map(options.get, ("vision", "detector", "llm", "captioner")))
    if accelerator == "cpu" or not torch.cuda.is_available():
        is_on_cpu = accelerator == "cpu" or not torch.backends.mps.is_available()
        gains = has_frozen_models or settings.config.options.get("size", {}).get("name") == "full"
        return "bf16-mixed" if is_on_cpu and kernels.HAS_BF16 and gains else "32-true"
    if torch.cuda.is_bf16_supported(False):
        return "bf16-mixed"
    return "16-mixed" if has_frozen_models else "32-true"


def make_trainer(settings: Settings, callbacks: Sequence[Callback] = (), **changes: Any) -> Trainer:
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", f".*({'|'.join(_ADVICE_THAT_DOES_NOT_APPLY)})")
    options = {"logger": False, "enable_checkpointing": False} | settings.trainer.build() | changes
    if options["precision"] == "auto":
        options["precision"] = _auto_precision(settings, options["accelerator"])
    if options.get("enable_progress_bar", True) and not any(isinstance(each, ProgressBar) for each in callbacks):
        callbacks = [*callbacks, LossBar()]
    # A job that SLURM starts again resumes from the run folder, not from a checkpoint of Lightning's own.
    slurm = [SLURMEnvironment(auto_requeue=False)] if SLURMEnvironment.detect() else []
    options |= {"callbacks": list(callbacks), "plugins": [WholeCheckpoints(), *slurm, *options.get("plugins", ())]}
    try:
        trainer = Trainer(**options)
        if options.get("strategy", "auto") == "auto" and trainer.num_devices * trainer.num_nodes > 1:
            # Which of a model's parts take a step depends on the batch, and its buffers never change.
            ddp = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False, timeout=PATIENCE)
            trainer = Trainer(**options | {"strategy": ddp})
    except Exception as error:  # Lightning raises several kinds for a bad setting
        raise InputError(f"The trainer options do not work here: {error}") from None
    if getattr(trainer.strategy, "_start_method", "popen") != "popen":
        raise InputError("A run's processes must outlive one fit, which spawned ones do not. Use trainer.strategy=ddp.")
    return trainer


def placement_of(settings: Settings) -> Placement:
    return Placement.of(make_trainer(settings))
