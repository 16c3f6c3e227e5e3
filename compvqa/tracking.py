"""The Lightning trainer and its loggers."""

import logging
import os
import sys
import warnings
from contextlib import suppress
from netrc import NetrcParseError, netrc
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
import wandb
from omegaconf import DictConfig
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from compvqa.config import build
from vqa_core.errors import InputError

_ADVICE_THAT_DOES_NOT_APPLY = (
    "does not have many workers",
    "smaller than the logging interval",
    "exists and is not empty",
    "overridden `transfer_batch_to_device`",
    "LeafSpec",
    "in eval mode at the start of training",
)


class ProgressBar(TQDMProgressBar):
    def get_metrics(self, *args: Any) -> dict[str, Any]:
        return {name: value for name, value in super().get_metrics(*args).items() if name != "v_num"}


def has_wandb_credentials() -> bool:
    if os.environ.get("WANDB_API_KEY"):
        return True
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, NetrcParseError):
        return host in netrc(os.environ.get("NETRC")).hosts
    return False


def wandb_logger(folder: Path, project: str, entity: str | None) -> WandbLogger:
    """Offline without credentials, so it never prompts. With them, `WANDB_MODE` decides as usual."""
    offline = not has_wandb_credentials() and os.environ.get("WANDB_MODE") != "disabled"
    if offline:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    settings = wandb.Settings(silent=offline, console="off")
    mode: Any = "offline" if offline else None
    run = wandb.init(project=project, entity=entity, name=folder.name, dir=folder, mode=mode, settings=settings)
    return WandbLogger(experiment=run)


def csv_logger(folder: Path) -> CSVLogger:
    return CSVLogger(folder, name="logs")


def make_loggers(config: DictConfig, folder: Path) -> list[Logger]:
    return [build(node, folder=folder) for node in config.logger.values()]


def close_loggers(loggers: list[Logger]) -> None:
    for logger in loggers:
        logger.finalize("success")
        if isinstance(logger, WandbLogger):
            logger.experiment.finish()


def make_trainer(config: DictConfig, callbacks: list[Callback], **options: Any) -> Trainer:
    """Precision `auto` is bf16 on a GPU that has it, and fp32 elsewhere."""
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", f".*({'|'.join(_ADVICE_THAT_DOES_NOT_APPLY)})")
    settings = {"logger": False, "enable_checkpointing": False} | build(config.trainer) | options
    if settings["precision"] == "auto":
        on_gpu = settings["accelerator"] != "cpu" and torch.cuda.is_available()
        settings["precision"] = "bf16-mixed" if on_gpu and torch.cuda.is_bf16_supported(False) else "32-true"
    if settings.get("enable_progress_bar", True):
        callbacks = [*callbacks, ProgressBar(refresh_rate=1 if sys.stdout.isatty() else 100)]
    try:
        trainer = Trainer(callbacks=callbacks, **settings)
    except Exception as error:  # Lightning raises several kinds for a bad setting
        raise InputError(f"The trainer options do not work here: {error}") from None
    if trainer.world_size > 1:
        raise InputError("Runs use one device for now. Set trainer.devices=1.")
    return trainer
