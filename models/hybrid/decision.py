"""From what the program and the vision model say to one answer, with a true account of what decided it."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from models.hybrid.evidence import FOUND
from models.hybrid.reasoner import Reasoning
from models.hybrid.weighing import Scales, Support, Weights, logits_by_source, weigh
from vqa_core.executor.run import PRIOR_STEP
from vqa_core.language.wording import LEXICON, YES_NO
from vqa_core.metrics.custom import among_choices
from vqa_core.record import DecidedBy, Record, Status, TraceStep, Weighing

LEAST_SUPPORT = 0.4
LEAST_LEAD = 1.1
"""A program is firm when its best answer has that support, and leads the next by this factor."""
FAINT = 0.1
"""Nor is it firm when a thing that it takes for granted has less weight than this."""
TRUST = 0.1
"""A program is right about the things that it takes for granted with their weight to this power."""
LEAST_FOR_A_GUESS = 2 / 3
"""A relation of a thing whose box is only a guess counts from this probability on."""
OVERLOOKED = 0.2
"""The probability that a thing is there although both models miss it."""
UNSETTLED = "the boxes do not settle it"


def program_scores(reasoning: Reasoning, answers: Iterable[str]) -> dict[str, float]:
    """Returns the program's probability of each possible answer, however that is written."""
    scores = dict.fromkeys(answers, 0.0)
    if reasoning.execution.status != Status.OK:
        return scores
    by_spelling = {LEXICON.spelling(answer.lower()): answer for answer in scores}
    for own, score in reasoning.execution.scores.items():
        answer = by_spelling.get(LEXICON.spelling(own))
        if answer is None and reasoning.sample.choices:
            answer = among_choices(own, list(scores))
        if answer is not None:
            scores[answer] = max(scores[answer], min(score, 1.0))
    return scores


def decide(reasoning: Reasoning, scales: Scales) -> Record:
    """Returns the Record of the answer that the weighed sources favour."""
    opinion = reasoning.opinion
    question = reasoning.sample.text
    weights = scales.weights[reasoning.kind]
    if reasoning.execution.status == Status.MISSING:
        return _without_its_subject(reasoning, weights)

    evidence = _evidence(reasoning, weights)
    probabilities = weigh(evidence, question, weights)
    answer = _best(probabilities)
    if _is_sure(reasoning, weights) and answer != opinion.answer:
        answer = opinion.answer
        shares = {"vision": 1.0, "program": 0.0, "prior": 0.0}
    else:
        shares = _shares(logits_by_source(evidence, question, weights), answer)

    if len(opinion.probabilities) == 2 and opinion.coverage == 1:
        confidence = max(probabilities[answer], 0.5)
    else:
        probability = probabilities[answer] * opinion.coverage
        confidence = scales.calibrations[reasoning.kind].confidence(probability, evidence[answer].program)
    weighing = Weighing(reasoning.kind, dict(evidence), shares, round(opinion.coverage, 5))
    record = _explained(reasoning, evidence, weights, answer, shares["program"])
    return replace(record, weighing=weighing, confidence=round(confidence, 5))


def _evidence(reasoning: Reasoning, weights: Weights) -> dict[str, Support]:
    """Returns each possible answer's support. Answers that no source supports are left out."""
    vision = reasoning.opinion.probabilities
    scores = program_scores(reasoning, vision) if weights.program else dict.fromkeys(vision, 0.0)
    likely = [answer for answer in vision if round(vision[answer], 5) or scores[answer] > 0.01 or len(vision) <= 2]

    # A faint box may be on the wrong thing, so the scores move towards their mean.
    trust = reasoning.evidence.weakest_granted**TRUST
    is_guessed = reasoning.kind == "relation" and reasoning.evidence.weakest_granted < FOUND
    if is_guessed and max(scores.values()) < LEAST_FOR_A_GUESS:
        trust = 0.0
    mean = sum(scores.values()) / len(scores)
    evidence = {}
    for answer in likely:
        tempered = trust * scores[answer] + (1 - trust) * mean
        prior = reasoning.prior.get(answer, 0.0)
        evidence[answer] = Support(round(vision[answer], 5), round(tempered, 5), round(prior, 4))
    return evidence


def _best(scores: Mapping[str, float]) -> str:
    return max(scores, key=scores.__getitem__)


def _is_sure(reasoning: Reasoning, weights: Weights) -> bool:
    """Whether the vision model is too sure of its answer to be overruled."""
    return weights.vision > 0 and reasoning.opinion.confidence >= weights.sure


def _shares(logits: dict[str, Support], answer: str) -> dict[str, float]:
    """Returns each source's share in the answer's lead over the next best. One that favours the other has none."""
    others = [parts for other, parts in logits.items() if other != answer]
    if not others:
        return {"vision": 1.0, "program": 0.0, "prior": 0.0}
    leads = [max(ours - theirs, 0.0) for ours, theirs in zip(logits[answer], max(others, key=sum), strict=True)]
    return {source: round(lead / (sum(leads) or 1), 3) for source, lead in zip(Support._fields, leads, strict=True)}


