"""`train.py`: fits a model, then evaluates it on the validation split."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pytorch_lightning import seed_everything

from compvqa.config.settings import Settings
from compvqa.config.starting_point import starting_point
from compvqa.machine import processes
from compvqa.machine.memory import explaining_oom
from compvqa.machine.trainers import placement_of
from compvqa.runs import provenance
from compvqa.runs.answering import answer_all, score_run
from compvqa.runs.exposure import with_unseen_split
from compvqa.runs.fitting import fit
from compvqa.runs.folder import CHECKPOINT
from compvqa.runs.held_out import all_seen_photos, on_unseen_photos
from compvqa.runs.inputs import Inputs, resolve_inputs, resolve_weights
from compvqa.runs.job import Job, cached_as_set, make_executor
from datamodules.datamodule import DataModule
from lightning_modules.inference import Placement
from lightning_modules.optimization import Optimization
from lightning_modules.training.trained import TrainedStage
from vqa_core.executor import Executor
from vqa_core.question import Needs

_INPUTS = {"programs": Needs.PROGRAM, "scenes": Needs.SCENE, "regions": Needs.REGIONS}


@cached_as_set
@explaining_oom("train")
def train(settings: Settings) -> Path:
    """Returns the run folder. Its model is the last one, whatever the validation scores."""
    reader, executor, placement = settings.reader.build(), make_executor(settings), placement_of(settings)
    weights = resolve_weights(settings, reader)
    settings, extractor = starting_point(settings, reader, weights.checkpoints.get("init"))
    settings = with_unseen_split(settings, reader, weights)
    needs = Needs(sum(need.value for option, need in _INPUTS.items() if option in settings.named))
    inputs = resolve_inputs(settings, reader, weights, needs, extractor)
    data = DataModule(reader, inputs.sources(executor, placement, settings.data["workers"]), **settings.data)
    with processes.launched(settings) if inputs.has_parsers else nullcontext():  # they share the parsers' work
        return _train(settings, inputs, data, needs, executor, placement)


def _train(
    settings: Settings, inputs: Inputs, data: DataModule, needs: Needs, executor: Executor, placement: Placement
) -> Path:
    if Needs.REGIONS in needs:
        data.sources.regions(data.training)  # before seeding, so that it is all one whether they were cached
    seed_everything(settings.seed, workers=True, verbose=False)
    init = inputs.checkpoints.get("init")
    model: TrainedStage = settings.module.build(
        data=data, executor=executor, init=init, given=settings.given, placement=placement
    )
    model.optimization = _optimization(settings)
    model.place(placement)
    job = Job(settings, inputs, model, data)
    model.seen_photos = all_seen_photos(job).packed()
    job = on_unseen_photos(job)
    with job.open_run() as (run, loggers):
        model.provenance, parts = provenance.of_training(run.description), []
        if pretraining := model.pretraining(data):
            name, part, epochs = pretraining
            parts.append(run.folder / f"{name}.ckpt")
            fit(settings, parts[0], loggers, part, max_epochs=epochs)
        _ = job.task.training_samples, job.task.evaluation_samples
        seed_everything(settings.seed, workers=True, verbose=False)
        callbacks = [spec.build(dirpath=run.folder) for spec in settings.callbacks]
        epochs_to_fit = settings.trainer.options["max_epochs"]
        if epochs_to_fit is None:
            epochs_to_fit = model.default_epochs(job.data, processes.world_size())
        fit(settings, run.folder / CHECKPOINT, loggers, model, job.data, callbacks, max_epochs=epochs_to_fit)
        if processes.rank() == 0:
            model.export(run.folder)
        run.description |= model.facts()
        answer_all(job, run)
        score_run(job, run, loggers)
        for logger in (logger for logger in loggers if hasattr(logger, "log_checkpoint")):
            logger.log_checkpoint(run.folder / CHECKPOINT, settings.name)
    for path in parts:
        path.unlink(missing_ok=True)
    return run.folder


def _optimization(settings: Settings) -> Optimization:
    def scheduler(optimizer: Any, total_steps: float) -> Any:
        totals = dict.fromkeys(("total_steps", "T_max", "total_iters", "num_training_steps"), total_steps)
        return settings.scheduler.build(optimizer=optimizer, **totals)

    return Optimization(settings.optimizer.build, scheduler)
