"""The tasks with a Record for each question: answering it, and parsing it into a program."""

import logging
import random
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from datamodules.datamodule import DataModule
from datamodules.samples import ImageSamples, Samples, SelectionsOf
from datamodules.sources import gold_programs
from datamodules.splits import Split
from datamodules.tasks.base import Task
from datamodules.tasks.practice import Practice, practice_questions
from vqa_core.metrics.answers import AnswerMetrics
from vqa_core.metrics.calibration import score_confidence
from vqa_core.metrics.code import score_code
from vqa_core.metrics.grounding import grounding
from vqa_core.metrics.means import NamedScores
from vqa_core.metrics.programs import ProgramMetrics
from vqa_core.program import format_program
from vqa_core.question import Needs, Question
from vqa_core.record import Record
from vqa_core.scene import Scene

log = logging.getLogger(__name__)


def _feature_donors(split: Split) -> dict[str, str]:
    """Puts a split's images in a random circle, and maps each to the next."""
    ids = list(split.image_ids)
    random.Random(split.seed).shuffle(ids)
    return dict(zip(ids, ids[1:] + ids[:1], strict=True))


class QuestionTask(Task):
    """A task with a Record for each question. Its samples have the inputs in `needs`, and answers only in training."""

    def __init__(self, data: DataModule, needs: Needs = Needs.TEXT_ONLY) -> None:
        self.data = data
        self.needs = needs
        self.split = data.evaluated
        self.training = data.training

    @cached_property
    def questions(self) -> dict[str, Question]:
        """The evaluated questions, by id. The training split's stay on disk."""
        return {question.id: question for question in self.split.questions}

    @property
    def ids(self) -> list[str]:
        return list(self.questions)

    @property
    def total(self) -> int:
        return len(self.split.all_questions)

    @property
    def training_share(self) -> float:
        return len(self.data.training.questions) / len(self.data.training.all_questions)

    def join(self, split: Split, needs: Needs, training: bool) -> Samples:
        """Returns a split's questions with their inputs, and checks that every question has them.

        For `training` they have their answers, and those whose photos could not be read are left out.
        """
        sources = self.data.sources
        samples = Samples(split.questions, with_answers=training)
        if Needs.PHOTO in needs:
            samples.photos = split.photos
        if Needs.PROGRAM in needs:
            samples.program_of = sources.programs(split)
        if Needs.REGIONS in needs:
            samples.store = sources.regions(split)
            if self.data.shuffle_features:
                samples.feature_donors = _feature_donors(split)
        if Needs.SCENE in needs:
            samples.scenes = sources.scenes(split)
        if training and samples.unreadable:
            readable = [place for place, each in enumerate(split.questions) if each.image_id not in samples.unreadable]
            samples.questions = split.questions.at(readable)
        return samples

    @cached_property
    def evaluation_samples(self) -> Samples:
        """The evaluated samples in the order of their images, so that each image is read and encoded once."""
        order = np.argsort([question.image_id for question in self.questions.values()], kind="stable")
        return replace(self.join(self.split, self.needs, training=False), questions=self.split.questions.at(order))

    def check(self, training: bool) -> None:
        """Builds the run's samples, so that a missing input raises an InputError before any work."""
        self._load_samples(training)

    def _load_samples(self, training: bool) -> list[Samples | ImageSamples]:
        """Builds the samples that a run needs, which raises an InputError if a question lacks an input."""
        return [self.evaluation_samples, self.training_samples] if training else [self.evaluation_samples]

    def grade(self, record: Record) -> Record:
        """Returns the Record with its credit, and with its question's text, image id, category and columns."""
        question = self.questions[record.question_id]
        record = self.with_credit(question, self.unless_unreadable(record, question.image_id))
        return msgspec.structs.replace(
            record,
            question=question.text,
            image_id=question.image_id,
            category=question.category,
            columns=question.columns,
        )

    @abstractmethod
    def with_credit(self, question: Question, record: Record) -> Record:
        """Returns the Record with the fields that say how good it is."""

    def row(self, record: Record) -> dict[str, str | None]:
        """Returns the `type` for a question's row in a report: its category, or else its structural type."""
        return {"type": record.category or self.questions[record.question_id].structural_type}

    def notes(self) -> list[str]:
        """Returns a warning for the reader of the scores if only some of the questions have a type."""
        typed = len([question for question in self.questions.values() if question.structural_type is not None])
        if 0 < typed < len(self.questions):
            return [f"Only {typed:,} questions have a type; scores by type cover those."]
        return []


