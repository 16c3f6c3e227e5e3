"""A run's loggers: a CSV file, and W&B."""

import os
from contextlib import suppress
from netrc import NetrcParseError, netrc
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import wandb
from omegaconf import DictConfig
from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from compvqa.config import build
from compvqa.wandb_extras import TraceLogger


def has_wandb_credentials() -> bool:
    if os.environ.get("WANDB_API_KEY"):
        return True
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, NetrcParseError):
        return host in netrc(os.environ.get("NETRC")).hosts
    return False


def wandb_logger(
    folder: Path, run_id: str, project: str, entity: str | None, photos: bool, checkpoints: bool
) -> WandbLogger:
    """Offline without credentials, so it never prompts. With them, `WANDB_MODE` decides as usual."""
    offline = not has_wandb_credentials() and os.environ.get("WANDB_MODE") != "disabled"
    if offline:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    settings = wandb.Settings(silent=offline, console="off")
    mode: Any = "offline" if offline else None
    run = wandb.init(
        project=project,
        entity=entity,
        name=folder.name,
        dir=folder,
        id=run_id,
        resume=None if offline else "allow",
        mode=mode,
        settings=settings,
    )
    return TraceLogger(run, photos, checkpoints)


def csv_logger(folder: Path) -> CSVLogger:
    return CSVLogger(folder, name="logs")


def make_loggers(config: DictConfig, folder: Path, run_id: str) -> list[Logger]:
    return [build(node, folder=folder, run_id=run_id) for node in config.logger.values()]


def close_loggers(loggers: list[Logger]) -> None:
    for logger in loggers:
        logger.finalize("success")
        if isinstance(logger, WandbLogger):
            logger.experiment.finish()
