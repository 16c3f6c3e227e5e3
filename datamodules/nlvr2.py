"""NLVR2, from its official files. A statement about two photos becomes a yes/no question."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from datamodules.base import Photos, QuestionData, answers_by_id
from vqa_core.errors import InputError, unique_by_id
from vqa_core.files import read_json_lines, read_text
from vqa_core.metrics.nlvr2 import NLVR2Metrics
from vqa_core.photos import find_photos
from vqa_core.question import Question
from vqa_core.record import Record

_ANSWERS = {"true": "yes", "false": "no"}


class _Statement(Struct, gc=False):
    identifier: Annotated[str, Meta(pattern=r"^\s*\w+-\d+-\d+-\d+\s*$")]
    sentence: Annotated[str, Meta(pattern=r"\S")]
    label: bool | Annotated[str, Meta(pattern=r"(?i)^\s*(true|false)\s*$")] | None = None


class NLVR2DataModule(QuestionData):
    def read_questions(self, split: str) -> list[Question]:
        path = self.file(f"{split}.json", "the nlvr2/data folder of lil-lab/nlvr")
        questions = []
        for key, raw in unique_by_id(
            path, [(s.identifier.strip(), s) for s in read_json_lines(path, _Statement)]
        ).items():
            pair, _, sentence_number = key.rpartition("-")
            sentence = " ".join(raw.sentence.split()).rstrip(".")
            questions.append(
                Question(
                    id=key,
                    image_id=pair,
                    text=f"Is it true that {sentence[:1].lower()}{sentence[1:]}?",
                    answer=_ANSWERS.get(str(raw.label).strip().lower()),
                    group=f"{pair.rpartition('-')[0]}-{sentence_number}",
                )
            )
        return questions

    def photos(self, questions: Sequence[Question]) -> Photos:
        """They lie in a folder named as the split, or under `images`; those of train in numbered folders there."""
        tops = [self.root / self.split, self.root / "images" / self.split, self.root / "images"]
        folders = [*tops, *(folder for top in tops[:2] for folder in top.glob("*/"))]
        files = {stem: folder / name for folder in folders for stem, name in find_photos(folder).items()}
        stems = {question.image_id: [f"{question.image_id}-img{side}" for side in (0, 1)] for question in questions}
        return {key: tuple(files[stem] for stem in both) for key, both in stems.items() if files.keys() >= set(both)}

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        return NLVR2Metrics(self.questions(self.split), sync_on_compute=False).score(records)

    def read_predictions(self, path: Path) -> dict[str, str]:
        rows = []
        for number, row in enumerate(csv.reader(read_text(path).splitlines()), 1):
            cells = [cell.strip() for cell in row if cell.strip()]
            if len(cells) == 2 and cells[1].lower() in _ANSWERS:
                rows.append((cells[0], _ANSWERS[cells[1].lower()]))
            elif cells and (rows or cells[0].lower() != "identifier"):
                raise InputError(f"{path}, line {number}: expected an identifier, a comma, and True or False.")
        return unique_by_id(path, rows)

    def write_predictions(self, folder: Path, records: Sequence[Record]) -> None:
        lines = (f"{key},{answer == 'yes'}\n" for key, answer in answers_by_id(records).items())
        (folder / "predictions.csv").write_text("".join(lines))
