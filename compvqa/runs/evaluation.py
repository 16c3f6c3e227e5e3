"""Runs one method over a split and scores it, for `eval.py` and `compvqa.evaluate`."""

from pathlib import Path

from pytorch_lightning import seed_everything

from compvqa.config.settings import Settings
from compvqa.machine.memory import explaining_oom
from compvqa.machine.trainers import placement_of
from compvqa.runs.answering import answer_all, score_run
from compvqa.runs.exposure import with_unseen_split
from compvqa.runs.held_out import on_unseen_photos
from compvqa.runs.inputs import resolve_inputs, resolve_weights
from compvqa.runs.job import RunJob, make_executor, sharing_parsers
from datamodules.datamodule import DataModule
from vqa_core.io.cache import caching


def evaluate(settings: Settings) -> Path:
    """Evaluates the method that the settings describe, and returns the run folder."""
    with caching(settings.cache), explaining_oom("eval"):
        seed_everything(settings.seed, workers=True, verbose=False)
        job = on_unseen_photos(_build_job(settings))
        with sharing_parsers(job.settings, job.inputs), job.open_run() as (run, loggers):
            answer_all(job, run)
            score_run(job, run, loggers)
    return run.folder


def _build_job(settings: Settings) -> RunJob:
    """Builds the method, which is the `_target_` of `configs/method/NAME.yaml`, and finds the inputs that it needs."""
    reader = settings.reader.build()
    executor = make_executor(settings)
    placement = placement_of(settings)
    weights = resolve_weights(settings, reader)
    settings = with_unseen_split(settings, reader, weights)

    data = DataModule(reader, **settings.data)
    method = settings.module.build(data=data, executor=executor, checkpoint=weights.checkpoints.get("checkpoint"))
    method.place(placement)
    inputs = resolve_inputs(settings, reader, weights, method.needs, method.extractor)
    data.use_sources(inputs.sources(executor, placement, data.workers))
    return RunJob(settings, inputs, method, data)
