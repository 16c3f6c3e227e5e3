"""Scoring answers that were made elsewhere."""

import logging
from pathlib import Path

from datamodules.base import QuestionData
from lightning_modules.stage import Stage
from vqa_core.errors import InputError, some_of
from vqa_core.question import Sample
from vqa_core.record import Record, Status

log = logging.getLogger(__name__)


class Predictions(Stage):
    def __init__(self, data: QuestionData, file: str) -> None:
        super().__init__()
        self.answers = data.read_predictions(Path(file).expanduser())
        wanted = {question.id for question in data.questions(data.split)}
        if missing := wanted - self.answers.keys():
            raise InputError(
                f"{file} has no prediction for {len(missing)} of the {len(wanted)} questions ({some_of(missing)}). "
                "Check data.split, and that ids keep their leading zeros."
            )
        if unknown := self.answers.keys() - {question.id for question in data.all_questions(data.split)}:
            log.warning("%s: skipped %d ids that are not in this split (%s).", file, len(unknown), some_of(unknown))

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        return [Record(sample.id, self.answers[sample.id], Status.OK) for sample in batch]
