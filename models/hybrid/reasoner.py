"""Runs a question's program on a photo, beside the vision model's opinion of the possible answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from math import exp

from msgspec.structs import replace

from models.batching import Batched
from models.hybrid.scenes import PretrainedScenes
from models.hybrid.weighing import BUILT_IN, log_score
from models.vision.base import VisionModel
from models.vision.images import Crop
from vqa_core.errors import ProgramError
from vqa_core.executor.run import Execution
from vqa_core.grammar import Type, dependencies, signature_of
from vqa_core.program import Program, Step
from vqa_core.question import Sample
from vqa_core.record import Mark, TraceStep, Usage
from vqa_core.scene import Scene
from vqa_core.short_answers import to_answer
from vqa_core.wording import SIDES, allowed_answers, as_allowed, phrases

PROPOSALS, FROM_PRIOR, LARGEST_COUNT = 5, 30, 20
FOUND, LEAST_SHARE, MOST_GUESSES = 0.5, 0.2, 3
_EXIST = Step("exist", "?")


@dataclass
class Reasoning:
    """`opinion` has the vision model's probability of each possible answer. With a `fault`, it has none."""

    opinion: dict[str, float]
    prior: dict[str, float]
    execution: Execution
    fault: str = ""


@dataclass
class Reasoner:
    vision: VisionModel
    scenes: PretrainedScenes

    def reason(self, sample: Sample, program: Program, crop: Crop, needs_opinion: bool = True) -> Batched[Reasoning]:
        """The program must be well typed. Open questions always need an opinion: it says what to look for."""
        executor = self.scenes.executor
        prior = executor.prior(sample.program or ())
        opinion: dict[str, float] = {}
        fault = ""
        options = sample.choices or executor.run(program, Scene([], completeness=0.0)).options
        if needs_opinion or (not options and program[-1].family == "query"):
            options = options or (yield from self._open_options(sample, crop, prior))
            if not options:
                fault = "the vision model gave no answer"
            else:
                pick = yield from self.vision.choose(crop, sample.text, options)
                opinion, fault = dict(zip(options, pick.probs, strict=False)), pick.fault
        scene = yield from self.scenes.build(crop, program, _proposals(opinion, prior))
        execution = executor.run(program, scene)
        execution.trace = _with_confidences(program, execution.trace)
        execution.trace = tuple(self._with_other_ends(program, scene, execution.trace))
        return Reasoning(opinion, prior, execution, fault)

    def _with_other_ends(self, program: Program, scene: Scene, trace: tuple[TraceStep, ...]) -> Iterator[TraceStep]:
        """A step that tests a relation also shows the thing at its other end."""
        for step, shown in zip_longest(program, trace):
            if step and step.qualifier == "rel":
                (found, *_) = self.scenes.executor.run(
                    (Step("select", step.argument.partition(",")[0]), _EXIST), scene
                ).trace
                marks = _sure_or_best(found.marks, may_guess=not shown.result.startswith("no "))
                shown = replace(shown, result=f"{shown.result}, from {_listed(marks)}", marks=marks)
            yield shown

    def _open_options(self, sample: Sample, crop: Crop, prior: dict[str, float]) -> Batched[tuple[str, ...]]:
        """What the wording allows, what the prior has met, and the vision model's own answer if it fits."""
        program, allowed = sample.program or (), allowed_answers(sample.text)
        if program[-1].argument == "hposition":
            return SIDES
        try:
            own = to_answer((yield from self.vision.ask(crop, sample.text, Usage())).answer)
        except ProgramError:
            own = ""
        if program[-1].family == "count":
            numbers = map(str, range(LARGEST_COUNT + 1))
            return tuple(dict.fromkeys([*numbers, *filter(str.isdecimal, [own])]))
        usual = sorted(prior, key=lambda answer: -prior[answer])[:FROM_PRIOR]
        fitting = [as_allowed(answer, allowed) for answer in (own, *usual)]
        return tuple(dict.fromkeys(filter(None, [*fitting, *allowed])))


def _proposals(opinion: dict[str, float], prior: dict[str, float]) -> dict[str, float]:
    """The likeliest answers before any box is seen. Whatever else a detector finds is not what was meant."""
    odds = {a: exp(log_score((p, 0.0, prior.get(a, 0.0)), BUILT_IN["name"])) for a, p in opinion.items() if p}
    best = sorted(odds, key=lambda answer: -odds[answer])[:PROPOSALS]
    return {answer: share for answer in best if (share := odds[answer] / odds[best[0]]) >= LEAST_SHARE}


def with_modifier(question: str, program: Program) -> Program:
    """GQA's `choose rel` has no place for "young" in "Is the young girl left or right of ...", but a detector has."""
    if not program or program[-1].operation != "choose rel":
        return program
    name, _, rest = program[-1].argument.partition(",")
    for word, noun in pairwise(phrases(question)):
        if noun.text == name:
            is_lost = word.kind == "attribute" and all(step.value != word.text for step in program)
            return (*program[:-1], Step("choose rel", f"{word.text} {name},{rest}")) if is_lost else program
    return program


def _sure_or_best(marks: tuple[Mark, ...], may_guess: bool) -> tuple[Mark, ...]:
    return tuple(mark for mark in marks if mark.weight >= FOUND) or (marks[:MOST_GUESSES] if may_guess else ())


def _listed(marks: tuple[Mark, ...]) -> str:
    return ", ".join(f"{mark.label}{'?' * (mark.weight < FOUND)} ({mark.weight:.2f})" for mark in marks) or "nothing"


def _with_confidences(program: Program, trace: tuple[TraceStep, ...]) -> tuple[TraceStep, ...]:
    """Where a program asks whether things exist, or how many, a near miss is nothing, and gets no box.

    An object that the question takes for granted is the best match, however weak, and is marked as a guess.
    """
    inputs, is_tested = dependencies(program), [False] * len(program)
    for index in reversed(range(len(program))):
        family = program[index].family
        for read in inputs[index]:
            is_tested[read] = family in ("exist", "count") or (family == "filter" and is_tested[index])
    steps = list(trace)
    for index, (step, shown) in enumerate(zip(program, trace, strict=False)):
        if signature_of(step).output is Type.OBJECTS:
            marks = _sure_or_best(shown.marks, may_guess=not is_tested[index])
            steps[index] = replace(shown, result=_listed(marks), marks=marks)
    return tuple(steps)
