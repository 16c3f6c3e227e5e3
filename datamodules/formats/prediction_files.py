"""Files of answers, as the usual tools write them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from vqa_core.errors import InputError
from vqa_core.io.cells import Row, cell_text
from vqa_core.io.columns import USUAL_NAMES, Fields, plain_name
from vqa_core.io.tables import UserTable, id_column, read_table
from vqa_core.limits import check_id

_HEADERS = [("id",), ("question", "prediction"), ("prediction", "position")]
_BYSTANDERS = frozenset(map(plain_name, USUAL_NAMES["beside_predictions"]["names"]))


class Predicted(NamedTuple):
    """A row of the file. `id` and `question` are empty where it does not give them, and `answer` is then None."""

    where: str
    id: str
    question: str
    answer: str | None


class PredictionFile:
    """A file's predictions as written, and the `columns` that they were taken from."""

    def __init__(self, path: Path, named: Mapping[str, object] | None = None) -> None:
        fields = Fields("predictions", _HEADERS, "method.columns", named)
        self.table = _as_a_plain_table(read_table(path, fields, headless=("id", "prediction")))
        if not self.table.rows:
            raise InputError(f"{path} holds no predictions.")
        questions = fields.columns("question", self.table.names)
        found = {"id": id_column([self.table]), "question": next(iter(questions), None)}
        self.columns = {field: name for field, name in found.items() if name}
        self.columns["prediction"] = self._prediction_column()
        self.rows = [self._predicted(row) for row in self.table.rows]

    def _prediction_column(self) -> str:
        """Returns the column with a usual name for predictions, or else the unknown one of a table's two."""
        table = self.table
        usual = table.column("prediction", _answer_text)
        if usual:
            return usual
        unknown = self._unknown_columns()
        if len(table.names) == 2 and unknown:
            return unknown[0]
        raise table.fields.lacking(table.path, "prediction", table.names)

    def _unknown_columns(self) -> list[str]:
        """Returns the columns that hold no field, and that no usual tool writes beside its predictions."""
        table = self.table
        known = {name for field in table.fields.ranks for name in table.fields.columns(field, table.names)}
        return [name for name in table.names if name not in known and plain_name(name) not in _BYSTANDERS]

    def rival_columns(self) -> list[str]:
        """Returns the columns that may hold the predictions, if the one that was taken is named as gold answers are."""
        taken = self.columns["prediction"]
        fields = self.table.fields
        if "prediction" in fields.named or plain_name(taken) not in fields.ranks["prediction"][-1]:
            return []
        answers = self.table.texts(taken)
        others = {name: self.table.texts(name) for name in self._unknown_columns()}
        return [name for name, texts in others.items() if any(texts) and texts != answers]

    def _predicted(self, row: Row) -> Predicted:
        where = self.table.where(row)
        cells = {field: row.cells.get(name) for field, name in self.columns.items()}
        if isinstance(_unwrapped(cells["prediction"]), list | dict):
            raise InputError(f"{where}: `{self.columns['prediction']}` must be one answer, or null.")
        key = check_id(cell_text(cells.get("id")), where)
        return Predicted(where, key, cell_text(cells.get("question")), _answer_text(cells["prediction"]))


def _as_a_plain_table(table: UserTable) -> UserTable:
    """Rewrites lmms-eval's samples, whose id and question are under `doc`, and whose order `doc_id` gives."""
    position = table.column("position")
    if not position:
        return table
    rows = []
    for place, cells in table.rows:
        doc = cells.get("doc")
        asked = doc if isinstance(doc, dict) else {}
        lifted = [name for field in ("id", "question") for name in table.fields.columns(field, asked)]
        rows.append(Row(place, {name: asked[name] for name in lifted} | dict(cells)))
    if all(isinstance(row.cells.get(position), int) for row in rows):
        rows.sort(key=lambda row: int(cell_text(row.cells[position])))
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    return replace(table, names=names, rows=rows)


def _unwrapped(cell: object) -> object:
    """Returns the value inside any lists of one item, as lmms-eval writes it. An empty list gives None."""
    while isinstance(cell, list) and len(cell) <= 1:
        cell = cell[0] if cell else None
    return cell


def _answer_text(cell: object) -> str | None:
    """Returns a cell as an answer, with yes or no for a boolean. An empty cell gives None."""
    answer = _unwrapped(cell)
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    if isinstance(answer, str):
        return answer.encode(errors="replace").decode() or None
    return cell_text(answer) or None


def write_predictions(path: Path, answers: Mapping[str, str]) -> None:
    """Writes answers by question id in GQA's submission format."""
    path.write_bytes(msgspec.json.encode([{"questionId": key, "prediction": text} for key, text in answers.items()]))
