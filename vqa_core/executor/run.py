"""Runs a program on a scene, step by step, and settles on an answer."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from vqa_core.errors import InputError
from vqa_core.executor.evidence import WHOLE_SCENE, Evidence, Scores
from vqa_core.executor.matching import Matcher
from vqa_core.executor.operations import OPERATIONS, TAKE_FOR_GRANTED, Truth, Value
from vqa_core.executor.prior import AnswerPrior
from vqa_core.executor.selecting import OwnOperation, run_own
from vqa_core.executor.selection import Determiner, Selection, Weights, leading, rounded, times
from vqa_core.language.grammar import IllTypedError, UnknownOperationError, dependencies
from vqa_core.language.lexicon import Lexicon, built_in_entries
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
PRIOR_STEP = "weigh with the answer prior"


@dataclass(slots=True)
class Execution:
    """What came of running a program.

    `selections` has the indices of the objects found by each step that yields objects, best first.

    `support` is how strongly the scene bears the answer out. `options` are all the answers that the program can have,
    when they are few: yes and no, or those of a `choose` or `common`. `scores` are the last step's. `missing` describes
    what was taken for granted and not found.
    """

    answer: str | None
    status: Status
    trace: tuple[TraceStep, ...] = ()
    selections: tuple[tuple[int, ...], ...] = ()
    support: float = 0.0
    options: tuple[str, ...] = ()
    scores: Scores = field(default_factory=dict)
    missing: tuple[str, ...] = ()


class Executor:
    """Runs programs on scenes. `operations` are a user's own, by name."""

    def __init__(
        self,
        lexicon: Lexicon | None = None,
        prior: AnswerPrior | None = None,
        operations: Mapping[str, OwnOperation] | None = None,
    ) -> None:
        self.lexicon = lexicon or Lexicon(built_in_entries())
        self.prior = prior or AnswerPrior()
        self.operations = dict(operations or {})
        self.matcher = Matcher(self.lexicon)

    def add_operations(self, operations: Iterable[OwnOperation]) -> None:
        """Adds a user's operations. Each is a step under its function's name."""
        for operation in operations:
            if operation.__name__ in OPERATIONS:
                raise InputError(f"There is a built-in operation '{operation.__name__}'. Give yours another name.")
            self.operations[operation.__name__] = operation

    def teach(self, lexicon: Lexicon, prior: AnswerPrior) -> None:
        """Adds what was learned from a training split."""
        self.lexicon = Lexicon(self.lexicon.entries, lexicon.entries)
        self.prior = prior
        self.matcher = Matcher(self.lexicon)

    def __reduce__(self) -> tuple[Any, ...]:
        """The matcher's caches cannot be sent to a data loader's workers."""
        return Executor, (self.lexicon, self.prior, self.operations)

    def run(self, program: Program, scene: Scene) -> Execution:
        return self.run_on(program, Evidence(scene, self.matcher))

    def run_on(self, program: Program, evidence: Evidence) -> Execution:
        """Runs a program with the predicates of `evidence`, which may be other than a scene graph's."""
        try:
            values = self._values(program, evidence)
        except UnknownOperationError as error:
            return Execution(None, Status.UNKNOWN_OPERATION, (TraceStep("check", str(error)),))
        except IllTypedError as error:
            return Execution(None, Status.ILL_TYPED, (TraceStep("check", str(error)),))

        trace = []
        selections = []
        for step, value in zip(program, values, strict=True):
            if isinstance(value, Selection):
                shown = _shown(value)
                selections.append(tuple(range(len(evidence.objects)) if WHOLE_SCENE in shown else shown))
                trace.append(_trace_selection(evidence, step, shown))
            else:
                scores = _as_scores(value)
                best = _best_answer(scores)
                trace.append(TraceStep(str(step), f"{best} ({min(scores[best], 1):.2f})" if best else "undecidable"))

        missing = tuple(evidence.missing)
        trace += evidence.account_of_missing()
        trace += [
            TraceStep(f"test '{each}'", "no scorer knows it") for each in dict.fromkeys(evidence.unknown_relations)
        ]
        is_decided = best and not evidence.unknown_relations
        status = Status.OK if is_decided else Status.UNDECIDABLE
        if missing:
            status = Status.MISSING

        prior = self.prior(program)
        answer = self._weigh(program, scores, prior, evidence.doubt) if prior else best
        if answer != best:
            trace.append(TraceStep(PRIOR_STEP, answer or "no answer"))
        last = program[-1]
        is_open = last.family in ("query", "count") or (last.family == "choose" and not last.has_argument)
        options = () if is_open else tuple(scores)
        support = scores.get(answer or "", 0.0)
        return Execution(answer, status, tuple(trace), tuple(selections), support, options, scores, missing)

    def _values(self, program: Program, evidence: Evidence) -> list[Value]:
        """Returns what each step yields."""
        values: list[Value] = []
        granted: dict[int, Selection] = {}
        for step, reads in zip(program, dependencies(program, self.operations), strict=True):
            family = step.family
            inputs: list[Any] = [values[index] for index in reads]
            if step.operation in self.operations:
                values.append(run_own(self.operations[step.operation], evidence, *inputs))
                continue
            if family in TAKE_FOR_GRANTED:
                for index, selection in zip(reads, inputs, strict=True):
                    granted[index] = granted.get(index) or evidence.take_for_granted(selection)
                inputs = [granted[index] for index in reads]
            values.append(OPERATIONS[family](evidence, step, *inputs))
        return values

    def _weigh(self, program: Program, scores: Scores, prior: Scores, doubt: float) -> str | None:
        """Returns the best answer by the scene and the prior together.

        The prior counts as much as the scene is in doubt, and alone when the scene says nothing.
        """
        allowed = prior | scores if program[-1].family == "query" else scores
        return _best_answer(
            {
                answer: (scores.get(answer, 0.0) + UNSEEN * doubt**2)
                * (prior.get(answer, 0.0) + RARE) ** (TRUST * doubt)
                for answer in allowed
            }
        )


def _as_scores(value: Truth | Scores) -> Scores:
    return {"yes": value.probability, "no": 1 - value.probability} if isinstance(value, Truth) else value


def _best_answer(scores: Scores) -> str | None:
    """Returns the answer with the highest score above 0.

    Ties go by the alphabet, so that the order of objects and options never matters.
    """
    top = max(scores.values(), default=0.0)
    return min(answer for answer, score in scores.items() if score >= top * (1 - 1e-9)) if top > 0 else None


def _shown(selection: Selection) -> Weights:
    """Returns the best objects, best first. Those of `the` have their probability of being the one that is meant."""
    weights = selection.found()
    if selection.determiner is Determiner.THE:
        weights = times(selection.referents(), selection.claims) if selection.claims else selection.referents()
    best = sorted(leading(weights).items(), key=lambda pair: -pair[1])
    return dict(best[:MAX_SHOWN])


def _trace_selection(evidence: Evidence, step: Step, shown: Weights) -> TraceStep:
    nodes = {index: evidence.node(index) for index in shown}
    marks = tuple(Mark(node.name, node.box, rounded(shown[index])) for index, node in nodes.items())
    return TraceStep(str(step), ", ".join(mark.label for mark in marks) or "nothing", marks)
