"""More training questions from few: ask each one about other training images, and let the executor answer.

A model trained from nothing on a few thousand questions learns their answers by heart. Seeing one
question get different answers on different images makes it look at the regions.
"""

import random
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from datamodules.samples import Samples
from vqa_core.executor import Execution, Executor
from vqa_core.program import Program
from vqa_core.question import Question

IMAGES_TRIED = 90
IMAGES_PER_ANSWER = 3
MIN_SUPPORT = 0.25
MIN_SUPPORT_YES_NO = 0.6


class Practice(NamedTuple):
    """Has a training set topped up to `min_questions`, with questions that `executor` answers."""

    executor: Executor
    min_questions: int


def _is_clear(program: Program, run: Execution) -> bool:
    """Whether the scene supports the answer, and has the objects that the question takes for granted."""
    if run.support < (MIN_SUPPORT_YES_NO if run.answer in ("yes", "no") else MIN_SUPPORT):
        return False
    if any(step.family == "exist" for step in program):
        return True
    selections = [traced.marks for step, traced in zip(program, run.trace, strict=False) if step.family == "select"]
    return all(marks and marks[0].weight >= 0.5 for marks in selections)


def practice_questions(real: Samples, executor: Executor, rng: random.Random) -> Iterator[Question]:
    """Yields the real questions again, about other images, with the executor's answers.

    Those answers are among the real ones, and each question gets yes as often as no.
    """
    assert real.program_of is not None and real.scenes is not None
    image_ids = sorted({question.image_id for question in real.questions})
    answers = {question.answer for question in real.questions}
    for question in rng.sample(list(real.questions), len(real)):
        program = real.program_of(question)
        images_by_answer = defaultdict(list)
        for image_id in rng.sample(image_ids, min(IMAGES_TRIED, len(image_ids))):
            run = executor.run(program, real.scenes[image_id])
            if image_id != question.image_id and run.answer in answers and _is_clear(program, run):
                images_by_answer[run.answer].append(image_id)
        pairs = min(len(images_by_answer["yes"]), len(images_by_answer["no"]), IMAGES_PER_ANSWER)
        for answer, found in images_by_answer.items():
            count = pairs if answer in ("yes", "no") else IMAGES_PER_ANSWER
            for image_id in found[:count]:
                yield replace(question, image_id=image_id, answer=answer)
