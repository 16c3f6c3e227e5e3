"""Fits a module so that a killed job can resume, also inside an epoch."""

import logging
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger
from torch import Tensor

from compvqa.config.settings import Settings
from compvqa.machine import processes
from compvqa.machine.memory import count_micro_batches
from compvqa.machine.signals import Stopped, watch
from compvqa.machine.trainers import make_trainer, placement_of
from datamodules.datamodule import DataModule
from datamodules.loaders import ResumableLoader
from lightning_modules.training import checkpoints
from lightning_modules.training.trained import TrainedStage
from vqa_core.errors import InputError

CHECKED_EVERY = 20
"""The steps between two checks that the loss is finite. For each check, the host waits for the GPU."""
LEAST_SECONDS = 30.0
"""The shortest time between two saves inside an epoch."""
SAVING_SHARE = 0.02
"""The largest share of the time that those saves may take."""
_STATE_KEY = "RandomState"  # as checkpoint format 1 has it
log = logging.getLogger(__name__)


def fit(
    settings: Settings,
    module: LightningModule,
    checkpoint: Path,
    loggers: list[Logger],
    epochs: int | None,
    data: DataModule | None = None,
    callbacks: Sequence[Callback] = (),
) -> None:
    """Trains a module, going on from `checkpoint` if that exists. Without `data`, the module has its own loader.

    At the end the checkpoint holds the weights alone, which marks the fit as done.
    """
    is_resumed = processes.from_first(checkpoint.exists())
    if is_resumed:
        saved = checkpoints.load(checkpoint, "Delete it to train from the start.")
        if "optimizer_states" not in saved:
            module.load_state_dict(saved["state_dict"])
            return
        log.info("Resuming from %s, at step %d.", checkpoint, saved["global_step"])
        # Lightning counts its place in micro-batches, so their size stays, whatever the card.
        micro_batches = saved["callbacks"].get(_STATE_KEY, {}).get("micro_batches", 1)
        del saved
    elif "accumulate_grad_batches" in settings.trainer.options:
        micro_batches = 1
    else:
        batch_size = getattr(data or module, "batch_size", 1)
        micro_batches = count_micro_batches(module, batch_size, placement_of(settings))

    trainer = make_trainer(
        settings,
        [*callbacks, Resumption(checkpoint, micro_batches)],
        max_epochs=epochs,
        accumulate_grad_batches=settings.trainer.options.get("accumulate_grad_batches", 1) * micro_batches,
        logger=loggers or False,
        enable_checkpointing=True,
        default_root_dir=checkpoint.parent,
    )
    loader = None
    if isinstance(module, TrainedStage):
        module.split_batches(micro_batches)
    elif micro_batches > 1:
        loader = _in_micro_batches(module.train_dataloader(), micro_batches)
    trainer.fit(module, loader, datamodule=data, ckpt_path=checkpoint if is_resumed else None, weights_only=True)
    trainer.save_checkpoint(checkpoint, weights_only=True)
    if watch.received:
        raise Stopped


def _in_micro_batches(loader: ResumableLoader, parts: int) -> ResumableLoader:
    """Returns a loader of the same samples that gives each batch in this many parts."""
    batch_size = (loader.batch_size or 1) // parts
    return ResumableLoader(loader.dataset, loader.collate_fn, batch_size, loader.num_workers)


class Resumption(Checkpoint):
    """Saves to `path` after each epoch, now and then inside one, and before a signal stops the training.

    The random state is saved too, so that a resumed training draws what an unbroken one would. A training that
    diverges is stopped before it can overwrite a good checkpoint.
    """

    def __init__(self, path: Path, micro_batches: int) -> None:
        self.path = path
        self.micro_batches = micro_batches
        self.next_save = monotonic() + LEAST_SECONDS
        self.is_loss_finite: Tensor | bool = True
        self.position: tuple[int, int] | None = None
        """Inside an epoch: the seed of its order, and the batches done."""

    @property
    def state_key(self) -> str:
        return _STATE_KEY

    def state_dict(self) -> dict[str, Any]:
        on_gpu = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None
        states = processes.from_each((torch.get_rng_state(), on_gpu))
        return {"states": states, "position": self.position, "micro_batches": self.micro_batches}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.position = state_dict.get("position")
        on_cpu, on_gpu = state_dict["states"][processes.rank()]
        torch.set_rng_state(on_cpu.cpu())
        if on_gpu is not None:
            torch.cuda.set_rng_state(on_gpu.cpu())

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        watch.start(deferring=True)
        if self.position:
            _loader_of(trainer).seek(*self.position)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: object, index: int
    ) -> None:
        if "loss" in outputs and trainer.precision != "16-mixed":  # whose scaler skips the steps that overflow
            self.is_loss_finite = outputs["loss"].isfinite() & self.is_loss_finite
        if trainer.global_step % CHECKED_EVERY == 0 and not self.is_loss_finite:
            raise _divergence_error(trainer)

        done = index + 1
        has_stepped = done % trainer.accumulate_grad_batches == 0
        if has_stepped and done < trainer.num_training_batches and not trainer.should_stop:
            is_due = monotonic() > self.next_save or watch.received is not None
            if trainer.strategy.reduce_boolean_decision(is_due, all=False):
                self._save(trainer, position=(_loader_of(trainer).order.seed, done))

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._require_finite(trainer)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.should_stop:
            self._save(trainer, position=None)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._require_finite(trainer)
        watch.stop_deferring()

    def _require_finite(self, trainer: Trainer) -> None:
        if not self.is_loss_finite or not checkpoints.are_finite(trainer.lightning_module.state_dict()):
            raise _divergence_error(trainer)

    def _save(self, trainer: Trainer, position: tuple[int, int] | None) -> None:
        """Saves the checkpoint, and then stops the training if any process has received a signal."""
        start = monotonic()
        self.position = position
        self._require_finite(trainer)
        trainer.save_checkpoint(self.path, weights_only=False)
        seconds = monotonic() - start
        self.next_save = monotonic() + max(LEAST_SECONDS, seconds / SAVING_SHARE)
        if trainer.strategy.reduce_boolean_decision(watch.received is not None, all=False):
            raise Stopped


def _divergence_error(trainer: Trainer) -> InputError:
    return InputError(
        f"The training diverged: its loss or its weights were NaN or infinite by step {trainer.global_step}. "
        "Train again with a lower learning rate."
    )


def _loader_of(trainer: Trainer) -> ResumableLoader:
    assert isinstance(trainer.train_dataloader, ResumableLoader)
    return trainer.train_dataloader
