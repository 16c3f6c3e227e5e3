"""From what the program and the vision model say to one answer, with a true account of what decided it."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from models.hybrid.reasoner import Reasoning
from models.hybrid.weighing import Support, Weights, weigh
from vqa_core.executor.run import PRIOR_STEP
from vqa_core.metrics.custom import among_choices
from vqa_core.record import DecidedBy, Status, TraceStep
from vqa_core.wording import LEXICON, YES_NO

LEAST_SUPPORT = 0.4
LEAST_LEAD = 1.1
"""A program is firm when its best answer has that support, and leads the next by this factor."""
FAINT = 0.1
"""Nor is it firm when a thing that it takes for granted has less weight than this."""
TRUST = 0.1
"""A program is right about the things that it takes for granted with their weight to this power."""
UNSETTLED = "the boxes do not settle it"


class Decision(NamedTuple):
    answer: str
    confidence: float
    status: Status
    decided_by: DecidedBy
    trace: tuple[TraceStep, ...]
    evidence: dict[str, tuple[float, float, float]]


def program_scores(reasoning: Reasoning, answers: Iterable[str]) -> dict[str, float]:
    """The program's probability of each possible answer, however that is written."""
    scores = dict.fromkeys(answers, 0.0)
    if reasoning.execution.status != Status.OK:
        return scores
    by_spelling = {LEXICON.spelling(answer.lower()): answer for answer in scores}
    for own, score in reasoning.execution.scores.items():
        answer = by_spelling.get(LEXICON.spelling(own))
        if answer is None and reasoning.has_choices:
            answer = among_choices(own, list(scores))
        if answer is not None:
            scores[answer] = max(scores[answer], min(score, 1.0))
    return scores


def _tempered(scores: dict[str, float], weakest_granted: float) -> dict[str, float]:
    """Moves scores towards their mean, as far as a faint box may be on the wrong thing."""
    trust = weakest_granted**TRUST
    mean = sum(scores.values()) / len(scores)
    return {answer: trust * score + (1 - trust) * mean for answer, score in scores.items()}


def _best(scores: dict[str, float]) -> str:
    return max(scores, key=scores.__getitem__)


def decide(reasoning: Reasoning, weights: Weights) -> Decision:
    opinion = reasoning.opinion
    scores = program_scores(reasoning, opinion.probabilities)
    scores = _tempered(scores, reasoning.evidence.weakest_granted) if weights.program else dict.fromkeys(scores, 0.0)
    evidence = {
        answer: Support(round(probability, 5), round(scores[answer], 5), round(reasoning.prior.get(answer, 0.0), 4))
        for answer, probability in opinion.probabilities.items()
        if round(probability, 5) or scores[answer] > 0.01 or len(scores) <= 2
    }
    if reasoning.execution.status == Status.MISSING:
        return _without_its_subject(reasoning, evidence)

    best, second = [*sorted(scores.values(), reverse=True), 0.0][:2]
    leaning = _best(scores) if best > second else None
    if leaning is None and not weights.vision:
        weights = weights._replace(vision=1.0)
    probabilities = weigh(evidence, weights)
    answer = _best(probabilities)
    has_found_its_things = reasoning.evidence.weakest_granted >= FAINT
    is_firm = best >= max(LEAST_SUPPORT, LEAST_LEAD * second) and has_found_its_things

    if answer == opinion.answer and answer == leaning and is_firm:
        decided_by = DecidedBy.BOTH
    elif answer == opinion.answer and weights.vision:
        decided_by = DecidedBy.VISION
    elif answer == leaning == _best(weigh(evidence, weights._replace(prior=0.0))):
        decided_by = DecidedBy.PROGRAM
    else:
        decided_by = DecidedBy.COMBINED

    asked = _asking(reasoning)
    if decided_by == DecidedBy.VISION:
        is_outweighed = leaning not in (None, answer) and is_firm
        why = f"it points to '{leaning}' ({best:.2f}), and is outweighed" if is_outweighed else UNSETTLED
        trace = [TraceStep("set the program aside", why), asked]
    elif decided_by == DecidedBy.COMBINED:
        sources = ["the boxes"] * (scores[answer] > scores[opinion.answer])
        steps = _steps(reasoning, leaning) if sources else [TraceStep("set the program aside", UNSETTLED)]
        sources += ["the answer prior"] * (weights.prior > 0 and evidence[answer].prior > evidence[opinion.answer].prior)
        trace = [*steps, asked, TraceStep(f"weigh with {' and '.join(sources)}", answer)]
    else:
        trace = [*_steps(reasoning, answer), asked]
        if answer != opinion.answer:
            trace.append(TraceStep("weigh with the program", answer))
    confidence = probabilities[answer] * opinion.coverage
    return Decision(answer, confidence, Status.OK, decided_by, tuple(trace), dict(evidence))


def _asking(reasoning: Reasoning) -> TraceStep:
    opinion = reasoning.opinion
    probability = opinion.probabilities[opinion.answer] * opinion.coverage
    return TraceStep("ask the vision model", f"{opinion.answer} ({probability:.2f})")


def _steps(reasoning: Reasoning, leaning: str | None) -> list[TraceStep]:
    """The program's steps. The last one of an open question gives the best of the possible answers."""
    execution = reasoning.execution
    steps = [step for step in execution.trace if step.action != PRIOR_STEP]
    if leaning and not execution.options:
        score = program_scores(reasoning, reasoning.opinion.probabilities)[leaning]
        steps[-1] = replace(steps[-1], result=f"{leaning} ({score:.2f})")
    return steps


def _without_its_subject(reasoning: Reasoning, evidence: dict[str, Support]) -> Decision:
    """What is said of a thing that is not there is false. Any other answer about it is the vision model's guess."""
    opinion, execution = reasoning.opinion, reasoning.execution
    absent = max(reasoning.evidence.missing.values())
    misses = reasoning.evidence.account_of_missing()
    if execution.options == YES_NO:
        verdict = among_choices(_best(execution.scores), list(evidence))
        if verdict:
            confidence = max(absent * max(execution.scores.values()), 0.5)
            return Decision(verdict, confidence, Status.MISSING, DecidedBy.PROGRAM, tuple(misses), {})
    confidence = opinion.probabilities[opinion.answer] * opinion.coverage * (1 - absent)
    return Decision(opinion.answer, confidence, Status.MISSING, DecidedBy.VISION, (*misses, _asking(reasoning)), {})
