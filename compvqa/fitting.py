"""Fitting a module so that a killed job can go on."""

import logging
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import Logger
from torch.utils.data import DataLoader

from compvqa import processes
from compvqa.trainers import make_trainer

log = logging.getLogger(__name__)


class RandomState(Callback):
    """Travels in the checkpoint, so that a training that goes on draws what an unbroken one would."""

    def state_dict(self) -> dict[str, Any]:
        on_gpu = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None
        return {"states": processes.from_each((torch.get_rng_state(), on_gpu))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        on_cpu, on_gpu = state_dict["states"][processes.rank()]
        torch.set_rng_state(on_cpu.cpu())
        if on_gpu is not None:
            torch.cuda.set_rng_state(on_gpu.cpu())


def fit(
    config: DictConfig,
    checkpoint: Path,
    loggers: list[Logger],
    module: LightningModule,
    epochs: int,
    callbacks: list[Callback],
    loaders: tuple[DataLoader, DataLoader | None],
) -> Trainer:
    """Saves the checkpoint after each epoch, and goes on from it if it is already there."""
    saver = ModelCheckpoint(
        checkpoint.parent, checkpoint.stem, enable_version_counter=False, save_on_train_epoch_end=True
    )
    trainer = make_trainer(
        config, [*callbacks, RandomState(), saver], logger=loggers, enable_checkpointing=True, max_epochs=epochs
    )
    if is_resumed := processes.from_each(checkpoint.exists())[0]:
        log.info("Going on from %s.", checkpoint)
    trainer.fit(module, *loaders, ckpt_path=checkpoint if is_resumed else None, weights_only=True)
    return trainer
