"""Ends a training with the weights of its best epoch."""

import logging
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

log = logging.getLogger(__name__)


class BestEpoch(Callback):
    """Keeps the weights that scored highest in `monitor`, and puts them back when the training ends.

    They are part of its state, so a killed training resumes with them. Where the score is never logged, as on a split
    without answers, the last weights stay.
    """

    def __init__(self, monitor: str) -> None:
        self.monitor = monitor
        self.score: float | None = None
        self.epoch = 0
        self.weights: dict[str, Tensor] = {}

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        """Keeps a copy of the weights if they are the best so far."""
        logged = trainer.callback_metrics.get(self.monitor)
        if logged is None or trainer.sanity_checking or trainer.state.fn != "fit":
            return
        if self.score is None or float(logged) > self.score:
            self.score = float(logged)
            self.epoch = trainer.current_epoch + 1
            self.weights = {name: weight.to("cpu", copy=True) for name, weight in module.state_dict().items()}

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        """Puts the best weights back."""
        if self.weights:
            module.load_state_dict(self.weights)
            log.info(
                "Keeping epoch %d, the best by %s. Choosing it on this split flatters this split's score.",
                self.epoch,
                self.monitor,
            )

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "epoch": self.epoch, "weights": self.weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.score = state_dict["score"]
        self.epoch = state_dict["epoch"]
        self.weights = state_dict["weights"]
