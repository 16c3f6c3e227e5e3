"""A run's loggers: a CSV file, and W&B. A logger's target is given `folder` and `run_id` if it names them."""

from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger


def csv_logger(folder: Path) -> CSVLogger:
    """Returns a logger that writes under `logs/` in the run folder. The report draws its curves from that."""
    return CSVLogger(folder, name="logs")


def wandb_logger(folder: Path, run_id: str, **options: Any) -> Logger:
    """Returns a `TraceLogger`, with the options of `configs/logger/wandb.yaml`."""
    from compvqa.tracking.wandb_run import TraceLogger  # W&B takes a second to import

    return TraceLogger(folder, run_id, **options)
