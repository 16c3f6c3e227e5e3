"""`eval.py`: runs one method over a split, and scores it."""

from contextlib import nullcontext
from pathlib import Path

from pytorch_lightning import seed_everything

from compvqa.config.settings import Settings
from compvqa.machine import processes
from compvqa.machine.memory import explaining_oom
from compvqa.machine.trainers import placement_of
from compvqa.runs.answering import answer_all, score_run
from compvqa.runs.exposure import with_unseen_split
from compvqa.runs.held_out import on_unseen_photos
from compvqa.runs.inputs import resolve_inputs, resolve_weights
from compvqa.runs.job import Job, cached_as_set, make_executor
from datamodules.datamodule import DataModule


@cached_as_set
@explaining_oom("eval")
def evaluate(settings: Settings) -> Path:
    """Returns the run folder."""
    seed_everything(settings.seed, workers=True, verbose=False)
    reader, executor, placement = settings.reader.build(), make_executor(settings), placement_of(settings)
    weights = resolve_weights(settings, reader)
    settings = with_unseen_split(settings, reader, weights)
    checkpoint = weights.checkpoints.get("checkpoint")
    module = settings.module.build(data=DataModule(reader, **settings.data), executor=executor, checkpoint=checkpoint)
    module.place(placement)
    inputs = resolve_inputs(settings, reader, weights, module.needs, module.extractor)
    data = DataModule(reader, inputs.sources(executor, placement, settings.data["workers"]), **settings.data)
    job = on_unseen_photos(Job(settings, inputs, module, data))
    with processes.launched(settings) if inputs.has_parsers else nullcontext(), job.open_run() as (run, loggers):
        answer_all(job, run)
        score_run(job, run, loggers)
    return run.folder
