"""Runs a module over the evaluated split, and fills the run folder with its Records, scores and report."""

import logging
from itertools import chain
from typing import Any, BinaryIO

import msgspec
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import Logger

from compvqa.machine import processes
from compvqa.machine.signals import watch
from compvqa.machine.trainers import make_trainer
from compvqa.report.run_page import answered_by, caveats, shown_scores, write_report
from compvqa.runs.folder import Run
from compvqa.runs.gain import with_gain
from compvqa.runs.job import Job
from compvqa.runs.records import Records, open_for_appending
from datamodules.loaders import make_loader
from datamodules.samples import Batches
from datamodules.tasks.base import Task
from lightning_modules.stage import Stage
from vqa_core.errors import printable
from vqa_core.record import Record

VETTED_EARLY = 32
PRINTED_CATEGORIES = 15
log = logging.getLogger(__name__)


class RecordWriter(Callback):
    """Appends each batch's Records to the run folder as soon as they exist."""

    def __init__(self, file: BinaryIO, task: Task, run: Run) -> None:
        self.file, self.task, self.run = file, task, run
        self.first: list[Record] = []

    def on_predict_start(self, trainer: Trainer, module: Any) -> None:
        watch.start()

    def on_predict_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        if trainer.is_global_zero:
            _note_models(self.run, [_models_of(module)])
        self.file.write(msgspec.json.Encoder().encode_lines(map(self.task.grade, outputs)))
        self.file.flush()
        if len(self.first) < VETTED_EARLY <= len(self.first) + len(outputs):
            module.vet([*self.first, *outputs])
        self.first += outputs[: VETTED_EARLY - len(self.first)]


def _models_of(module: Stage) -> list[str]:
    return [model.name for model in module.frozen_models() if model.has_answered]


def _note_models(run: Run, lists: list[list[str]]) -> None:
    """Beside those that answered before the run was resumed."""
    if (models := list(dict.fromkeys(chain(run.description["models"], *lists)))) != run.description["models"]:
        run.update(models=models)


def answer_all(job: Job, run: Run) -> None:
    """When memory runs out, it goes on with half the batch size. Several processes cannot agree on that, and stop."""
    size = job.data.batch_size
    while True:
        try:
            return _answer_the_rest(job, run, size)
        except torch.OutOfMemoryError:
            if size == 1 or processes.world_size() > 1:
                raise
            log.info("The device ran out of memory, so batches now have %d.", size := (size + 1) // 2)


def _answer_the_rest(job: Job, run: Run, size: int) -> None:
    """The batches are those of one unbroken process, so neither devices nor restarts change an answer."""
    samples = job.task.evaluation_samples
    ids, batches = samples.all_ids(), []
    if processes.rank() == 0:
        with Records(run.folder) as done:
            batches = [range(len(ids))[start : start + size] for start in range(0, len(ids), size)]
            batches = [batch for batch in batches if not all(ids[index] in done for index in batch)]
            if done:
                log.info("Resuming: %d of %d are already answered.", len(done), len(ids))
    batches = processes.from_each(batches)[0]
    with open_for_appending(run.folder, processes.rank()) as file:
        if batches:
            share = Batches(samples, batches[processes.rank() :: processes.world_size()])
            callbacks = [RecordWriter(file, job.task, run)]
            trainer = make_trainer(job.settings, callbacks, use_distributed_sampler=False, fast_dev_run=False)
            loader = make_loader(share, job.module.collate, None, job.data.workers)
            trainer.predict(job.module, loader, return_predictions=False)
    models = processes.from_each(_models_of(job.module))
    if processes.rank() == 0:
        _note_models(run, models)


def score_run(job: Job, run: Run, loggers: list[Logger]) -> None:
    """Once every question has its Record."""
    if processes.rank() > 0:
        return
    task, description = job.task, run.description
    is_plain = job.module.answers_questions and not (description["gold_programs"] or description["gold_scenes"])
    with Records(run.folder) as records:
        records.put_in_order(ids := task.ids)
        slim = [task.slim(records[key]) for key in ids]
        job.module.vet(slim)
        scores = task.score(slim) | job.module.extra_scores
        untrained = job.module.untrained()
        if untrained is not None:
            scores = with_gain(scores, untrained, task, slim)
        run.write_json("metrics.json", scores)
        task.export(run.folder, slim)
        report = write_report(
            run, task, scores, slim, records, ["Nothing gold was used in answering."] if is_plain else []
        )
        for logger in loggers:
            logger.log_metrics({name: value for name, value in scores.items() if isinstance(value, int | float)})
            if hasattr(logger, "log_traces"):
                logger.log_traces(records, task.split.find_photos)
    _print_scores(scores)
    print(f"{'status':>26}  " + ", ".join(f"{name} {count}" for name, count in scores["by_status"].items()))
    if models := answered_by(description):
        print(printable(f"{'models':>26}  {', '.join(models)}"))
    for caveat in caveats(description, task):
        print(printable(caveat))
    print(f"Report: {report}")


def _print_scores(scores: dict[str, Any]) -> None:
    for score in shown_scores(scores):
        if score.is_headline or ("token" in score.name and score.value != "0") or score.name == "predcls recall@100":
            error = f" ± {score.error}" if score.error else ""
            interval = f"  (95% interval {score.interval})" if score.interval else ""
            print(printable(f"{score.name:>26}  {score.value}{error}{interval}"))
    largest_first = sorted((scores.get("by_category") or {}).items(), key=lambda item: -item[1][1])
    if largest_first:
        print(f"{'accuracy by category':>26}")
    for category, (accuracy, questions) in largest_first[:PRINTED_CATEGORIES]:
        print(printable(f"{' '.join(category.split()):>26}  {accuracy:.1f} of {questions:,}"))
    if len(largest_first) > PRINTED_CATEGORIES:
        print(f"{'':>26}  and {len(largest_first) - PRINTED_CATEGORIES:,} smaller ones, which the report has")
