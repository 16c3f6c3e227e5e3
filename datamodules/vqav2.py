"""VQAv2, from its official files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from datamodules.base import Photos, QuestionData, answers_by_id
from vqa_core.errors import InputError, some_of, unique_by_id
from vqa_core.files import read_json
from vqa_core.metrics.vqav2 import VQAv2Metrics
from vqa_core.photos import find_photos
from vqa_core.question import Question
from vqa_core.record import Record


class _Question(Struct, gc=False):
    question_id: int
    image_id: int
    question: Annotated[str, Meta(pattern=r"\S")]


class _Answer(Struct, gc=False):
    answer: str | int


class _Annotation(Struct, gc=False):
    question_id: int
    answers: Annotated[list[_Answer], Meta(min_length=1)]
    multiple_choice_answer: str | int | None = None
    answer_type: str | None = None


class _Questions(Struct):
    questions: list[_Question]


class _Annotations(Struct):
    annotations: list[_Annotation]


class _Prediction(Struct, gc=False):
    question_id: int
    answer: str | int


def _coco_name(split: str) -> str:
    """`val` is `val2014`, and `test-dev` is `test-dev2015`."""
    return split if split[-1:].isdigit() else split + ("2015" if split.startswith("test") else "2014")


class VQAv2DataModule(QuestionData):
    def read_questions(self, split: str) -> list[Question]:
        name, archive = _coco_name(split), split.partition("-")[0].title()
        path = self.file(f"v2_OpenEnded_mscoco_{name}_questions.json", f"v2_Questions_{archive}_mscoco.zip")
        asked = unique_by_id(path, [(str(q.question_id), q) for q in read_json(path, _Questions).questions])
        notes = {}
        if not name.startswith("test"):
            path = self.file(f"v2_mscoco_{name}_annotations.json", f"v2_Annotations_{archive}_mscoco.zip")
            notes = unique_by_id(path, [(str(a.question_id), a) for a in read_json(path, _Annotations).annotations])
            if missing := asked.keys() - notes.keys():
                raise InputError(f"{path} has no answers for {len(missing)} questions ({some_of(missing)}).")
        questions = []
        for key, raw in asked.items():
            labels: dict[str, Any] = {}
            if note := notes.get(key):
                answers = tuple(str(given.answer) for given in note.answers)
                commonest = max(answers, key=answers.count) if note.multiple_choice_answer is None else None
                best = commonest or str(note.multiple_choice_answer)
                labels = {"answer": best, "answers": answers, "structural_type": note.answer_type}
            questions.append(Question(key, str(raw.image_id), " ".join(raw.question.split()), **labels))
        return questions

    def photos(self, questions: Sequence[Question]) -> Photos:
        name = _coco_name(self.split).replace("-dev", "")
        files = find_photos(self.root / name)
        stems = {question.image_id: f"COCO_{name}_{question.image_id:0>12}" for question in questions}
        return {key: (self.root / name / files[stem],) for key, stem in stems.items() if stem in files}

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        return VQAv2Metrics(self.questions(self.split), sync_on_compute=False).score(records)

    def read_predictions(self, path: Path) -> dict[str, str]:
        return unique_by_id(path, [(str(p.question_id), str(p.answer)) for p in read_json(path, list[_Prediction])])

    def write_predictions(self, folder: Path, records: Sequence[Record]) -> None:
        rows = [_Prediction(int(key), answer) for key, answer in answers_by_id(records).items()]
        (folder / "predictions.json").write_bytes(msgspec.json.encode(rows))
