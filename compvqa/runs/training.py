"""Fits a model and then evaluates it, for `train.py` and `compvqa.train`.

The model is the `_target_` of `configs/model/NAME.yaml`, and its `training_step` returns the loss.
"""

from pathlib import Path

from pytorch_lightning import seed_everything
from pytorch_lightning.loggers import Logger
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from compvqa.config.settings import Settings
from compvqa.config.starting_point import starting_point
from compvqa.machine import processes
from compvqa.machine.memory import explaining_oom
from compvqa.machine.trainers import placement_of
from compvqa.runs import provenance
from compvqa.runs.answering import answer_all, score_run
from compvqa.runs.exposure import with_unseen_split
from compvqa.runs.fitting import fit
from compvqa.runs.folder import CHECKPOINT, Run
from compvqa.runs.held_out import all_seen_photos, on_unseen_photos
from compvqa.runs.inputs import resolve_inputs, resolve_weights
from compvqa.runs.job import RunJob, make_executor, sharing_parsers
from datamodules.datamodule import DataModule
from lightning_modules.optimization import Optimization
from lightning_modules.training.trained import TrainedStage
from vqa_core.io.cache import caching
from vqa_core.question import Needs

_NEEDS_BY_OPTION = {"programs": Needs.PROGRAM, "scenes": Needs.SCENE, "regions": Needs.REGIONS}
_NAMES_FOR_TOTAL_STEPS = ("total_steps", "T_max", "total_iters", "num_training_steps")
"""What the schedulers of torch and of transformers call the length of a training."""


def train(settings: Settings) -> Path:
    """Trains the model that the settings describe, and returns the run folder."""
    with caching(settings.cache), explaining_oom("train"):
        reader = settings.reader.build()
        executor = make_executor(settings)
        placement = placement_of(settings)
        weights = resolve_weights(settings, reader)
        init = weights.checkpoints.get("init")
        settings, extractor = starting_point(settings, reader, init)
        settings = with_unseen_split(settings, reader, weights)
        needs = _needs_of(settings)
        inputs = resolve_inputs(settings, reader, weights, needs, extractor)
        data = DataModule(reader, inputs.sources(executor, placement, settings.data["workers"]), **settings.data)

        with sharing_parsers(settings, inputs):
            if Needs.REGIONS in needs:
                data.sources.regions(data.training)  # before seeding, so that a warm cache changes no random number
            seed_everything(settings.seed, workers=True, verbose=False)
            model: TrainedStage = settings.module.build(
                data=data, executor=executor, init=init, given=settings.given, placement=placement
            )
            model.place(placement)
            return _fit_and_evaluate(model, RunJob(settings, inputs, model, data))


def _needs_of(settings: Settings) -> Needs:
    """Returns the inputs that the model's config has an option for. The model itself is built only after them."""
    needs = Needs(0)
    for option, need in _NEEDS_BY_OPTION.items():
        if option in settings.named:
            needs |= need
    return needs


def _fit_and_evaluate(model: TrainedStage, job: RunJob) -> Path:
    seen_photos = all_seen_photos(job).packed()
    job = on_unseen_photos(job)
    with job.open_run() as (run, loggers):
        model.prepare_training(_optimization(job.settings), provenance.of_training(run.description), seen_photos)
        part_checkpoint = _pretrain(model, job, run, loggers)
        _fit_model(model, job, run, loggers)
        if processes.rank() == 0:
            model.export(run.folder)
        run.add_facts(model.facts())

        answer_all(job, run)
        score_run(job, run, loggers)
        for logger in loggers:
            if hasattr(logger, "log_checkpoint"):
                logger.log_checkpoint(run.folder / CHECKPOINT, job.settings.name)
    if part_checkpoint:
        part_checkpoint.unlink(missing_ok=True)
    return run.folder


def _pretrain(model: TrainedStage, job: RunJob, run: Run, loggers: list[Logger]) -> Path | None:
    """Fits the part of the model that comes first, if it has one, and returns that part's checkpoint."""
    pretraining = model.pretraining(job.data)
    if not pretraining:
        return None
    name, part, epochs = pretraining
    checkpoint = run.folder / f"{name}.ckpt"
    fit(job.settings, part, checkpoint, loggers, epochs)
    return checkpoint


def _fit_model(model: TrainedStage, job: RunJob, run: Run, loggers: list[Logger]) -> None:
    settings = job.settings
    # Making the samples may draw random numbers, or be skipped thanks to the cache, so it comes before the seeding.
    _ = job.task.training_samples
    _ = job.task.evaluation_samples
    seed_everything(settings.seed, workers=True, verbose=False)

    callbacks = [spec.build(dirpath=run.folder) for spec in settings.callbacks]
    epochs = settings.trainer.options["max_epochs"]
    if epochs is None:
        epochs = model.default_epochs(job.data, processes.world_size())
    fit(settings, model, run.folder / CHECKPOINT, loggers, epochs, job.data, callbacks)


def _optimization(settings: Settings) -> Optimization:
    """Returns the makers of the optimiser and the scheduler that the settings describe."""

    def make_scheduler(optimizer: Optimizer, total_steps: float) -> LRScheduler:
        return settings.scheduler.build(optimizer=optimizer, **dict.fromkeys(_NAMES_FOR_TOTAL_STEPS, total_steps))

    return Optimization(settings.optimizer.build, make_scheduler)
