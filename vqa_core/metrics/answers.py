"""What the metrics of all data sets' answers share."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple

from vqa_core.language.short_answers import YES_NO
from vqa_core.metrics.means import NamedScores, mean_and_error, per_cent
from vqa_core.metrics.records import RecordMetrics
from vqa_core.metrics.yes_no import yes_no_scores
from vqa_core.question import Question
from vqa_core.record import Record


class Answered(NamedTuple):
    """A question with a method's answer, which is empty if the method had none."""

    question: Question
    answer: str


type GroupOf = Callable[[Question], str | int | None]


def grouped(answered: Sequence[Answered], by: GroupOf) -> dict[str | int, list[Answered]]:
    """Returns the groups in the order of their keys. Questions whose key is None are left out."""
    groups = defaultdict(list)
    for each in answered:
        key = by(each.question)
        if key is not None:
            groups[key].append(each)
    return dict(sorted(groups.items()))


class AnswerMetrics(RecordMetrics):
    """Scores answers by exact match. A data set with scores of its own overrides `credit` or `score`."""

    def __init__(self, questions: Mapping[str, Question]) -> None:
        super().__init__()
        self.questions = questions

    def answered(self, records: Sequence[Record]) -> list[Answered]:
        """Pairs each Record's answer with its question."""
        return [Answered(self.questions[record.question_id], record.answer or "") for record in records]

    def labelled(self, records: Sequence[Record]) -> list[Answered]:
        """Returns those of the `answered` questions that have a gold answer."""
        return [each for each in self.answered(records) if each.question.answer is not None]

    def score(self, records: Sequence[Record]) -> NamedScores:
        return self.overall(self.labelled(records), len(records))

    @staticmethod
    def credit(question: Question, answer: str) -> float:
        """Returns what one answer earns, from 0 to 1."""
        return float(answer == question.answer)

    @staticmethod
    def verdict(question: Question, answer: str) -> str | None:
        """Reads an answer to a yes/no question as `yes`, as `no`, or as neither."""
        return answer if answer in YES_NO else None

    @staticmethod
    def expected(question: Question) -> str | None:
        """Returns the gold answer as a report shows it."""
        return question.answer

    def credits(self, answered: Sequence[Answered]) -> list[float]:
        return list(starmap(self.credit, answered))

    def accuracy(self, answered: Sequence[Answered]) -> float | None:
        """Returns the mean credit in per cent, or None for no questions."""
        return per_cent(self.credits(answered))

    def overall(self, scored: Sequence[Answered], asked: int) -> NamedScores:
        """Returns the accuracy and the number of questions, and POPE's scores if every gold answer is yes or no.

        `questions` counts those that are scored, or in a split without answers all that were `asked`.
        """
        scores = self.accuracy_as("accuracy", scored) | {"questions": len(scored) or asked}
        if scored and all(question.answer in YES_NO for question, _ in scored):
            scores |= yes_no_scores([(question, self.verdict(question, answer)) for question, answer in scored])
        return scores

    def accuracy_as(self, name: str, answered: Sequence[Answered]) -> NamedScores:
        """Returns the accuracy under `name`, beside its standard error and its interval."""
        return mean_and_error(name, self.credits(answered), [question.image_id for question, _ in answered])

    def break_down(self, answered: Sequence[Answered], by: GroupOf) -> dict[str, list[float | None]] | None:
        """Returns each group's accuracy and size, or None if no question is in a group."""
        return {str(key): [self.accuracy(group), len(group)] for key, group in grouped(answered, by).items()} or None
