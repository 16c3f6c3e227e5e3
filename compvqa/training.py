"""`train.py`: fits a model, then evaluates it on the validation split."""

import logging
from pathlib import Path

from omegaconf import DictConfig
from pytorch_lightning import seed_everything
from pytorch_lightning.callbacks import ModelCheckpoint

from compvqa.config import build
from compvqa.runs import CHECKPOINT
from compvqa.scoring import Scorer, ValidationScores, answer_and_score
from compvqa.setting import make_executor, open_run
from compvqa.tracking import make_trainer
from compvqa.upstream import parse_programs
from datamodules.gqa import TRAIN
from vqa_core.question import Needs

log = logging.getLogger(__name__)


def train_model(config: DictConfig) -> Path:
    """Returns the run folder. Its model is the last epoch's: nothing is chosen on the validation split."""
    data = build(config.data)
    executor = make_executor(config)
    seed_everything(config.seed, workers=True, verbose=False)
    model = build(config.model, data=data, executor=executor)
    shortfall = max(config.get("min_questions", 0) - len(data.questions(TRAIN)), 0)
    training_needs = Needs.PROGRAM | Needs.SCENE if shortfall else model.training_needs
    uses_programs = "programs" in config and Needs.PROGRAM in model.needs | training_needs
    parsed = parse_programs(config, data, executor, [TRAIN, data.split]) if uses_programs else None
    data.serve(model.needs, model.collate, training_needs=training_needs, programs=parsed, scenes=config.get("scenes"))
    if shortfall:
        log.info("The training set is small, so its questions are also asked about other training images.")
        log.info("Added %d questions, answered by the symbolic executor.", data.add_practice(executor, shortfall))
    scorer = Scorer(data, model, parsed_upstream=parsed is not None)

    with open_run(config, "train", model, data) as (run, loggers):
        checkpoint = run.folder / CHECKPOINT
        saver = ModelCheckpoint(run.folder, checkpoint.stem, enable_version_counter=False, save_on_train_epoch_end=True)
        trainer = make_trainer(
            config,
            [ValidationScores(scorer), saver],
            logger=loggers,
            enable_checkpointing=True,
            max_epochs=config.epochs,
        )
        if checkpoint.exists():
            log.info("Going on from %s.", checkpoint)
        trainer.fit(model, datamodule=data, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
        answer_and_score(config, run, model, data, scorer, loggers)
        trainer.save_checkpoint(checkpoint, weights_only=True)  # a finished run needs no optimiser state
    return run.folder
