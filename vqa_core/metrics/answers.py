"""What the metrics of all data sets' answers share."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import starmap
from typing import Any

from vqa_core.language.short_answers import YES_NO
from vqa_core.metrics.means import mean_and_error, per_cent
from vqa_core.metrics.records import RecordMetrics
from vqa_core.metrics.yes_no import yes_no_scores
from vqa_core.question import Question
from vqa_core.record import Record

Answered = list[tuple[Question, str]]


def grouped(answered: Answered, by: Callable[[Question], Any]) -> dict[Any, Answered]:
    """Questions whose key is None are left out."""
    groups = defaultdict(list)
    for pair in answered:
        if (key := by(pair[0])) is not None:
            groups[key].append(pair)
    return dict(sorted(groups.items()))


class AnswerMetrics(RecordMetrics):
    """Exact match. A data set with scores of its own overrides `credit` or `score`."""

    def __init__(self, questions: Mapping[str, Question]) -> None:
        super().__init__()
        self.questions = questions

    def answered(self, records: Sequence[Record]) -> Answered:
        return [(self.questions[record.question_id], record.answer or "") for record in records]

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        return self.overall([pair for pair in self.answered(records) if pair[0].answer is not None], len(records))

    @staticmethod
    def credit(question: Question, answer: str) -> float:
        """What one answer earns, from 0 to 1."""
        return answer == question.answer

    @staticmethod
    def verdict(question: Question, answer: str) -> str | None:
        """Reads an answer to a yes/no question as `yes`, as `no`, or as neither."""
        return answer if answer in YES_NO else None

    @staticmethod
    def expected(question: Question) -> str | None:
        return question.answer

    def credits(self, answered: Answered) -> list[float]:
        return list(starmap(self.credit, answered))

    def accuracy(self, answered: Answered) -> float | None:
        return per_cent(self.credits(answered))

    def overall(self, scored: Answered, asked: int) -> dict[str, Any]:
        """`questions` counts those that are scored; in a split without answers, all that were `asked`."""
        scores = self.accuracy_as("accuracy", scored) | {"questions": len(scored) or asked}
        if scored and all(question.answer in YES_NO for question, _ in scored):
            scores |= yes_no_scores([(question, self.verdict(question, answer)) for question, answer in scored])
        return scores

    def accuracy_as(self, name: str, answered: Answered) -> dict[str, Any]:
        return mean_and_error(name, self.credits(answered), [question.image_id for question, _ in answered])

    def break_down(self, answered: Answered, by: Callable[[Question], Any]) -> dict[str, Any] | None:
        """Each group's accuracy and size."""
        return {str(key): [self.accuracy(group), len(group)] for key, group in grouped(answered, by).items()} or None
