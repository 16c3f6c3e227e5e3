"""Runs a method over the evaluated split, into the run's Records."""

import logging
import sys
from typing import Any, BinaryIO

import msgspec
from omegaconf import DictConfig
from pytorch_lightning import Callback, LightningModule, Trainer

from compvqa import processes
from compvqa.records import Records, open_for_appending
from compvqa.runs import Run
from compvqa.trainers import make_trainer
from datamodules.base import QuestionData
from datamodules.samples import Batches
from lightning_modules.program_parser import ProgramParser
from lightning_modules.stage import Stage

log = logging.getLogger(__name__)


class RecordWriter(Callback):
    """Appends each batch's Records to the run folder as soon as they exist."""

    def __init__(self, file: BinaryIO, data: QuestionData) -> None:
        self.file, self.data = file, data

    def on_predict_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        records = [self.data.graded(record, by_program=isinstance(module, ProgramParser)) for record in outputs]
        self.file.write(msgspec.json.Encoder().encode_lines(records))
        self.file.flush()
        if trainer.received_sigterm:  # Lightning catches it, and acts on it only in training
            sys.exit("Stopped. Run the same command with this run folder as out= to go on.")


def answer_all(config: DictConfig, run: Run, method: Stage, data: QuestionData) -> None:
    """The batches are those of one unbroken process, so neither devices nor restarts change an answer."""
    ids, batches = data.evaluation_samples.question_ids(), []
    if processes.rank() == 0:
        with Records(run.folder) as done:
            batches = [
                range(len(ids))[start : start + data.batch_size] for start in range(0, len(ids), data.batch_size)
            ]
            batches = [batch for batch in batches if not all(ids[index] in done for index in batch)]
            if done:
                log.info("Going on: %d of %d are already answered.", len(done), len(ids))
    batches = processes.from_each(batches)[0]
    with open_for_appending(run.folder, processes.rank()) as file:
        if batches:
            share = Batches(data.evaluation_samples, batches[processes.rank() :: processes.world_size()])
            trainer = make_trainer(config, [RecordWriter(file, data)], use_distributed_sampler=False)
            trainer.predict(method, data.loader(share, data.collate, None), return_predictions=False)
    processes.from_each("written")
