"""Scoring answers that were made elsewhere."""

import logging
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from datamodules.datamodule import DataModule
from datamodules.formats.pairing import pair, wording
from datamodules.formats.prediction_files import PredictionFile
from datamodules.reader import Reader
from lightning_modules.stage import Stage
from vqa_core.errors import InputError, printable, some_of
from vqa_core.metrics.custom import are_letters, choice_by_letter
from vqa_core.question import Question, Sample
from vqa_core.record import Record, Status

_CREDIT_OF_GOLD = 0.9
"""A column that earns this much may be a copy of the gold answers."""
Answers = dict[str, str | None]
"""Answers by question id."""
log = logging.getLogger(__name__)


class Predictions(Stage):
    """A method whose answers are read from a `file`.

    `columns` names the file's columns for `id`, `question` and `prediction`, where they have unusual names.
    """

    answers_questions = False

    def __init__(self, data: DataModule, file: str, columns: Mapping[str, object] | None = None) -> None:
        super().__init__()
        path = Path(file).expanduser()
        split = data.evaluated
        questions = {question.id: question for question in split.questions}
        given = PredictionFile(path, columns)
        data.reader.folder.noted("predictions", [path])
        taken = ", ".join(f"{field}={name}" for field, name in given.columns.items())
        log.info("Columns of the predictions: %s.", printable(taken))

        rows = pair(given, split.all_questions, list(questions))
        unknown = rows.keys() - split.all_questions.ids()
        if unknown:
            log.warning("%s: skipped %d ids that are not in this split (%s).", file, len(unknown), some_of(unknown))
        self.extra_scores = {"unknown_ids": len(unknown)}

        answers = {key: rows[key].answer for key in questions}
        if not data.reader.scores_as_written(path):
            answers = _tidied(answers, data.reader, file)
        self.answers = _with_letters_spelt_out(answers, questions)
        _require_predictions(given, self.answers, questions, data.reader)

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        records = []
        for sample in batch:
            answer = self.answers[sample.id]
            records.append(Record(sample.id, answer, Status.OK if answer else Status.UNDECIDABLE))
        return records


def _tidied(answers: Answers, reader: Reader, file: str) -> Answers:
    """Returns the answers as the data set's reader tidies them, and logs how many that changed."""
    tidied = {key: reader.tidy_prediction(answer) if answer else None for key, answer in answers.items()}
    changed = [key for key in answers if tidied[key] != answers[key]]
    if changed:
        how = "in their case, a final full stop, or what follows a yes or a no"
        log.info("%s: tidied %d of %d answers, %s.", file, len(changed), len(answers), how)
    return tidied


def _with_letters_spelt_out(answers: Answers, questions: Mapping[str, Question]) -> Answers:
    """Replaces letters with the choices that they stand for, if the whole file answers by letter.

    `A` is then the first choice, even where another choice reads "A".
    """
    picks = {
        key: (answer, questions[key].choices) for key, answer in answers.items() if answer and questions[key].choices
    }
    if not are_letters(list(picks.values())):
        return answers
    return answers | {key: choice_by_letter(answer, choices) for key, (answer, choices) in picks.items()}


def _require_predictions(
    given: PredictionFile, answers: Answers, questions: Mapping[str, Question], reader: Reader
) -> None:
    """Refuses a column that holds the questions, or one that holds the gold answers while another may be meant."""
    path = given.table.path
    column = given.columns["prediction"]
    if all(answer and wording(answer) == wording(questions[key].text) for key, answer in answers.items()):
        raise InputError(
            f"{path}: `{column}` holds the questions. Name the predictions with method.columns.prediction=NAME."
        )
    rivals = given.rival_columns()
    if not rivals:
        return
    credit = reader.metrics(questions, {}).credit
    answerable = [question for question in questions.values() if question.answer is not None]
    credits = [credit(question, answers[question.id] or "") for question in answerable]
    if credits and fmean(credits) >= _CREDIT_OF_GOLD:
        raise InputError(
            f"{path}: both `{column}` and `{rivals[0]}` may be the prediction, and `{column}` looks like the gold "
            "answers. Name the right one with method.columns.prediction=NAME."
        )
