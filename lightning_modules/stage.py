"""What every method's LightningModule shares."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torchmetrics import MeanMetric

from datamodules.datamodule import DataModule
from datamodules.tasks.answering import Answering
from datamodules.tasks.base import Task, TaskMetrics
from lightning_modules.inference import Placement
from models.runtime.hub import FrozenModel, frozen_models
from models.vision.base import share_encoding_store
from vqa_core.question import Needs
from vqa_core.record import Record


class Stage(LightningModule):
    """A method: `collate` makes a batch from samples with the inputs in `needs`, and `predict_step` answers it.

    `validate` and `test` log its task's scores, as `val/accuracy` and the like. Frozen models among its attributes go
    to the run's device. They are not submodules, so Lightning neither saves nor wraps them.
    """

    needs = Needs.TEXT_ONLY
    collate: Callable[[list[Any]], Any] = list
    answers_questions = True
    """False for a parser, whose Records have programs or scenes and no answers."""
    is_control = False
    """Whether it is crippled on purpose, to show what a part is worth."""
    extractor = ""
    """What made the regions that it was trained on."""

    def __init__(self) -> None:
        super().__init__()
        self.allow_zero_length_dataloader_with_multiple_devices = True
        self.placement = Placement()
        self.extra_scores: dict[str, Any] = {}
        """Added to the run's metrics."""

    def predict_step(self, batch: Any) -> list[Record]:
        """Returns a Record for each sample of a batch that `collate` made."""
        raise NotImplementedError

    def predict_with_loss(self, batch: Any) -> tuple[list[Record], Tensor | None]:
        """Returns a batch's Records, and its validation loss if the method has one."""
        return self.predict_step(batch), None

    def vet(self, records: Sequence[Record]) -> None:
        """Raises an InputError if these Records, a run's first or all of them, show that its score would mislead."""

    def untrained(self) -> "Stage | None":
        """Returns the same method without training, if it can answer so. A run then says what training gained."""
        return None

    def make_task(self, data: DataModule) -> Task:
        """Returns what supplies this method's samples and scores its Records. The datamodule calls it once."""
        return Answering(data, self.needs)

    @property
    def task(self) -> Any:
        """Its task on the running trainer's data, of whichever subclass of `Task` its `make_task` returns."""
        return self.trainer.datamodule.task(self)  # type: ignore[attr-defined]

    def place(self, placement: Placement) -> None:
        """Notes the device and the precision of the run, and has the frozen models follow them."""
        self.placement = placement
        for model in self.frozen_models():
            model.follow(placement.device, placement.frozen_dtype)
        share_encoding_store(self.frozen_models())

    def frozen_models(self) -> list[FrozenModel]:
        """Returns the frozen models among its attributes."""
        return frozen_models(self)

    def code(self) -> list[Callable[..., object]]:
        """Returns the classes and functions that make its answers. A run does not resume once their code changes."""
        return [type(self)]

    def setup(self, stage: str) -> None:
        self.place(Placement.of(self.trainer))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch, list):  # plain samples hold no tensors
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def on_validation_start(self) -> None:
        self.metrics = TaskMetrics(self.task).to(self.device)
        self.mean_loss = MeanMetric(nan_strategy="ignore").to(self.device)

    def validation_step(self, batch: Any) -> None:
        records, loss = self.predict_with_loss(batch)
        self.metrics.update(records)
        self.mean_loss.update(torch.nan if loss is None else loss.float(), len(records))

    def on_validation_epoch_end(self, prefix: str = "val") -> None:
        """Logs each of the task's scores that is a number, and the mean loss if there is one."""
        scores = self.metrics.compute()
        loss = self.mean_loss.compute().item() or None
        for name, value in (scores | {"loss": loss}).items():
            if isinstance(value, int | float) and not math.isnan(value):
                self.log(f"{prefix}/{name}", float(value), prog_bar=name == self.task.main_score)

    def on_test_start(self) -> None:
        self.on_validation_start()

    def test_step(self, batch: Any) -> None:
        self.validation_step(batch)

    def on_test_epoch_end(self) -> None:
        self.on_validation_epoch_end("test")
