"""The one datamodule, for every data set and every module."""

from dataclasses import replace
from typing import TYPE_CHECKING, Protocol, cast

from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from datamodules.loaders import Collate, ResumableLoader, make_loader
from datamodules.reader import TRAIN, Reader
from datamodules.sources import Sources
from datamodules.splits import Split

if TYPE_CHECKING:
    from datamodules.tasks.base import Task


class Consumer(Protocol):
    """What the datamodule needs of a module: the task that gives its samples, and the way to batch them."""

    @property
    def collate(self) -> Collate: ...

    def make_task(self, data: "DataModule") -> "Task": ...


class DataModule(LightningDataModule):
    """Serves whichever module the trainer runs, with the samples of that module's task.

    `split` is validated, tested and predicted. `limit` and `seed` draw a sample of each split. With
    `shuffle_features`, a control, each image gets another one's region features. With `train_on_val`, GQA's val is
    trained on too, unless it is evaluated. The images in `left_out` are not evaluated.
    """

    def __init__(
        self,
        reader: Reader,
        sources: Sources | None = None,
        *,
        split: str = "val",
        limit: int | None = None,
        seed: int = 0,
        batch_size: int = 32,
        workers: int = 0,
        shuffle_features: bool = False,
        train_on_val: bool = False,
        left_out: frozenset[str] = frozenset(),
    ) -> None:
        super().__init__()
        self.reader = reader
        self.sources = sources or Sources()
        self.shuffle_features = shuffle_features
        also = tuple(reader.more_training(split)) if train_on_val else ()
        self.training = Split(reader, TRAIN, limit, seed, also)
        self.evaluated = Split(reader, split, limit, seed, left_out=left_out)
        self.batch_size = batch_size
        self.workers = workers
        self._tasks: dict[Consumer, Task] = {}

    def use_sources(self, sources: Sources) -> None:
        """Takes programs, scenes and regions from these sources from now on."""
        self.sources = sources
        self._tasks.clear()

    def leave_out(self, image_ids: frozenset[str]) -> None:
        """Takes these images out of the evaluated split. Its sample is drawn anew from the rest."""
        self.evaluated = replace(self.evaluated, left_out=self.evaluated.left_out | image_ids)
        self._tasks.clear()

    def task(self, module: Consumer) -> "Task":
        """Returns a module's task on this data, which is made once."""
        if module not in self._tasks:
            self._tasks[module] = module.make_task(self)
        return self._tasks[module]

    @property
    def _module(self) -> Consumer:
        assert self.trainer is not None, "Give this datamodule to a Trainer, or read task(module)'s samples."
        return cast(Consumer, self.trainer.lightning_module)

    def train_dataloader(self) -> DataLoader:
        """Returns a shuffling loader. Its batches are smaller where the module accumulates `micro_batches` of them."""
        samples = self.task(self._module).training_samples
        size = self.batch_size // getattr(self._module, "micro_batches", 1)
        return ResumableLoader(samples, self._module.collate, size, self.workers)

    def val_dataloader(self) -> DataLoader:
        samples = self.task(self._module).evaluation_samples
        return make_loader(samples, self._module.collate, self.batch_size, self.workers)

    def test_dataloader(self) -> DataLoader:
        return self.val_dataloader()

    def predict_dataloader(self) -> DataLoader:
        return self.val_dataloader()
