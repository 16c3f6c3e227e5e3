"""Files of answers by question id."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from vqa_core.errors import unique_by_id
from vqa_core.files import read_json


class _Prediction(Struct, rename="camel", gc=False):
    question_id: str | int
    prediction: str | int


def read_predictions(path: Path) -> dict[str, str]:
    """A submission file, as question id to answer. Answers stay as written, since GQA matches exactly."""
    rows = read_json(path, list[_Prediction])
    return unique_by_id(path, [(str(row.question_id).strip(), str(row.prediction)) for row in rows])


def write_predictions(path: Path, answers: Mapping[str, str]) -> None:
    path.write_bytes(msgspec.json.encode([_Prediction(key, answer) for key, answer in answers.items()]))
