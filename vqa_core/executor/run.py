"""Runs a program on a scene, step by step, and settles on an answer."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from vqa_core.executor.evidence import WHOLE_SCENE, Evidence, Scores
from vqa_core.executor.matching import Matcher
from vqa_core.executor.operations import OPERATIONS, Selection, leading
from vqa_core.executor.prior import AnswerPrior
from vqa_core.grammar import IllTypedError, Type, UnknownOperationError, dependencies, signature_of
from vqa_core.lexicon import Lexicon, built_in_entries
from vqa_core.program import Program, Step
from vqa_core.record import Mark, Status, TraceStep
from vqa_core.scene import Scene

MAX_SHOWN = 8
"""How many objects of a selection go into the trace, and on to LXMERT."""
UNSEEN = 0.05
"""The support for an answer of which a wholly incomplete scene shows nothing."""
RARE = 0.01
"""The prior's probability of an answer that it has not met."""
TRUST = 0.2
"""The prior's exponent on a wholly incomplete scene."""
_TESTS_OF_GIVEN_OBJECTS = ("verify", "same", "different")


@dataclass(slots=True)
class Execution:
    """`selections` has the indices of the objects found by each `select`, `filter` and `relate`, best first.

    `support` is how strongly the scene bears the answer out. `options` are all the answers that the program
    can have, when they are few: yes and no, or those of a `choose` or `common`. `scores` are the last step's.
    """

    answer: str | None
    status: Status
    trace: tuple[TraceStep, ...] = ()
    selections: tuple[tuple[int, ...], ...] = ()
    support: float = 0.0
    options: tuple[str, ...] = ()
    scores: Scores = field(default_factory=dict)


class Executor:
    def __init__(self, lexicon: Lexicon | None = None, prior: AnswerPrior | None = None) -> None:
        self.lexicon = lexicon = lexicon or Lexicon(built_in_entries())
        self.prior = prior or AnswerPrior()
        self.matcher = Matcher(lexicon)

    def teach(self, lexicon: Lexicon, prior: AnswerPrior) -> None:
        """Adds what was learned from a training split."""
        self.lexicon, self.prior = Lexicon(self.lexicon.entries, lexicon.entries), prior
        self.matcher = Matcher(self.lexicon)

    def __reduce__(self) -> tuple[Any, ...]:
        """The matcher's caches cannot be sent to a data loader's workers."""
        return Executor, (self.lexicon, self.prior)

    def run(self, program: Program, scene: Scene) -> Execution:
        try:
            inputs = dependencies(program)
        except UnknownOperationError as error:
            return Execution(None, Status.UNKNOWN_OPERATION, (TraceStep("check", str(error)),))
        except IllTypedError as error:
            return Execution(None, Status.ILL_TYPED, (TraceStep("check", str(error)),))

        evidence = Evidence(scene, self.matcher)
        values: list[Any] = []
        trace, selections, lacks_subject = [], [], False
        for step, reads in zip(program, inputs, strict=True):
            (family, text, output), arguments = _described(step), [values[index] for index in reads]
            if family in _TESTS_OF_GIVEN_OBJECTS and not all(map(leading, arguments)):
                lacks_subject = True
            values.append(value := OPERATIONS[family](evidence, step, *arguments))
            if output is Type.OBJECTS:
                found = sorted(leading(value), key=value.get, reverse=True)[:MAX_SHOWN]
                selections.append(tuple(range(len(scene.objects)) if found == [WHOLE_SCENE] else found))
                trace.append(_trace_selection(evidence, text, value, found))
            else:
                scores = {"yes": value, "no": 1 - value} if output is Type.TRUTH else value
                best = _best_answer(scores)
                trace.append(TraceStep(text, f"{best} ({min(scores[best], 1):.2f})" if best else "undecidable"))
        status = Status.OK if best and not lacks_subject else Status.UNDECIDABLE
        answer = self._weigh(program, scores, prior, evidence.doubt) if (prior := self.prior(program)) else best
        if answer != best:
            trace.append(TraceStep("weigh with the answer prior", answer or "no answer"))
        is_open = family in ("query", "count") or (family == "choose" and not step.has_argument)
        options = () if is_open else tuple(scores)
        support = scores.get(answer or "", 0.0)
        return Execution(answer, status, tuple(trace), tuple(selections), support, options, scores)

    def _weigh(self, program: Program, scores: Scores, prior: Scores, doubt: float) -> str | None:
        """The prior counts as much as the scene is in doubt, and alone when the scene says nothing."""
        allowed = prior | scores if program[-1].family == "query" else scores
        return _best_answer(
            {
                answer: (scores.get(answer, 0.0) + UNSEEN * doubt**2)
                * (prior.get(answer, 0.0) + RARE) ** (TRUST * doubt)
                for answer in allowed
            }
        )


@lru_cache(maxsize=1 << 16)
def _described(step: Step) -> tuple[str, str, Type]:
    return step.family, str(step), signature_of(step).output


def _best_answer(scores: Scores) -> str | None:
    """Ties go by the alphabet, so that the order of objects and options never matters."""
    top = max(scores.values()) if scores else 0.0
    return min([answer for answer, score in scores.items() if score == top]) if top > 0 else None


def _trace_selection(evidence: Evidence, action: str, selection: Selection, found: list[int]) -> TraceStep:
    names, marks = [], []
    for index in found:
        node = evidence.node(index)
        names.append(node.name)
        marks.append(Mark(node.name, node.box, round(selection[index], 3)))
    return TraceStep(action, ", ".join(names) or "nothing", tuple(marks))
