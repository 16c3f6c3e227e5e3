"""Runs a module over the evaluated split, and fills the run folder with its Records, scores and report."""

import logging
from collections.abc import Iterable
from typing import BinaryIO

import msgspec
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger

from compvqa.machine import processes
from compvqa.machine.signals import watch
from compvqa.machine.trainers import make_trainer
from compvqa.report.run_page import write_report
from compvqa.report.summary import summary_of
from compvqa.runs.folder import Run
from compvqa.runs.gain import with_gain
from compvqa.runs.job import RunJob
from compvqa.runs.records import Records, open_for_appending
from datamodules.loaders import make_loader
from datamodules.samples import Batches
from vqa_core.record import Record

VETTED_EARLY = 32
"""The module vets this many first Records, so that a run whose score would mislead stops early."""
log = logging.getLogger(__name__)


def answer_all(job: RunJob, run: Run) -> None:
    """Answers every question that has no Record in the run folder yet.

    When memory runs out, it goes on with half the batch size. Several processes cannot agree on that, and stop.
    """
    batch_size = job.data.batch_size
    while True:
        try:
            return _answer_the_rest(job, run, batch_size)
        except torch.OutOfMemoryError:
            if batch_size == 1 or processes.world_size() > 1:
                raise
            batch_size = (batch_size + 1) // 2
            log.info("The device ran out of memory, so batches now have %d.", batch_size)


def _answer_the_rest(job: RunJob, run: Run, batch_size: int) -> None:
    samples = job.task.evaluation_samples
    ids = samples.all_ids()
    rank = processes.rank()
    batches = processes.from_first(_unanswered_batches(run, ids, batch_size) if rank == 0 else [])
    with open_for_appending(run.folder, rank) as file:
        if batches:
            own_batches = Batches(samples, batches[rank :: processes.world_size()])
            callbacks = [RecordWriter(file, job, run)]
            trainer = make_trainer(job.settings, callbacks, use_distributed_sampler=False, fast_dev_run=False)
            loader = make_loader(own_batches, job.module.collate, None, job.data.workers)
            trainer.predict(job.module, loader, return_predictions=False)
    models_of_each = processes.from_each(_models_that_answered(job))
    if rank == 0:
        _note_models(run, [name for models in models_of_each for name in models])


def _unanswered_batches(run: Run, ids: list[str], batch_size: int) -> list[range]:
    """Returns the samples' indices for each batch that lacks a Record.

    The batches are those of one unbroken process, so neither more devices nor a restart changes an answer.
    """
    indices = range(len(ids))
    batches = [indices[start : start + batch_size] for start in indices[::batch_size]]
    with Records(run.folder) as done:
        if done:
            log.info("Resuming: %d of %d are already answered.", len(done), len(ids))
        return [batch for batch in batches if any(ids[index] not in done for index in batch)]


class RecordWriter(Callback):
    """Grades each batch's Records, and appends them to a file of the run as soon as they exist."""

    def __init__(self, file: BinaryIO, job: RunJob, run: Run) -> None:
        self.file = file
        self.job = job
        self.run = run
        self.first_records: list[Record] = []

    def on_predict_start(self, trainer: Trainer, module: LightningModule) -> None:
        watch.start()

    def on_predict_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: list[Record], *_: object
    ) -> None:
        if trainer.is_global_zero:
            _note_models(self.run, _models_that_answered(self.job))
        graded = [self.job.task.grade(record) for record in outputs]
        self.file.write(msgspec.json.Encoder().encode_lines(graded))
        self.file.flush()
        if len(self.first_records) < VETTED_EARLY:
            self.first_records += outputs
            if len(self.first_records) >= VETTED_EARLY:
                self.job.module.vet(self.first_records)


def _models_that_answered(job: RunJob) -> list[str]:
    return [model.name for model in job.module.frozen_models() if model.has_answered]


def _note_models(run: Run, names: Iterable[str]) -> None:
    """Adds models to those that the run's description lists, which may be from before it was resumed."""
    models = list(dict.fromkeys([*run.description["models"], *names]))
    if models != run.description["models"]:
        run.update(models=models)


def score_run(job: RunJob, run: Run, loggers: list[Logger]) -> None:
    """Writes the metrics, the exported predictions and the report, and prints a summary.

    Call it once every question has its Record. Only the first process does the work.
    """
    if processes.rank() > 0:
        return
    task = job.task
    with Records(run.folder) as records:
        records.put_in_order(task.ids)
        slim = [task.slim(records[key]) for key in task.ids]
        job.module.vet(slim)
        scores = task.score(slim) | job.module.extra_scores
        untrained = job.module.untrained()
        if untrained is not None:
            scores = with_gain(scores, untrained, task, slim)
        run.write_json("metrics.json", scores)
        task.export(run.folder, slim)

        has_gold = run.description["gold_programs"] or run.description["gold_scenes"]
        notes = ["Nothing gold was used in answering."] if job.module.answers_questions and not has_gold else []
        report = write_report(run, task, scores, slim, records, notes)
        for logger in loggers:
            logger.log_metrics({name: value for name, value in scores.items() if isinstance(value, int | float)})
            if hasattr(logger, "log_traces"):
                logger.log_traces(records, task.split.find_photos)
    print(summary_of(run.description, task, scores))
    print(f"Report: {report}")
