"""A run's loggers: a CSV file, and W&B. A logger's target is given `folder` and `run_id` if it names them."""

from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger


def csv_logger(folder: Path) -> CSVLogger:
    return CSVLogger(folder, name="logs")


def wandb_logger(folder: Path, run_id: str, **options: Any) -> Logger:
    from compvqa.tracking.wandb_run import TraceLogger  # W&B takes a second to import

    return TraceLogger(folder, run_id, **options)