def _explained(
    reasoning: Reasoning, evidence: dict[str, Support], weights: Weights, answer: str, program_share: float
) -> Record:
    """Returns a Record whose trace has the program's steps only if they speak for the answer."""
    question = reasoning.sample.text
    favourite = reasoning.opinion.answer
    scores = {each: support.program for each, support in evidence.items()}
    best, second = [*sorted(scores.values(), reverse=True), 0.0][:2]
    leaning = _best(scores) if best > second else None
    is_firm = best >= max(LEAST_SUPPORT, LEAST_LEAD * second) and reasoning.evidence.weakest_granted >= FAINT
    steps = own_steps(reasoning, leaning)
    asked = _asking(reasoning)

    def record(decided_by: DecidedBy, *trace: TraceStep, set_aside: tuple[TraceStep, ...] = ()) -> Record:
        return Record(reasoning.sample.id, answer, Status.OK, trace=trace, decided_by=decided_by, set_aside=set_aside)

    if answer == favourite == leaning and is_firm:
        return record(DecidedBy.BOTH, *steps, asked)
    if answer == favourite and program_share >= 0.5:
        return record(DecidedBy.COMBINED, *steps, asked, TraceStep("weigh with the boxes", answer))
    if answer == favourite and weights.vision:
        is_outweighed = leaning not in (None, answer) and is_firm
        why = f"it points to '{leaning}' ({best:.2f}), and is outweighed" if is_outweighed else UNSETTLED
        return record(DecidedBy.VISION, TraceStep("set the program aside", why), asked, set_aside=steps)
    if answer == leaning == _best(weigh(evidence, question, Weights(weights.vision, weights.program, 0.0))):
        return record(DecidedBy.PROGRAM, *steps, asked, TraceStep("weigh with the program", answer))

    logits = logits_by_source(evidence, question, weights)
    has_prior = logits[answer].prior > logits[favourite].prior
    if logits[answer].program > logits[favourite].program:
        sources = "the boxes and the answer prior" if has_prior else "the boxes"
        return record(DecidedBy.COMBINED, *steps, asked, TraceStep(f"weigh with {sources}", answer))
    trace = (TraceStep("set the program aside", UNSETTLED), asked, TraceStep(PRIOR_STEP, answer))
    return record(DecidedBy.COMBINED, *trace, set_aside=steps)


def _asking(reasoning: Reasoning) -> TraceStep:
    """Returns the step of the trace that gives the vision model's own answer."""
    opinion = reasoning.opinion
    action = "ask the vision model this and its opposite" if opinion.opposite else "ask the vision model"
    return TraceStep(action, f"{opinion.answer} ({opinion.confidence:.2f})")


def own_steps(reasoning: Reasoning, leaning: str | None = None) -> tuple[TraceStep, ...]:
    """Returns the program's steps. The last one of an open question gives the best of the possible answers."""
    execution = reasoning.execution
    steps = [step for step in execution.trace if step.action != PRIOR_STEP]
    if leaning and not execution.options:
        score = program_scores(reasoning, reasoning.opinion.probabilities)[leaning]
        steps[-1] = replace(steps[-1], result=f"{leaning} ({score:.2f})")
    return tuple(steps)


def _without_its_subject(reasoning: Reasoning, weights: Weights) -> Record:
    """Returns the Record, with status MISSING, for a question about a thing that was not found.

    A yes/no question gets the program's verdict, for which what is said of a thing that is not there is false. The
    vision model's answer stands if it is too sure to be overruled, if the verdict is not among the possible answers,
    and for any other kind of question.
    """
    opinion = reasoning.opinion
    execution = reasoning.execution
    absent = (1 - OVERLOOKED) * max(reasoning.evidence.missing.values())
    misses = tuple(reasoning.evidence.account_of_missing())
    record = Record(reasoning.sample.id, opinion.answer, Status.MISSING, missing=execution.missing)
    # The last step's answer would be about a box that is not the thing.
    steps = tuple(step for step in own_steps(reasoning) if step not in misses)[:-1]
    guessed = replace(record, trace=(*misses, _asking(reasoning)), decided_by=DecidedBy.VISION, set_aside=steps)
    if execution.options != YES_NO:
        confidence = round(opinion.confidence * (1 - absent), 5)
        return replace(guessed, confidence=confidence)

    verdict = among_choices(_best(execution.scores), list(opinion.probabilities))
    if verdict is None or (verdict != opinion.answer and _is_sure(reasoning, weights)):
        return replace(guessed, confidence=0.5)
    confidence = round(max(absent * max(execution.scores.values()), 0.5), 5)
    return replace(record, answer=verdict, trace=misses, decided_by=DecidedBy.PROGRAM, confidence=confidence)
