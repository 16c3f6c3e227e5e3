"""Fitting a module so that a killed job can resume, also inside an epoch."""

import logging
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger

from compvqa.config.settings import Settings
from compvqa.machine import processes
from compvqa.machine.memory import micro_batches
from compvqa.machine.signals import Stopped, watch
from compvqa.machine.trainers import make_trainer
from datamodules.datamodule import DataModule
from datamodules.loaders import ResumableLoader
from lightning_modules.training import checkpoints
from vqa_core.errors import InputError

CHECKED_EVERY = 20
LEAST_SECONDS, SAVING_SHARE = 30.0, 0.02
"""Inside an epoch, saves are at least this far apart, and take at most this share of the time."""
log = logging.getLogger(__name__)


class Resumption(Checkpoint):
    """Saves to `path` after each epoch, now and then inside one, and before a signal stops it. The random state
    travels along, so that a resumed training draws what an unbroken one would. One that diverges is stopped."""

    def __init__(self, path: Path) -> None:
        self.path, self.micro_batches, self.due = path, 1, monotonic() + LEAST_SECONDS
        self.is_finite: Any = True
        self.position: tuple[int, int] | None = None
        """Inside an epoch: the seed of its order, and the batches done."""

    @property
    def state_key(self) -> str:
        return "RandomState"  # as checkpoint format 1 has it

    def require_finite(self, trainer: Trainer, weights: bool) -> None:
        if not self.is_finite or (weights and not checkpoints.are_finite(trainer.lightning_module.state_dict())):
            raise InputError(
                f"The training diverged: its loss or its weights were NaN or infinite by step {trainer.global_step}. "
                "Train again with a lower learning rate."
            )

    def save(self, trainer: Trainer, position: tuple[int, int] | None) -> None:
        start, self.position = monotonic(), position
        self.require_finite(trainer, weights=True)
        trainer.save_checkpoint(self.path, weights_only=False)
        self.due = monotonic() + max(LEAST_SECONDS, (monotonic() - start) / SAVING_SHARE)
        if trainer.strategy.reduce_boolean_decision(watch.received is not None, all=False):
            raise Stopped

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        if "loss" in outputs and trainer.precision != "16-mixed":  # whose scaler skips the steps that overflow
            self.is_finite = outputs["loss"].isfinite() & self.is_finite
        if trainer.global_step % CHECKED_EVERY == 0:  # the host waits for the GPU to read it
            self.require_finite(trainer, weights=False)
        has_stepped = (index + 1) % trainer.accumulate_grad_batches == 0
        if has_stepped and index + 1 < trainer.num_training_batches and not trainer.should_stop:
            is_due = monotonic() > self.due or watch.received is not None
            if trainer.strategy.reduce_boolean_decision(is_due, all=False):
                self.save(trainer, (_loader(trainer).order.seed, index + 1))

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.should_stop:
            self.save(trainer, None)

    def state_dict(self) -> dict[str, Any]:
        on_gpu = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None
        states = processes.from_each((torch.get_rng_state(), on_gpu))
        return {"states": states, "position": self.position, "micro_batches": self.micro_batches}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        (on_cpu, on_gpu), self.position = state_dict["states"][processes.rank()], state_dict.get("position")
        torch.set_rng_state(on_cpu.cpu())
        if on_gpu is not None:
            torch.cuda.set_rng_state(on_gpu.cpu())

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        watch.start(deferring=True)
        if self.position:
            _loader(trainer).seek(*self.position)

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.require_finite(trainer, weights=True)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.require_finite(trainer, weights=True)
        watch.is_deferring = False


def _loader(trainer: Trainer) -> ResumableLoader:
    assert isinstance(trainer.train_dataloader, ResumableLoader)
    return trainer.train_dataloader


def fit(
    settings: Settings,
    checkpoint: Path,
    loggers: list[Logger],
    module: Any,
    data: DataModule | None = None,
    callbacks: Sequence[Callback] = (),
    **changes: Any,
) -> None:
    """Resumes from the checkpoint if it is there. At the end it holds the weights alone, which marks it as done."""
    is_resumed = processes.from_each(checkpoint.exists())[0]
    if is_resumed and "optimizer_states" not in (
        saved := checkpoints.load(checkpoint, "Delete it to train from the start.")
    ):
        module.load_state_dict(saved["state_dict"])
        return
    callbacks = [*callbacks, resumption := Resumption(checkpoint)]
    changes |= {"logger": loggers or False, "enable_checkpointing": True, "default_root_dir": checkpoint.parent}
    trainer = make_trainer(settings, callbacks, **changes)
    if is_resumed:
        log.info("Resuming from %s, at step %d.", checkpoint, saved["global_step"])
        # Lightning counts its place in micro-batches, so their size stays, whatever the card.
        resumption.micro_batches = saved["callbacks"].get(resumption.state_key, {}).get("micro_batches", 1)
        del saved
    elif "accumulate_grad_batches" not in settings.trainer.options:
        resumption.micro_batches = micro_batches(module, getattr(data or module, "batch_size", 1), trainer)
    trainer.accumulate_grad_batches *= resumption.micro_batches
    module.micro_batches = resumption.micro_batches
    trainer.fit(module, datamodule=data, ckpt_path=checkpoint if is_resumed else None, weights_only=True)
    trainer.save_checkpoint(checkpoint, weights_only=True)
    if watch.received:
        raise Stopped
