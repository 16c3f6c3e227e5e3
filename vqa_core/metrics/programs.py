"""How much of the true programs a parser recovers."""

from itertools import chain, repeat

from vqa_core.metrics.answers import RecordMetrics
from vqa_core.metrics.means import mean_and_error
from vqa_core.program import Step

_MISSING = Step("")


class ProgramMetrics(RecordMetrics):
    """Step i is compared with true step i, over the number of true steps. A program is right as a whole."""

    def compute(self) -> dict[str, float | None]:
        steps: list[tuple[Step, Step]] = []
        step_images, programs, images = [], [], []
        for record in self.distinct():
            question = self.questions[record.question_id]
            if question.program:
                steps += zip(chain(record.program or (), repeat(_MISSING)), question.program, strict=False)
                step_images += [question.image_id] * len(question.program)
                programs.append(record.program == question.program)
                images.append(question.image_id)
        operations = [ours.operation == true.operation for ours, true in steps]
        arguments = [ours is not _MISSING and ours.argument == true.argument for ours, true in steps]
        return {
            **mean_and_error("operation_accuracy", operations, step_images),
            **mean_and_error("argument_accuracy", arguments, step_images),
            **mean_and_error("function_accuracy", [ours == true for ours, true in steps], step_images),
            **mean_and_error("program_accuracy", programs, images),
        }
