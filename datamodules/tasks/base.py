"""What the application asks of a task."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from datamodules.samples import ImageSamples, Samples
from datamodules.splits import Split
from vqa_core.metrics.means import ERROR, INTERVAL, NamedScores
from vqa_core.metrics.records import RecordMetrics
from vqa_core.question import Question
from vqa_core.record import Record, unreadable
from vqa_core.scene import Scene


class Task(ABC):
    """All that differs between answering, parsing programs and making scene graphs: samples, grading and export.

    A run has one Record for each of `ids`. `split` is the one that is evaluated, and `main_score` names the score that
    the progress bar and the report's curves show.
    """

    split: Split
    training: Split
    main_score: str

    @property
    @abstractmethod
    def training_samples(self) -> Samples | ImageSamples:
        """What a module is trained on, with the labels."""

    @property
    @abstractmethod
    def evaluation_samples(self) -> Samples | ImageSamples:
        """What a module is validated and tested on. No question among them has its answer."""

    @property
    @abstractmethod
    def ids(self) -> list[str]:
        """The evaluated questions' or images' ids, in the order of the data set's file."""

    @property
    @abstractmethod
    def total(self) -> int:
        """How many questions or images the whole evaluated split has."""

    @property
    @abstractmethod
    def training_share(self) -> float:
        """How much of the training split is trained on."""

    @property
    def questions(self) -> Mapping[str, Question]:
        """The evaluated questions by id. A task about images has none."""
        return {}

    @abstractmethod
    def check(self, training: bool) -> None:
        """Opens every input, so that what is missing is told before any work."""

    @abstractmethod
    def grade(self, record: Record) -> Record:
        """Returns the Record with what was asked, and with what its result earns."""

    @abstractmethod
    def measure(self, records: Sequence[Record]) -> NamedScores:
        """Returns the metrics of graded Records, with each one's error and interval beside it."""

    @abstractmethod
    def export(self, folder: Path, records: Sequence[Record]) -> None:
        """Writes the results in the data set's own format."""

    def score(self, records: Sequence[Record]) -> NamedScores:
        """Returns the content of `metrics.json`, in which errors and intervals have tables of their own."""
        scores = {"accuracy": None, "questions": len(records), "photos": None} | self.measure(records)
        if scores["questions"]:
            scored = [record for record in records if record.credit is not None] or records
            scores["photos"] = len({record.image_id for record in scored})
        errors = _taken_out(scores, ERROR)
        intervals = _taken_out(scores, INTERVAL)
        statuses = Counter(record.status.value for record in records)
        return scores | {"standard_errors": errors, "intervals": intervals, "by_status": dict(statuses)}

    def slim(self, record: Record) -> Record:
        """Returns a Record without what is not scored. The traces of a large split would not fit in memory."""
        candidates = tuple(replace(candidate, trace=()) for candidate in record.candidates)
        return replace(record, trace=(), set_aside=(), candidates=candidates, weighing=None)

    def unless_unreadable(self, record: Record, image_id: str) -> Record:
        """Returns the Record as a failure if its photo could not be read, and a blank one stood in for it."""
        cause = self.evaluation_samples.unreadable.get(image_id)
        if cause is None:
            return record
        failed = unreadable(record.question_id, cause)
        return replace(record, answer=None, status=failed.status, trace=failed.trace, scene=None)

    def row(self, record: Record) -> dict[str, str | None]:
        """Returns the fields of a report's row that only this task knows."""
        return {}

    def scene(self, record: Record) -> Scene | None:
        """Returns the graph to show beside a Record."""
        return record.scene

    def notes(self) -> list[str]:
        """Returns what a reader of the scores must know, as sentences."""
        return []


def _taken_out(scores: NamedScores, ending: str) -> NamedScores:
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

    def score(self, records: Sequence[Record]) -> NamedScores:
        return self.task.score(records)
