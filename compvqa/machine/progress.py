"""A trainer's progress: a bar in a terminal, and plain lines in a log file."""

from math import inf
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar, TQDMProgressBar

from vqa_core.io.progress import ProgressLines, log_file

LOSS_SHOWN_EVERY = 20


def progress_callback() -> ProgressBar:
    """Returns the kind of progress report that suits where the output goes."""
    return LoggedProgress() if log_file() else LossBar()


def _losses(trainer: Trainer) -> dict[str, float]:
    """Returns the latest logged losses. The host waits for the GPU to read them, so call it only now and then."""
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

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: object, index: int) -> None:
        if "train" not in self.under_way:  # a resumed epoch starts at any index
            planned = f" of {trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
            title = f"Epoch {trainer.current_epoch + 1}{planned}"
            total = _count_or_none(self.total_train_batches)
            self.under_way["train"] = ProgressLines(title, total, "batches", index, self._scores)

    def on_train_batch_end(self, *_: object, **__: object) -> None:
        self._advance("train")

    def on_train_epoch_end(self, *_: object) -> None:
        self._finish("train")

    def on_validation_start(self, *_: object) -> None:
        self.under_way["validation"] = ProgressLines("Validating", _count_or_none(self.total_val_batches), "batches")

    def on_validation_batch_end(self, *_: object, **__: object) -> None:
        self._advance("validation")

    def on_validation_end(self, *_: object) -> None:
        self._finish("validation")

    def on_predict_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        total = _count_or_none(sum(trainer.num_predict_batches))
        self.under_way["predict"] = ProgressLines("Evaluating", total, "batches")

    def on_predict_batch_end(self, *_: object, **__: object) -> None:
        self._advance("predict")

    def on_predict_end(self, *_: object) -> None:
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


def _count_or_none(batches: float) -> int | None:
    """Returns a number of batches, or None where Lightning gives infinity because it does not know."""
    return None if batches == inf else int(batches)
