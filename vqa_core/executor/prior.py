"""Which answers a program tends to have, whatever the image. It is learned from training questions."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from vqa_core.grammar import is_well_typed
from vqa_core.program import Program, format_program
from vqa_core.question import Question

Counts = dict[str, dict[str, int]]
KEPT_ANSWERS = 30
SMOOTHING = 3.0
"""A context weighs as much as all the broader ones once it has been seen this often."""


def _contexts(program: Program) -> list[str]:
    """Descriptions of a program, from its last step alone to the whole of it."""
    last = program[-1]
    naming = next(step for step in reversed(program) if step.family in ("select", "relate"))
    name, _, relation = naming.argument.partition(",")
    contexts = [last.operation + (f": {last.argument}" if last.family == "query" else "")]
    contexts += [f"{name} > {last}", f"{name},{relation} > {last}", format_program(program)]
    return list(dict.fromkeys(contexts))


class AnswerPrior:
    def __init__(self, counts: Counts | None = None) -> None:
        self.counts = counts or {}

    @classmethod
    def learn(cls, questions: Iterable[Question]) -> "AnswerPrior":
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for question in questions:
            if question.answer and question.program and is_well_typed(question.program):
                for context in _contexts(question.program):
                    counts[context][question.answer] += 1
        return cls({context: dict(answers.most_common(KEPT_ANSWERS)) for context, answers in counts.items()})

    def __call__(self, program: Program) -> dict[str, float]:
        """The chance of each answer, with narrow contexts backed off to broad ones."""
        chances: dict[str, float] = {}
        for context in _contexts(program) if self.counts else ():
            if seen := self.counts.get(context):
                total = sum(seen.values()) + SMOOTHING
                chances = {
                    answer: (seen.get(answer, 0) + SMOOTHING * chances.get(answer, 0.0)) / total
                    for answer in chances | seen
                }
        return chances
