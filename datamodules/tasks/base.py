"""What the application asks of a task."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from datamodules.splits import Split
from vqa_core.metrics.means import ERROR, INTERVAL
from vqa_core.metrics.records import RecordMetrics
from vqa_core.question import Question
from vqa_core.record import Record, unreadable
from vqa_core.scene import Scene


class Task(ABC):
    """It has one Record for each of `ids`, which are the evaluated questions' or images'."""

    split: Split
    training: Split
    main_score: str
    training_samples: Any
    evaluation_samples: Any

    @property
    @abstractmethod
    def ids(self) -> list[str]:
        """In the order of the data set's file."""

    @property
    @abstractmethod
    def total(self) -> int:
        """How many the whole split has."""

    @property
    @abstractmethod
    def training_share(self) -> float:
        """How much of the training split is trained on."""

    @property
    def questions(self) -> Mapping[str, Question]:
        return {}

    @abstractmethod
    def check(self, training: bool) -> None:
        """Opens every input, so that what is missing is told before any work."""

    @abstractmethod
    def grade(self, record: Record) -> Record:
        """With what was asked, and what the result earns."""

    @abstractmethod
    def measure(self, records: Sequence[Record]) -> dict[str, Any]:
        """The metrics of graded Records."""

    @abstractmethod
    def export(self, folder: Path, records: Sequence[Record]) -> None:
        """Writes the results in the data set's own format."""

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        """The content of `metrics.json`."""
        scores = {"accuracy": None, "questions": len(records), "photos": None} | self.measure(records)
        if scores["questions"]:
            scored = [record for record in records if record.credit is not None] or records
            scores["photos"] = len({record.image_id for record in scored})
        errors = _taken_out(scores, ERROR)
        intervals = _taken_out(scores, INTERVAL)
        statuses = Counter(record.status.value for record in records)
        return scores | {"standard_errors": errors, "intervals": intervals, "by_status": dict(statuses)}

    def slim(self, record: Record) -> Record:
        """What is scored of a Record. The traces of a large split would not fit in memory."""
        candidates = record.candidates and tuple(replace(candidate, trace=()) for candidate in record.candidates)
        return replace(record, trace=(), set_aside=(), candidates=candidates, weighing=None)

    def unless_unreadable(self, record: Record, image_id: str) -> Record:
        """What came of the blank that stood in for an unreadable photo is no answer."""
        if (cause := self.evaluation_samples.unreadable.get(image_id)) is None:
            return record
        failed = unreadable(record.question_id, cause)
        return replace(record, answer=None, status=failed.status, trace=failed.trace, scene=None)

    def row(self, record: Record) -> dict[str, Any]:
        """The fields of a report's row that only this task knows."""
        return {}

    def scene(self, record: Record) -> Scene | None:
        """The graph to show beside a Record."""
        return record.scene

    def notes(self) -> list[str]:
        """What a reader of the scores must know."""
        return []


def _taken_out(scores: dict[str, Any], ending: str) -> dict[str, Any]:
    """Removes the entries named by a score and this ending, and returns those with a value, by the score's name."""
    taken = {name: scores.pop(name + ending) for name in list(scores) if name + ending in scores}
    return {name: value for name, value in taken.items() if value is not None}


class TaskMetrics(RecordMetrics):
    """All of a task's scores, of the Records that a method returns."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def update(self, records: Iterable[Record]) -> None:
        super().update(self.task.slim(self.task.grade(record)) for record in records)

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        return self.task.score(records)
