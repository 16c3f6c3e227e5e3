"""Makes the executor's trace say how sure each box is, and what the vision model was asked on the way."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from models.hybrid.evidence import FOUND, PhotoEvidence
from vqa_core.executor.selection import rounded
from vqa_core.language.grammar import DETERMINERS, dependencies
from vqa_core.program import Program, Step
from vqa_core.record import Mark, TraceStep

MOST_GUESSES = 3
LEAST_SHOWN = 0.1
_YIELD_OBJECTS = ("select", "filter", "relate", "pick", *DETERMINERS)


def photo_trace(
    program: Program, trace: tuple[TraceStep, ...], evidence: PhotoEvidence, own_operations: Collection[str]
) -> tuple[TraceStep, ...]:
    """Returns the trace with each box's confidence, and with what the models were asked on the way.

    Where a program tests whether things exist, or counts them, a near miss is nothing, and gets no box.

    An object that the question takes for granted is the best match, however weak, and is marked as a guess. One that is
    missing gets no box either.
    """
    consulted = iter(evidence.consulted)
    says_yes = program[-1].family == "holds" and trace[len(program) - 1].result.startswith("yes")
    steps = []
    for step, shown, is_tested in zip(program, trace, _are_tested(program, own_operations), strict=False):
        may_guess = not is_tested and not evidence.missing
        if step.qualifier == "rel":
            steps += [each for _ in step.argument.split("|") for each in next(consulted)]
        if step.family in (*DETERMINERS, "pick"):
            marks = shown.marks if not evidence.missing else ()
            shown = replace(shown, result=_listed(marks, as_guesses=False), marks=marks)
        elif step.family in _YIELD_OBJECTS or step.operation in own_operations:
            marks = _sure_or_best(shown.marks, may_guess)
            if not marks and says_yes:  # several unsure objects may add up to a yes
                marks = _sure_or_best([mark for mark in shown.marks if mark.weight >= LEAST_SHOWN], may_guess=True)
            shown = replace(shown, result=_listed(marks), marks=marks)
        elif step.qualifier == "rel":
            shown = _with_other_end(step, shown, evidence)
        steps.append(shown)
    return (*steps, *trace[len(program) :])


def _are_tested(program: Program, own_operations: Collection[str]) -> list[bool]:
    """Returns, for each step, whether its objects may turn out not to be there."""
    inputs = dependencies(program, own_operations)
    is_tested = [False] * len(program)
    for index, step in reversed(list(enumerate(program))):
        passes_on = step.family == "filter" or step.operation in own_operations
        for read in inputs[index][:1]:
            is_tested[read] = step.family in ("exist", "count", "holds") or (passes_on and is_tested[index])
    return is_tested


def _with_other_end(step: Step, shown: TraceStep, evidence: PhotoEvidence) -> TraceStep:
    """Returns the step of a `verify rel` or a `choose rel`, with the things that it names added."""
    things = sorted(map(evidence.node, evidence.named(step.name)), key=lambda thing: -thing.confidence)
    found = [Mark(thing.name, thing.box, rounded(thing.confidence)) for thing in things]
    marks = _sure_or_best(found, may_guess=not shown.result.startswith("no ") and not evidence.missing)
    return replace(shown, result=f"{shown.result}, from {_listed(marks)}", marks=marks)


def _sure_or_best(marks: Iterable[Mark], may_guess: bool) -> tuple[Mark, ...]:
    """Returns the marks that are sure, or without any, the best guesses if those may be shown."""
    marks = tuple(marks)
    sure = tuple(mark for mark in marks if mark.weight >= FOUND)
    return sure or (marks[:MOST_GUESSES] if may_guess else ())


def _listed(marks: Iterable[Mark], as_guesses: bool = True) -> str:
    """Returns the marks as text, such as `cup (0.92), cup? (0.31)`."""
    words = []
    for mark in marks:
        doubt = "?" if as_guesses and mark.weight < FOUND else ""
        words.append(f"{mark.label}{doubt} ({mark.weight:.2f})")
    return ", ".join(words) or "nothing"
