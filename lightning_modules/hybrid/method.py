"""A program's evidence from a detector, weighed with the vision model's answer and the answer prior."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lightning_modules.batched import BatchedStage
from lightning_modules.direct import ask_outright
from lightning_modules.hybrid.learned import Learned, read_learned
from models.batching import Batched
from models.hybrid.decision import decide, own_steps
from models.hybrid.own_scorers import AttributeScorer, OwnScorers, RelationScorer, load_functions
from models.hybrid.programs import as_worded, calling_words
from models.hybrid.reasoner import Reasoner
from models.hybrid.weighing import NO_PROGRAM, read_weights
from models.llm.base import LLM
from models.program_parser.llm_writer import LLMProgramWriter
from models.vision.base import VisionModel
from models.vision.constrained import ConstrainedAnswerer
from models.vision.crop_matcher import CropMatcher
from models.vision.detectors import Detector
from models.vision.images import Crop, QuestionImage
from vqa_core.coverage import why_not
from vqa_core.errors import ProgramError, require_choice
from vqa_core.executor import Executor
from vqa_core.executor.selecting import OwnOperation
from vqa_core.language.wording import YES_NO
from vqa_core.program import Program, format_program
from vqa_core.question import Needs, Sample
from vqa_core.record import DecidedBy, Record, Status, TraceStep, Usage, with_program


class Hybrid(BatchedStage):
    """Answers by weighing a program on a detector's boxes with a vision model.

    `checkpoint` is a trained one, or what one has `Learned`. `weights` names a file that overrides its weights.

    An `llm` writes the programs that the parser cannot. The scorers and `operations` are a user's functions, or their
    names as `module.function`. With `scenes=gold`, programs run on the gold scene graph, and no detector is used.
    """

    needs = Needs.PROGRAM | Needs.PHOTO

    def __init__(
        self,
        vision: VisionModel,
        detector: Detector,
        weights: str | None = None,
        executor: Executor | None = None,
        checkpoint: Path | Learned | None = None,
        crop_matcher: CropMatcher | None = None,
        llm: LLM | None = None,
        attribute_scorers: Sequence[str | AttributeScorer] = (),
        relation_scorers: Sequence[str | RelationScorer] = (),
        operations: Sequence[str | OwnOperation] = (),
        scenes: str | None = None,
        min_confidence: float = 0.0,
    ) -> None:
        super().__init__(min_confidence)
        require_choice("scenes", scenes or "null", ("null", "gold"))
        if scenes:
            self.needs |= Needs.SCENE
        self.vision = vision
        self.detector = detector
        self.crop_matcher = crop_matcher
        self.llm = llm
        self.answerer = ConstrainedAnswerer(vision)

        learned = read_learned(checkpoint) if isinstance(checkpoint, Path) else checkpoint or Learned()
        learned.require_detector(detector.name)
        own_weights = read_weights(weights) if weights else {}
        self.scales = replace(learned.scales, weights=learned.scales.weights | own_weights)

        self.executor = executor or Executor()
        self.executor.add_operations(load_functions("operations", operations))
        self.own = OwnScorers(
            load_functions("attribute_scorers", attribute_scorers), load_functions("relation_scorers", relation_scorers)
        )
        self.reasoner = Reasoner(vision, detector, self.executor, self.own, learned.senses, learned.prior, crop_matcher)
        self.own_words = calling_words(self.executor.operations)
        self.writer = LLMProgramWriter(llm, self.own_words) if llm else None

    def code(self) -> list[Any]:
        return [type(self), *self.own.attributes, *self.own.relations, *self.executor.operations.values()]

    def program_for(self, sample: Sample) -> tuple[Program, str | None]:
        """Returns the program to run, and why it cannot be trusted to mean what the question does, if so."""
        if sample.is_program_given:
            return sample.program, None
        program = as_worded(sample.text, sample.program, self.executor.operations)
        return program, why_not(sample.text, program, self.own_words)

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        if len(image.paths) > 1:
            return (yield from self._without_program(sample, image, "a program looks at one photo"))
        program, obstacle = self.program_for(sample)
        if not obstacle:
            return (yield from self._with_program(sample, image, program))

        usage = Usage()
        written = (yield from self.writer.write(sample.text, usage)) if self.writer else None
        if not written:
            record = yield from self._without_program(sample, image, obstacle)
            return replace(record, usage=usage if self.writer else None)
        record = yield from self._with_program(sample, image, written)
        writing = TraceStep("the LLM writes the program", format_program(written))
        return replace(record, trace=(writing, *record.trace), usage=usage)

    def _with_program(self, sample: Sample, image: QuestionImage, program: Program) -> Batched[Record]:
        try:
            reasoning = yield from self.reasoner.reason(sample, program, Crop(image, image.whole))
        except ProgramError as error:
            trace = (TraceStep("ask the vision model", str(error)),)
            return Record(sample.id, None, Status.REQUEST_FAILED, sample.program, trace)
        unknown = reasoning.evidence.unknown_relations
        if unknown and not reasoning.execution.missing:
            record = yield from self._without_program(sample, image, f"boxes cannot tell '{unknown[0]}'")
            record = replace(record, set_aside=own_steps(reasoning))
        else:
            record = decide(reasoning, self.scales)
        return with_program(record, program, sample.program)

    def _without_program(self, sample: Sample, image: QuestionImage, why: str) -> Batched[Record]:
        """Returns the vision model's own answer, with a trace that says `why` no program was used."""
        record = yield from ask_outright(self.answerer, sample, image)
        if record.confidence and record.answer not in YES_NO:
            confidence = self.scales.calibrations[NO_PROGRAM].confidence(record.confidence)
            record = replace(record, confidence=round(confidence, 5))
        trace = (TraceStep("no program is used", why), *record.trace)
        return replace(record, program=sample.program, trace=trace, usage=None, decided_by=DecidedBy.VISION)
