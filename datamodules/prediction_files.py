"""Files of answers by question id, as the usual tools write them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from vqa_core.errors import InputError, unique_by_id
from vqa_core.limits import check_id
from vqa_core.tables import HeaderError, cell_text, plain_name, read_records

_IDS = ("questionid", "qid", "identifier", "id")
_ANSWERS = ("prediction", "pred", "predictedanswer", "modelanswer", "filteredresps", "response", "output")
_LOOSE_ANSWERS = ("text", "answer", "label")
"""Beside one of the others, these are the question or its gold answer."""
_NEEDED = "A prediction needs `question_id`, and one of `prediction`, `text` or `answer`. See docs/metrics.md."


def _is_header(cells: list[str]) -> bool:
    names = set(map(plain_name, cells))
    return not names.isdisjoint((*_IDS, "docid")) and not names.isdisjoint(_ANSWERS + _LOOSE_ANSWERS)


def _prediction(where: str, fields: list[tuple[str, Any]]) -> tuple[str, str | None]:
    named = {plain_name(name): value for name, value in fields}
    asked = (
        {plain_name(name): value for name, value in named["doc"].items()}
        if isinstance(named.get("doc"), dict)
        else named
    )
    ids = [cell_text(asked[name]) for name in _IDS if name in asked]
    given = [(name, value) for name, value in fields if plain_name(name) in _ANSWERS]
    given = given or [(name, value) for name, value in fields if plain_name(name) in _LOOSE_ANSWERS]
    if not (ids and ids[0] and given):
        raise InputError(f"{where}: {_NEEDED}")
    if any(value != given[0][1] for _, value in given):
        raise InputError(f"{where}: both `{given[0][0]}` and `{given[-1][0]}` may be the prediction. Keep one of them.")
    answer = given[0][1]
    while isinstance(answer, list) and len(answer) == 1:
        answer = answer[0]
    if isinstance(answer, list | dict):
        raise InputError(f"{where}: `{given[0][0]}` must be one answer, or null.")
    if isinstance(answer, bool):
        answer = "yes" if answer else "no"
    return check_id(ids[0], where), (answer if isinstance(answer, str) else cell_text(answer)) or None


def read_predictions(path: Path) -> dict[str, str | None]:
    """Question id to answer as written, or None where there is none."""
    try:
        records = list(read_records(path, _is_header, usual=["id", "prediction"]))
    except HeaderError as error:
        raise InputError(f"{error}. {_NEEDED}") from None
    return unique_by_id(path, [_prediction(f"{path}, {place}", fields) for place, fields in records])


def write_predictions(path: Path, answers: Mapping[str, str]) -> None:
    """GQA's submission format."""
    path.write_bytes(msgspec.json.encode([{"questionId": key, "prediction": text} for key, text in answers.items()]))
