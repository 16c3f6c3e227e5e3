"""Pairs the rows of a prediction file with questions: by id, or by order where the questions' texts vouch for it."""

import logging
import re
from collections.abc import Sequence
from functools import lru_cache

from datamodules.formats.prediction_files import Predicted, PredictionFile
from datamodules.storage.prepared import Questions
from vqa_core.errors import InputError, some_of, unique_by_id
from vqa_core.io.columns import plain_name
from vqa_core.language.instructions import parse_prompt
from vqa_core.limits import PROMPT_CHARACTERS

log = logging.getLogger(__name__)


def pair(file: PredictionFile, split: Questions, wanted: Sequence[str]) -> dict[str, Predicted]:
    """Returns the file's rows by their questions' ids, or by their own where the split has no such question.

    Every id in `wanted` has a row.
    """
    whole = Questions(split.table)
    try:
        return _by_id(file, split, whole, wanted)
    except InputError:
        in_order = _by_order(file, split) or _by_order(file, whole)
        if not in_order:
            raise
    log.info("The predictions are paired with the questions by order, since the questions' texts agree.")
    return in_order


@lru_cache(maxsize=1 << 16)
def wording(prompt: str) -> str:
    """Returns the words of a prompt's bare question, by which two files' texts are compared."""
    return " ".join(re.findall(r"\w+", parse_prompt(prompt[:PROMPT_CHARACTERS]).question.casefold()))


def _by_id(file: PredictionFile, split: Questions, whole: Questions, wanted: Sequence[str]) -> dict[str, Predicted]:
    """Pairs rows with questions by their ids, or raises an InputError. `whole` has the questions of all splits."""
    path = file.table.path
    if "id" not in file.columns:
        raise InputError(
            f"{path} has no column of ids, and no questions' texts that show its rows to be in their order. "
            "Add `question_id`, or name the column with method.columns.id=NAME."
        )
    for row in file.rows:
        if not row.id:
            raise InputError(f"{row.where}: it has no id under `{file.columns['id']}`.")
    ids = _ids_as_written(file.columns["id"], whole)
    paired = unique_by_id(path, [(ids.get(row.id) or ids.get(row.id.lower(), row.id), row) for row in file.rows])
    unknown = paired.keys() - whole.ids()
    missing = set(wanted) - paired.keys()
    if missing:
        strays = f", and has {len(unknown)} ids that are not in this split ({some_of(unknown)})" if unknown else ""
        raise InputError(
            f"{path} has no prediction for {len(missing)} of the {len(wanted)} questions ({some_of(missing)})"
            f"{strays}. Check data.split and data.subset."
        )
    last = str(len(whole))
    if "0" in unknown and last in whole.table and last not in paired:
        raise InputError(f"{path} counts its ids from 0, and the questions count theirs from 1.")
    if "question" in file.columns:
        _check_texts(paired, split)
    return paired


def _ids_as_written(column: str, questions: Questions) -> dict[str, str]:
    """Maps each way in which the file may write an id to the question's own.

    Questions may have a second column of ids, which counts if the file's is named after it. A spreadsheet, or JSON
    with numbers for ids, drops leading zeros.
    """
    own = questions.ids()
    written = own
    for name in questions[0].columns or ():
        if plain_name(name) == plain_name(column):
            second = [(question.columns or {}).get(name, "") for question in questions]
            written = second if len(set(second)) == len(own) else own
    shortened = {spelling.lstrip("0").lower() or "0": key for spelling, key in zip(written, own, strict=True)}
    return shortened | dict(zip(written, own, strict=True))


def _check_texts(paired: dict[str, Predicted], split: Questions) -> None:
    """Refuses a row whose text is that of another question than its id's. A prompt in other words is let pass."""
    texts = {question.id: question.text for question in split}
    known = set(map(wording, texts.values()))
    for key, row in paired.items():
        asked = wording(row.question)
        if key in texts and asked in known and asked != wording(texts[key]):
            raise InputError(
                f'{row.where} answers "{row.question[:80]}", but question {key} is "{texts[key][:80]}". '
                "The two files do not number their questions alike."
            )


def _by_order(file: PredictionFile, questions: Questions) -> dict[str, Predicted] | None:
    """Finds the one run of rows that has all the questions' texts in order.

    It need not be the whole file: LLaVA answers POPE's three sets in one.
    """
    if "question" not in file.columns:
        return None
    texts = [wording(question.text) for question in questions]
    if len(texts) > 1 and len(set(texts)) == 1:  # any order would agree
        return None
    given = "".join(f"\n{wording(row.question)}" for row in file.rows) + "\n"
    asked = "".join(f"\n{text}" for text in texts) + "\n"
    found = given.find(asked)
    if found < 0 or given.find(asked, found + 1) >= 0:
        return None
    start = given.count("\n", 0, found)
    return dict(zip(questions.ids(), file.rows[start:], strict=False))
