"""Lightning's trainer as the config describes it, and running a module without one."""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from operator import length_hint
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.utilities import move_data_to_device
from omegaconf import DictConfig
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.plugins import TorchCheckpointIO
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy
from tqdm.auto import tqdm

from compvqa.config import build
from vqa_core.errors import InputError

LOSS_SHOWN_EVERY = 20
PATIENCE = timedelta(hours=12)
"""How long a process waits for the others, one of which may be preparing data."""
_ADVICE_THAT_DOES_NOT_APPLY = (
    "does not have many workers",
    "smaller than the logging interval",
    "exists and is not empty",
    "overridden `transfer_batch_to_device`",
    "LeafSpec",
    "sync_dist=True",
    "Total length of `DataLoader` across ranks is zero",
    "find_unused_parameters=True was specified",
    "within local rank has zero length",
    "in eval mode at the start of training",
)


class WholeCheckpoints(TorchCheckpointIO):
    """A job that is killed while it saves leaves the checkpoint before."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, staging := Path(f"{path}.partial"))
        staging.replace(path)


class ProgressBar(TQDMProgressBar):
    """It reads the loss only now and then, since the host has to wait for the GPU to do so."""

    def __init__(self) -> None:
        super().__init__(refresh_rate=1 if sys.stdout.isatty() else 100)
        self.losses: dict[str, float] = {}

    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        if trainer.global_step % LOSS_SHOWN_EVERY == 0:
            self.losses = {name: float(value) for name, value in trainer.callback_metrics.items() if "loss" in name}
        return self.losses | trainer.progress_bar_metrics


def make_trainer(config: DictConfig, callbacks: list[Callback], **options: Any) -> Trainer:
    """Precision `auto` is bf16 on a GPU that has it, and fp32 elsewhere."""
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", f".*({'|'.join(_ADVICE_THAT_DOES_NOT_APPLY)})")
    settings = {"logger": False, "enable_checkpointing": False} | build(config.trainer) | options
    if settings["precision"] == "auto":
        on_gpu = settings["accelerator"] != "cpu" and torch.cuda.is_available()
        settings["precision"] = "bf16-mixed" if on_gpu and torch.cuda.is_bf16_supported(False) else "32-true"
    if settings.get("enable_progress_bar", True):
        callbacks = [*callbacks, ProgressBar()]
    # A job that SLURM starts again goes on from the run folder, not from a checkpoint of Lightning's own.
    plugins: Any = [WholeCheckpoints(), *([SLURMEnvironment(auto_requeue=False)] if SLURMEnvironment.detect() else [])]
    try:
        trainer = Trainer(callbacks=callbacks, plugins=plugins, **settings)
        if trainer.num_devices * trainer.num_nodes > 1:
            # Which of a model's parts take a step depends on the batch, and its buffers never change.
            settings["strategy"] = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False, timeout=PATIENCE)
            trainer = Trainer(callbacks=callbacks, plugins=plugins, **settings)
    except Exception as error:  # Lightning raises several kinds for a bad setting
        raise InputError(f"The trainer options do not work here: {error}") from None
    return trainer


@contextmanager
def running(
    config: DictConfig, module: torch.nn.Module, batches: Iterable[Any], title: str = ""
) -> Iterator[Iterator[Any]]:
    """Outside a trainer, in this process alone: the batches on its device, with the module there too."""
    trainer = make_trainer(config, [])
    device = trainer.strategy.root_device
    module.to(device).eval()
    with torch.no_grad(), trainer.precision_plugin.forward_context():
        moved = (batch if isinstance(batch, list) else move_data_to_device(batch, device) for batch in batches)
        yield iter(tqdm(moved, title, total=length_hint(batches), disable=None if title else True))
    module.cpu()