class Answering(QuestionTask):
    """Answering questions. `selections` is the source of the regions that each training sample's program selects."""

    main_score = "accuracy"

    def __init__(
        self,
        data: DataModule,
        needs: Needs = Needs.TEXT_ONLY,
        practice: Practice | None = None,
        selections: Callable[[Samples], SelectionsOf | None] | None = None,
    ) -> None:
        super().__init__(data, needs)
        self.practice = practice
        self.selections = selections
        self.has_parsed_programs = Needs.PROGRAM in needs and data.sources.programs is not gold_programs

    @cached_property
    def training_samples(self) -> Samples:
        samples = self._with_practice()
        if self.selections is None:
            return samples
        return replace(samples, selections_of=self.selections(samples))

    def _with_practice(self) -> Samples:
        """Returns the training samples, topped up with practice questions where they are too few."""
        split = self.data.training
        practice = self.practice
        if not practice or len(split.questions) >= practice.min_questions:
            return self.join(split, self.needs, training=True)
        shortfall = practice.min_questions - len(split.questions)
        real = self.join(split, self.needs | Needs.PROGRAM | Needs.SCENE, training=True)
        log.info("The training set is small, so its questions are also asked about other training images.")
        made = list(islice(practice_questions(real, practice.executor, random.Random(split.seed)), shortfall))
        log.info("Added %d questions, answered by the symbolic executor.", len(made))
        return replace(real, questions=[*real.questions, *made])

    @cached_property
    def metrics(self) -> AnswerMetrics:
        return self.data.reader.metrics(self.questions, self.split.choices)

    def check(self, training: bool) -> None:
        """Also opens the files that scoring and export will need."""
        super().check(training)
        self.data.reader.metrics(self.questions, self.split.choices)
        self.data.reader.other_ids(self.split.name)

    def with_credit(self, question: Question, record: Record) -> Record:
        """Adds the gold answer, the credit and the grounding. A question that is not scored gets only the first."""
        if question.answer is None or not question.is_balanced:
            return msgspec.structs.replace(record, expected=question.answer)
        return msgspec.structs.replace(
            record,
            expected=self.metrics.expected(question),
            credit=float(self.metrics.credit(question, record.answer or "")),
            grounding=self._grounding(question, record),
        )

    def _grounding(self, question: Question, record: Record) -> float | None:
        """Scores the boxes in a program's trace, where the question names its objects and has a gold graph."""
        if not record.program or not record.trace or question.object_ids is None or not self._has_graphs:
            return record.grounding
        gold = self.split.graphs.get(question.image_id)
        return grounding(record.trace, gold, question.object_ids) if gold else record.grounding

    @cached_property
    def _has_graphs(self) -> bool:
        return self.split.has_graphs

    def slim(self, record: Record) -> Record:
        """Returns the Record without its traces and weighing, and without its program unless programs are scored."""
        record = super().slim(record)
        return record if self.has_parsed_programs else msgspec.structs.replace(record, program=None)

    def measure(self, records: Sequence[Record]) -> NamedScores:
        """Returns the data set's own scores, and those of confidences, programs and code where Records have them."""
        scores = self.metrics.score(records) | score_confidence(records)
        if self.has_parsed_programs:
            scores |= ProgramMetrics(self.questions).score(records)
        deciders = Counter(record.decided_by.value for record in records if record.decided_by)
        if deciders:
            scores["by_decider"] = dict(deciders.most_common())
            scores["explained_by_program"] = 100 * (deciders["program"] + deciders["both"]) / len(records)
        if any(record.usage for record in records):
            scores |= score_code(records)
        return scores

    def export(self, folder: Path, records: Sequence[Record]) -> None:
        """Writes the answers into `folder`, in the format that the data set's scorer reads.

        A question without an answer gets an empty one, as does any id that a submission needs beyond the split.
        """
        answers = {record.question_id: record.answer or "" for record in records}
        answers |= {key: "" for key in self.data.reader.other_ids(self.split.name) if key not in answers}
        self.data.reader.write_predictions(folder, answers)

    def scene(self, record: Record) -> Scene | None:
        """Returns the scene graph that the method was given for the Record's image, or None if it reads none."""
        scenes = self.evaluation_samples.scenes
        return None if scenes is None else scenes[record.image_id or ""]


class ProgramParsing(QuestionTask):
    """Parsing each question into a program, which is right if it equals the gold one."""

    main_score = "function_accuracy"

    @cached_property
    def training_samples(self) -> Samples:
        return Samples(self.data.training.questions, True, gold_programs(self.data.training))

    def with_credit(self, question: Question, record: Record) -> Record:
        """Returns the Record with credit 1 if its program is the gold one, or else 0. With no gold one it gets none."""
        if not question.program:
            return record
        return msgspec.structs.replace(record, credit=float(record.program == question.program))

    def measure(self, records: Sequence[Record]) -> NamedScores:
        """Returns the scores of the parsed programs against the gold ones."""
        return ProgramMetrics(self.questions).score(records)

    def export(self, folder: Path, records: Sequence[Record]) -> None:
        """Writes nothing, since programs have no format but that of the Records."""

    def row(self, record: Record) -> dict[str, str | None]:
        """Returns a report row's `type`, whether the program matches the gold one, and that one where it differs."""
        if record.credit != 0:
            return super().row(record) | {"answer": "matches" if record.credit else "parsed"}
        expected = format_program(self.questions[record.question_id].program or ()).replace("->", "→")
        return super().row(record) | {"answer": "differs", "expected_program": expected}
