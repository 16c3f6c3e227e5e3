"""Scoring answers that were made elsewhere."""

import logging
from pathlib import Path

from datamodules.datamodule import DataModule
from datamodules.prediction_files import read_predictions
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
        restored = {key.lstrip("0").lower(): key for key in known} | {key: key for key in known}
        given = read_predictions(path)
        data.reader.folder.noted("predictions", [path])
        tidy = str if data.reader.scores_as_written(path) else data.reader.tidy_prediction
        tidied = {key: tidy(answer) if answer else None for key, answer in given.items()}
        if count := sum(answer != given[key] for key, answer in tidied.items()):
            log.info("%s: tidied %d of %d answers, in their case or a final full stop.", file, count, len(given))
        named = [(restored.get(key) or restored.get(key.lower(), key), answer) for key, answer in tidied.items()]
        self.answers = unique_by_id(path, named)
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
        answers = [(sample.id, self.answers[sample.id]) for sample in batch]
        return [Record(key, answer, Status.OK if answer else Status.UNDECIDABLE) for key, answer in answers]
