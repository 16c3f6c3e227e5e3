"""`train.py`: fits a model, then evaluates it on the validation split."""

import logging
from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.loggers import Logger

from compvqa.answering import answer_all
from compvqa.config import build
from compvqa.fitting import fit
from compvqa.run_setup import finish, make_executor, open_run
from compvqa.runs import CHECKPOINT, Run
from compvqa.scene_parsing import GRAPHS_PER_BATCH, SceneParsing
from compvqa.scoring import Scorer, ValidationScores, score_run
from compvqa.trainers import running
from compvqa.upstream import Upstream
from compvqa.wandb_extras import TraceLogger
from datamodules.base import TRAIN
from datamodules.gqa import GQADataModule
from datamodules.gqa_images import GQAImages
from datamodules.samples import ImageSamples
from lightning_modules.detector import DetectorTraining
from lightning_modules.scene_parser import SceneParser
from lightning_modules.stage import TrainedStage
from vqa_core.errors import InputError
from vqa_core.question import Needs

DETECTOR_CHECKPOINT = "detector.ckpt"
CALIBRATION_IMAGES = 512
log = logging.getLogger(__name__)


def train_model(config: DictConfig) -> Path:
    """Returns the run folder. Its model is the last epoch's: nothing is chosen on the validation split."""
    if config.dataset not in ("gqa", "toy"):
        raise InputError("Training needs data=gqa or data=toy.")
    data = build(config.data)
    if isinstance(data, GQAImages):
        return _train_scene_parser(config, data)
    executor = make_executor(config)
    upstream = Upstream(config, data, executor)
    if "regions" in config:
        upstream.connect(Needs.REGIONS)
    seed_everything(config.seed, workers=True, verbose=False)
    model = build(config.model, data=data, executor=executor)
    shortfall = max(config.get("min_questions", 0) - len(data.questions(TRAIN)), 0)
    training_needs = Needs.PROGRAM | Needs.SCENE if shortfall else model.training_needs
    upstream.connect((model.needs | training_needs) & ~Needs.REGIONS)
    data.serve(model.needs, model.collate, training_needs)
    if shortfall:
        log.info("The training set is small, so its questions are also asked about other training images.")
        log.info("Added %d questions, answered by the symbolic executor.", data.add_practice(executor, shortfall))
    with open_run(config, "train", model, data) as (run, loggers):
        seed_everything(config.seed, workers=True, verbose=False)  # whether or not upstream results were cached
        trainer = _fit_stage(config, run, loggers, model, data, config.epochs)
        _finish(config, run, loggers, model, data, trainer)
    return run.folder


def _train_scene_parser(config: DictConfig, data: GQAImages) -> Path:
    """First the detector. Then the graph heads, on what the frozen detector found."""
    seed_everything(config.seed, workers=True, verbose=False)
    parser: SceneParser = build(config.model, data=data)
    for split in (TRAIN, data.split):  # what is missing is told before hours of training
        (data.required_photos if parser.detector else data.file_regions)(split)
    with open_run(config, "train", parser, data) as (run, loggers):
        if parser.detector:
            _fit_detector(config, run, loggers, parser, data)
        parsing = SceneParsing(config, data, parser)
        run.description["extractor"] = parsing.extractor
        data.collate = parser.collate
        data.training_samples, data.evaluation_samples = parsing.images(TRAIN), parsing.images(data.split)
        seed_everything(config.seed, workers=True, verbose=False)
        trainer = _fit_stage(config, run, loggers, parser.train(), data, config.epochs or config.graph_epochs)
        some = replace(data.training_samples, ids=data.training_samples.ids[:CALIBRATION_IMAGES])
        with running(config, parser, data.loader(some, parser.collate, GRAPHS_PER_BATCH), "Calibrating") as batches:
            parser.calibrate(batches)
        trainer.save_checkpoint(run.folder / CHECKPOINT, weights_only=False)
        _finish(config, run, loggers, parser, data, trainer)
        (run.folder / DETECTOR_CHECKPOINT).unlink(missing_ok=True)
    return run.folder


def _fit_detector(config: DictConfig, run: Run, loggers: list[Logger], parser: SceneParser, data: GQAImages) -> None:
    assert parser.detector is not None
    settings = config.detector_training
    training = DetectorTraining(parser.detector, vocabulary=parser.vocabulary, lr=settings.lr)
    photos = ImageSamples(data.image_ids(TRAIN), data.required_photos(TRAIN), data.truths(TRAIN))
    loader = data.loader(photos, parser.photo_collator(), settings.batch_size, shuffle=True)
    epochs = config.epochs or settings.epochs
    fit(config, run.folder / DETECTOR_CHECKPOINT, loggers, training, epochs, [], (loader, None))
    parser.detector.requires_grad_(False)


def _fit_stage(
    config: DictConfig, run: Run, loggers: list[Logger], model: TrainedStage, data: GQADataModule, epochs: int
) -> Trainer:
    scores, loaders = ValidationScores(Scorer(config, data, model)), (data.train_dataloader(), data.val_dataloader())
    return fit(config, run.folder / CHECKPOINT, loggers, model, epochs, [scores], loaders)


def _finish(
    config: DictConfig, run: Run, loggers: list[Logger], model: TrainedStage, data: GQADataModule, trainer: Trainer
) -> None:
    answer_all(config, run, model, data)
    score_run(config, run, model, data, loggers)
    finish(run)
    trainer.save_checkpoint(run.folder / CHECKPOINT, weights_only=True)  # a finished run needs no optimiser state
    for logger in loggers:
        if isinstance(logger, TraceLogger):
            logger.log_checkpoint(run.folder / CHECKPOINT, config.stage)
