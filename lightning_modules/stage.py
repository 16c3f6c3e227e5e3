"""What every method's LightningModule shares."""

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
        raise NotImplementedError

    def predict_with_loss(self, batch: Any) -> tuple[list[Record], Tensor | None]:
        return self.predict_step(batch), None

    def vet(self, records: Sequence[Record]) -> None:
        """Raises an InputError if these Records, a run's first or all of them, show that its score would mislead."""

    def untrained(self) -> "Stage | None":
        """Returns the same method without training, if it can answer so. A run then says what training gained."""
        return None

    def make_task(self, data: DataModule) -> Task:
        return Answering(data, self.needs)

    @property
    def task(self) -> Any:
        return self.trainer.datamodule.task(self)  # type: ignore[attr-defined]

    def place(self, placement: Placement) -> None:
        self.placement = placement
        for model in self.frozen_models():
            model.follow(placement.device, placement.frozen_dtype)
        share_encoding_store(self.frozen_models())

    def frozen_models(self) -> list[FrozenModel]:
        return frozen_models(self)

    def code(self) -> list[Any]:
        """The classes and functions that make its answers."""
        return [type(self)]

    def setup(self, stage: str) -> None:
        self.place(Placement.of(self.trainer))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch, list):  # plain samples hold no tensors
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def on_validation_start(self) -> None:
        self.metrics, self.mean_loss = TaskMetrics(self.task).to(self.device), MeanMetric("ignore").to(self.device)

    def validation_step(self, batch: Any) -> None:
        records, loss = self.predict_with_loss(batch)
        self.metrics.update(records)
        self.mean_loss.update(torch.nan if loss is None else loss.float(), len(records))

    def on_validation_epoch_end(self, prefix: str = "val") -> None:
        for name, value in (self.metrics.compute() | {"loss": self.mean_loss.compute().item() or None}).items():
            if isinstance(value, int | float) and value == value:
                self.log(f"{prefix}/{name}", float(value), prog_bar=name == self.task.main_score)

    def on_test_start(self) -> None:
        self.on_validation_start()

    def test_step(self, batch: Any) -> None:
        self.validation_step(batch)

    def on_test_epoch_end(self) -> None:
        self.on_validation_epoch_end("test")
