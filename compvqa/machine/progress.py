"""A trainer's progress: a bar in a terminal, and plain lines in a log file."""

from math import inf
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar, TQDMProgressBar

from vqa_core.io.progress import ProgressLines, log_file

LOSS_SHOWN_EVERY = 20


def progress_callback() -> ProgressBar:
    return LoggedProgress() if log_file() else LossBar()


def _losses(trainer: Trainer) -> dict[str, float]:
    """The host has to wait for the GPU to read these, so they are read only now and then."""
    return {name: float(value) for name, value in trainer.callback_metrics.items() if "loss" in name}


class LossBar(TQDMProgressBar):
    """Lightning's bar, with the losses."""

    def __init__(self) -> None:
        super().__init__()
        self.losses: dict[str, float] = {}

    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        if trainer.global_step % LOSS_SHOWN_EVERY == 0:
            self.losses = _losses(trainer)
        return self.losses | trainer.progress_bar_metrics


class LoggedProgress(ProgressBar):
    """Writes plain lines about each epoch, validation and evaluation. Lightning disables it on later processes."""

    def __init__(self) -> None:
        super().__init__()
        self.is_enabled = True
        self.under_way: dict[str, ProgressLines] = {}

    def disable(self) -> None:
        self.is_enabled = False

    def enable(self) -> None:
        self.is_enabled = True

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Any, index: int) -> None:
        if "train" not in self.under_way:  # a resumed epoch starts at any index
            planned = f" of {trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
            title = f"Epoch {trainer.current_epoch + 1}{planned}"
            total = _known(self.total_train_batches)
            self.under_way["train"] = ProgressLines(title, total, "batches", index, self._scores)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._advance("train")

    def on_train_epoch_end(self, *_: Any) -> None:
        self._finish("train")

    def on_validation_start(self, *_: Any) -> None:
        self.under_way["validation"] = ProgressLines("Validating", _known(self.total_val_batches), "batches")

    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        self._advance("validation")

    def on_validation_end(self, *_: Any) -> None:
        self._finish("validation")

    def on_predict_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.under_way["predict"] = ProgressLines("Evaluating", _known(sum(trainer.num_predict_batches)), "batches")

    def on_predict_batch_end(self, *_: Any, **__: Any) -> None:
        self._advance("predict")

    def on_predict_end(self, *_: Any) -> None:
        self._finish("predict")

    def _advance(self, loop: str) -> None:
        if self.is_enabled:
            self.under_way[loop].update()

    def _finish(self, loop: str) -> None:
        if loop in self.under_way:
            self.under_way.pop(loop).close()

    def _scores(self) -> str:
        scores = _losses(self.trainer) | self.trainer.progress_bar_metrics
        return ", ".join(f"{name} {value:.4g}" for name, value in scores.items())


def _known(batches: float) -> int | None:
    return None if batches == inf else int(batches)
