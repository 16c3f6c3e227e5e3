"""How much of the gold programs a parser recovers."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat

from vqa_core.metrics.means import NamedScores, mean_and_error
from vqa_core.metrics.records import RecordMetrics
from vqa_core.program import Step
from vqa_core.question import Question
from vqa_core.record import Record

_MISSING = Step("")


class ProgramMetrics(RecordMetrics):
    """Compares step i with gold step i, over the number of gold steps. `program_accuracy` needs all to be equal."""

    def __init__(self, questions: Mapping[str, Question]) -> None:
        super().__init__()
        self.questions = questions

    def score(self, records: Sequence[Record]) -> NamedScores:
        steps: list[tuple[Step, Step]] = []
        step_images: list[str] = []
        programs: list[bool] = []
        images: list[str] = []
        for record in records:
            question = self.questions[record.question_id]
            if question.program:
                parsed = record.program if record.parsed is None else record.parsed
                steps += zip(chain(parsed or (), repeat(_MISSING)), question.program, strict=False)
                step_images += [question.image_id] * len(question.program)
                programs.append(parsed == question.program)
                images.append(question.image_id)
        operations = [ours.operation == gold.operation for ours, gold in steps]
        arguments = [ours is not _MISSING and ours.argument == gold.argument for ours, gold in steps]
        return {
            **mean_and_error("operation_accuracy", operations, step_images),
            **mean_and_error("argument_accuracy", arguments, step_images),
            **mean_and_error("function_accuracy", [ours == gold for ours, gold in steps], step_images),
            **mean_and_error("program_accuracy", programs, images),
        }
