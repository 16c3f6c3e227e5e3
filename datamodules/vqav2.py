"""VQAv2, from its official files."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from datamodules.pretraining import photo_exposures
from datamodules.reader import Exposure, Photos, Reader
from vqa_core.errors import InputError, some_of, unique_by_id
from vqa_core.io.files import read_json
from vqa_core.io.photos import find_photos
from vqa_core.metrics.vqav2 import VQAv2Metrics
from vqa_core.question import Choices, Question


class _VqaQuestion(Struct, gc=False):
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
    questions: list[_VqaQuestion]


class _AnnotationFile(Struct):
    annotations: list[_Annotation]


class _Prediction(Struct, gc=False, forbid_unknown_fields=True):
    question_id: int
    answer: str | int


def _coco_name(split: str) -> str:
    """Returns COCO's name for a split: `val2014` for `val`, and `test-dev2015` for `test-dev`."""
    return split if split[-1:].isdigit() else split + ("2015" if split.startswith("test") else "2014")


def _read(question_file: Path, answer_file: Path | None = None) -> Iterator[Question]:
    """Yields the questions, with their annotators' answers if there is a file of those."""
    asked = read_json(question_file, _Questions).questions
    annotations = _read_annotations(answer_file, asked) if answer_file else {}
    for raw in asked:
        question = Question(str(raw.question_id), str(raw.image_id), " ".join(raw.question.split()))
        yield _labelled(question, annotations[question.id]) if annotations else question


def _read_annotations(path: Path, asked: list[_VqaQuestion]) -> dict[str, _Annotation]:
    """Returns the annotations by question id. Every question must have one."""
    listed = read_json(path, _AnnotationFile).annotations
    annotations = unique_by_id(path, [(str(each.question_id), each) for each in listed])
    missing = {str(raw.question_id) for raw in asked} - annotations.keys()
    if missing:
        raise InputError(f"{path} has no answers for {len(missing)} questions ({some_of(missing)}).")
    return annotations


def _labelled(question: Question, annotation: _Annotation) -> Question:
    """Returns a question with all its annotators' answers, and with the commonest as its `answer`."""
    answers = tuple(str(given.answer) for given in annotation.answers)
    best = annotation.multiple_choice_answer
    if best is None:
        best = max(answers, key=answers.count)
    return replace(question, answer=str(best), answers=answers, structural_type=annotation.answer_type)


class VQAv2(Reader):
    """Reads VQAv2's files of questions and annotations, and COCO's folders of photos, from `root`."""

    photo_source = "COCO's archive of that split"

    def exposures(self, split: str, models: Collection[str]) -> list[Exposure]:
        """Returns how the models have met train or val, whose photos are COCO's. No data set has the test splits'."""
        if split.startswith("test"):
            return []
        advice = "Use vision=vlm, or submit data.split=test-dev."
        with_answers = [name for name in models if _coco_name(split) == "val2014" and "blip-vqa" in name]
        others = [name for name in models if name not in with_answers]
        found = [Exposure(f"{name} was trained on VQAv2 val", True, advice, "vision", "vlm") for name in with_answers]
        return found + photo_exposures(others, f"VQAv2 {split}")

    def question_files(self, split: str) -> list[Path]:
        name = _coco_name(split)
        archive = split.partition("-")[0].title()
        paths = [self.folder.file(f"v2_OpenEnded_mscoco_{name}_questions.json", f"v2_Questions_{archive}_mscoco.zip")]
        if not name.startswith("test"):
            paths.append(self.folder.file(f"v2_mscoco_{name}_annotations.json", f"v2_Annotations_{archive}_mscoco.zip"))
        return paths

    def read_questions(self, files: list[Path]) -> Iterator[Question]:
        return _read(*files)

    def photos(self, split: str, image_ids: Collection[str]) -> Photos:
        name = _coco_name(split).replace("-dev", "")
        files = {stem: top / file for top in self.folder.find(name) for stem, file in find_photos(top).items()}
        stems = {key: f"COCO_{name}_{key:0>12}" for key in image_ids}
        return {key: (files[stem],) for key, stem in stems.items() if stem in files}

    def metrics(self, questions: Mapping[str, Question], choices: Mapping[str, Choices]) -> VQAv2Metrics:
        return VQAv2Metrics(questions)

    def scores_as_written(self, predictions: Path) -> bool:
        """True for a file in the server's own format, which gets the score that the server would give it."""
        with suppress(InputError):
            return bool(read_json(predictions, list[_Prediction]))
        return False

    def other_ids(self, split: str) -> list[str]:
        """Returns all ids of test2015 for test-dev, since the server wants them all."""
        if not split.startswith("test-dev"):
            return []
        return [str(raw.question_id) for raw in read_json(self.question_files("test")[0], _Questions).questions]

    def write_predictions(self, folder: Path, answers: Mapping[str, str]) -> None:
        rows = [_Prediction(int(key), answer) for key, answer in answers.items()]
        (folder / "predictions.json").write_bytes(msgspec.json.encode(rows))
