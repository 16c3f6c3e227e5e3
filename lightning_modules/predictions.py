"""Scoring answers that were made elsewhere."""

import logging
from pathlib import Path

from datamodules.datamodule import DataModule
from lightning_modules.stage import Stage
from vqa_core.errors import InputError, some_of, unique_by_id
from vqa_core.question import Sample
from vqa_core.record import Record, Status

log = logging.getLogger(__name__)


class Predictions(Stage):
    answers_questions = False

    def __init__(self, data: DataModule, file: str) -> None:
        super().__init__()
        path, known = Path(file).expanduser(), data.evaluated.all_questions.ids()
        # A spreadsheet, or JSON with numbers for ids, drops their leading zeros.
        restored = {key.lstrip("0"): key for key in known} | {key: key for key in known}
        given = data.reader.read_predictions(path)
        data.reader.folder.noted("predictions", [path])
        self.answers = unique_by_id(path, [(restored.get(key, key), answer) for key, answer in given.items()])
        unknown = self.answers.keys() - known
        strays = f"{len(unknown)} ids that are not in this split ({some_of(unknown)})"
        wanted = data.evaluated.questions.ids()
        if missing := set(wanted) - self.answers.keys():
            raise InputError(
                f"{file} has no prediction for {len(missing)} of the {len(wanted)} questions ({some_of(missing)})"
                f"{f', and has {strays}' if unknown else ''}. Check data.split and data.subset."
            )
        if unknown:
            log.warning("%s: skipped %s.", file, strays)
        self.extra_scores = {"unknown_ids": len(unknown)}

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        return [Record(sample.id, self.answers[sample.id], Status.OK) for sample in batch]
