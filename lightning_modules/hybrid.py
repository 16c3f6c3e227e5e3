"""A program's evidence from a detector, weighed with the vision model's answer and the answer prior."""

from collections.abc import Iterable

from msgspec.structs import replace

from lightning_modules.batched import BatchedStage
from lightning_modules.direct import ask_outright
from models.batching import Batched
from models.hybrid.reasoner import Reasoner, Reasoning, with_modifier
from models.hybrid.scenes import PretrainedScenes
from models.hybrid.weighing import kind_of, read_weights, weigh
from models.vision.base import VisionModel
from models.vision.constrained import ConstrainedAnswerer
from models.vision.detectors import Detector
from models.vision.images import Crop, QuestionImage
from vqa_core.coverage import why_not
from vqa_core.executor import Executor
from vqa_core.executor.run import Execution
from vqa_core.question import Needs, Sample
from vqa_core.record import DecidedBy, Record, Status, TraceStep, Weighing

LEAST_SUPPORT, LEAST_LEAD = 0.1, 1.1
"""A program whose best answer has less support, or leads the next by less, has no opinion."""


def _support(execution: Execution, answers: Iterable[str], kind: str) -> dict[str, float]:
    """From 0 to 1. A question about a position takes its objects for granted, so their faintness does not count."""
    scores = {answer: execution.scores.get(answer, 0.0) * (execution.status == Status.OK) for answer in answers}
    scale = max(*scores.values(), 1e-9 if kind == "position" else 1.0)
    return {answer: score / scale for answer, score in scores.items()}


class Hybrid(BatchedStage):
    """`weights` names a file of them, as `python -m compvqa refit` writes it."""

    needs = Needs.PROGRAM | Needs.PHOTO

    def __init__(
        self, vision: VisionModel, detector: Detector, weights: str | None = None, executor: Executor | None = None
    ) -> None:
        super().__init__()
        self.vision, self.detector = vision, detector
        self.answerer, self.weights = ConstrainedAnswerer(vision), read_weights(weights)
        self.reasoner = Reasoner(vision, PretrainedScenes(detector, executor or Executor()))

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        program = with_modifier(sample.text, sample.program or ())
        obstacle = "a program looks at one photo" if len(image.paths) > 1 else why_not(sample.text, program)
        if obstacle:
            record = yield from ask_outright(self.answerer, sample, image)
            trace = (TraceStep("no program is used", obstacle), *record.trace)
            return replace(record, program=sample.program, trace=trace, usage=None, decided_by=DecidedBy.VISION)
        reasoning = yield from self.reasoner.reason(sample, program, Crop(image, image.whole))
        if reasoning.fault:
            trace = (TraceStep("ask the vision model", reasoning.fault),)
            return Record(sample.id, None, Status.REQUEST_FAILED, program, trace)
        return self._decide(sample, reasoning)

    def _decide(self, sample: Sample, reasoning: Reasoning) -> Record:
        program, opinion, execution = sample.program or (), reasoning.opinion, reasoning.execution
        kind, prior = kind_of(program), reasoning.prior
        scores = _support(execution, opinion, kind) if self.weights[kind].program else dict.fromkeys(opinion, 0.0)
        evidence = {
            answer: (round(probability, 5), round(scores[answer], 4), round(prior.get(answer, 0.0), 4))
            for answer, probability in opinion.items()
            if round(probability, 5) or scores[answer] or len(opinion) <= 2
        }
        answer, seen = weigh(evidence, self.weights[kind]), max(opinion, key=lambda each: opinion[each])
        best, second = [*sorted(scores.values(), reverse=True), 0.0][:2]
        derived = max(scores, key=lambda each: scores[each]) if best > max(LEAST_SUPPORT, LEAST_LEAD * second) else None
        asked = TraceStep("ask the vision model", f"{seen} ({opinion[seen]:.2f})")
        if derived == answer:
            *steps, last = execution.trace[: len(program)]
            if not execution.options:  # the executor's best may be no possible answer
                last = replace(last, result=f"{answer} ({min(execution.scores[answer], 1):.2f})")
            trace = [*steps, last, asked]
            decided_by = DecidedBy.BOTH if seen == answer else DecidedBy.PROGRAM
        else:
            why = (
                f"it points to '{derived}' ({best:.2f}), and is outweighed" if derived else "the boxes do not settle it"
            )
            trace, decided_by = [TraceStep("set the program aside", why), asked], DecidedBy.VISION
        if answer != seen:
            with_what = (
                "the program" if derived == answer else "the boxes and the answer prior" if prior else "the boxes"
            )
            trace.append(TraceStep(f"weigh with {with_what}", answer))
        weighing = Weighing(kind, evidence)
        return Record(sample.id, answer, Status.OK, program, (*trace,), decided_by=decided_by, weighing=weighing)
