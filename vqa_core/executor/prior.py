"""Which answers a program tends to have, whatever the image. It is learned from training questions."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from vqa_core.language.grammar import is_well_typed
from vqa_core.program import Program, format_program
from vqa_core.question import Question

Counts = dict[str, dict[str, int]]
KEPT_ANSWERS = 200
SMOOTHING = 4.0
"""Witten-Bell: the weight of the broader contexts, for each distinct answer that a context has had."""


def _contexts(program: Program) -> list[str]:
    """Returns descriptions of a program, from its last step alone to the whole of it."""
    last = program[-1]
    *earlier, naming = (step.argument for step in program if step.family in ("select", "relate"))
    name, _, relation = naming.partition(",")
    anchor = earlier[-1].partition(",")[0] if earlier else ""
    question = last.operation + (f": {last.argument}" if last.family == "query" else "")
    contexts = [question, str(last), f"{name} > {last}"]
    if relation:
        contexts += [f"{name},{relation} > {last}", f"{anchor} > {name},{relation} > {last}"]
    contexts.append(format_program(program))
    return list(dict.fromkeys(contexts))


class AnswerPrior:
    """The probability of each answer, given the program alone."""

    def __init__(self, counts: Counts | None = None) -> None:
        self.counts = counts or {}

    @classmethod
    def learn(cls, questions: Iterable[Question]) -> "AnswerPrior":
        """Counts the answers of each context, once for each image, since GQA asks about one fact in many ways."""
        counts: dict[str, dict[str, int]] = defaultdict(dict)
        counted: set[int] = set()  # hashes, since all of GQA has millions
        for question in questions:
            if question.answer and question.program and is_well_typed(question.program):
                for context in _contexts(question.program):
                    key = hash((context, question.answer, question.image_id))
                    if key not in counted:
                        counted.add(key)
                        counts[context][question.answer] = counts[context].get(question.answer, 0) + 1
        for context, answers in counts.items():
            if len(answers) > 1:
                counts[context] = dict(Counter(answers).most_common(KEPT_ANSWERS))
        return cls(dict(counts))

    def __call__(self, program: Program) -> dict[str, float]:
        """Returns the probability of each answer, with narrow contexts backed off to broad ones."""
        probs: dict[str, float] = {}
        for context in _contexts(program) if self.counts else ():
            seen = self.counts.get(context)
            if seen:
                broader = SMOOTHING * len(seen)
                total = sum(seen.values()) + broader
                probs = {
                    answer: (seen.get(answer, 0) + broader * probs.get(answer, 0.0)) / total for answer in probs | seen
                }
        return probs
