"""Runs a question's program on a photo, beside the vision model's opinion of the possible answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from models.batching import Batched, together
from models.hybrid.evidence import NotScoredYet, PhotoEvidence, Sight
from models.hybrid.kinds import kind_of
from models.hybrid.opinion import Opinion, ask_opinion, ask_with_opposite
from models.hybrid.own_scorers import OwnScorers
from models.hybrid.senses import ATTRIBUTE, NAME, Senses
from models.hybrid.things import ThingFinder, phrases_for
from models.hybrid.tracing import photo_trace
from models.hybrid.weighing import FLOORS
from models.vision.base import VisionModel
from models.vision.crop_matcher import CropMatcher
from models.vision.detectors import Detector
from models.vision.images import Crop
from vqa_core.executor import AnswerPrior, Execution, Executor
from vqa_core.executor.evidence import Evidence
from vqa_core.language.grammar import dependencies, is_well_typed
from vqa_core.language.lexicon import Lexicon
from vqa_core.language.wording import YES_NO, named_options
from vqa_core.metrics.custom import among_choices
from vqa_core.program import Program
from vqa_core.question import Sample
from vqa_core.scene import Scene, SceneObject

MOST_PROPOSALS = 5
LEAST_SHARE = 0.2
"""A proposal needs this share of the best one's odds."""
PRIOR_WEIGHT = 0.25


@dataclass
class Reasoning:
    """All that was found out about one question.

    `evidence` is what the `execution` rests on, and `prior` has the answer prior's probability of each answer.
    """

    sample: Sample
    kind: str
    opinion: Opinion
    prior: dict[str, float]
    execution: Execution
    evidence: Evidence


@dataclass
class Reasoner:
    """Gathers the vision model's opinion and the program's result.

    A `prior` takes the place of the executor's. `crop_matcher` is used only for programs of the kind `binding`.
    """

    vision: VisionModel
    detector: Detector
    executor: Executor
    own: OwnScorers = field(default_factory=OwnScorers)
    senses: Senses = field(default_factory=Senses)
    prior: AnswerPrior | None = None
    crop_matcher: CropMatcher | None = None

    def reason(self, sample: Sample, program: Program, crop: Crop, needs_opinion: bool = True) -> Batched[Reasoning]:
        """Asks the vision model, and runs the program.

        The program must be well typed. Open questions always need an opinion: it says what to look for.

        A sample's own scene graph takes the detector's place. Raises a ProgramError if the vision model fails.
        """
        kind = kind_of(program, self.executor.matcher)
        prior = (self.prior or self.executor.prior)(sample.program if is_well_typed(sample.program) else program)
        opinion = Opinion({})
        if needs_opinion or program[-1].family == "query":
            opinion = yield from self._opinion(sample, program, kind, crop, prior)
        if sample.scene:
            evidence = Evidence(sample.scene, self.executor.matcher)
            execution = self.executor.run_on(program, evidence)
        else:
            proposals = self._proposals(opinion, prior, program)
            execution, evidence = yield from self._run_on_photo(program, kind, crop, proposals)
        return Reasoning(sample, kind, opinion, prior, execution, evidence)

    def _opinion(
        self, sample: Sample, program: Program, kind: str, crop: Crop, prior: Mapping[str, float]
    ) -> Batched[Opinion]:
        """Returns the vision model's opinion. A spatial claim is weighed against its opposite."""
        options = sample.choices or self._options(sample.text, program)
        if kind == "spatial" and len(options) == 2:
            yes, no = (among_choices(verdict, options) for verdict in YES_NO)
            if yes and no:
                return ask_with_opposite(self.vision, crop, sample.text, yes, no)
        return ask_opinion(self.vision, crop, sample.text, program, options, prior)

    def _options(self, question: str, program: Program) -> tuple[str, ...]:
        """Returns the program's few possible answers, if it has such, as the question writes them."""
        written = {self.executor.lexicon.spelling(option): option for option in named_options(question)}
        options = self.executor.run(program, Scene([], completeness=0.0)).options
        return tuple(written.get(self.executor.lexicon.spelling(option), option) for option in options)

    def _proposals(self, opinion: Opinion, prior: Mapping[str, float], program: Program) -> dict[str, float]:
        """Returns the likeliest answers before any box is seen. Whatever else a detector finds is not what was meant.

        The vision model may never have met a word that training taught, so the likeliest of those are added.
        """
        odds = {
            answer.lower(): (probability + FLOORS.vision) * (prior.get(answer, 0.0) + FLOORS.prior) ** PRIOR_WEIGHT
            for answer, probability in opinion.probabilities.items()
            if probability
        }
        predicate = NAME if program[-1].argument == "name" else ATTRIBUTE
        taught = {answer: share for answer, share in prior.items() if self.senses.knows(predicate, answer)}
        return _leading(odds) | _leading(taught)

    def _run_on_photo(
        self, program: Program, kind: str, crop: Crop, proposals: Mapping[str, float]
    ) -> Batched[tuple[Execution, Evidence]]:
        """Finds the program's things. Then runs it again and again, until it lacks no model's score."""
        things = yield from self._things(ThingFinder(self.detector, crop, self.senses), program, proposals)
        sight = Sight(
            crop,
            self.vision,
            self.detector,
            self.own,
            self.senses,
            things,
            values=list(proposals),
            crop_matcher=self.crop_matcher if kind == "binding" else None,
        )
        while True:
            evidence = PhotoEvidence(sight, self.executor.matcher)
            try:
                execution = self.executor.run_on(program, evidence)
            except NotScoredYet as wanted:
                sight.scored[wanted.key] = yield from wanted.scoring
            else:
                trace = photo_trace(program, execution.trace, evidence, self.executor.operations)
                return replace(execution, trace=trace), evidence

    def _things(
        self, finder: ThingFinder, program: Program, proposals: Mapping[str, float]
    ) -> Batched[dict[str, list[SceneObject]]]:
        """Returns the things of each name in a program. Those whose name is asked for are sought under the likely
        answers.
        """
        lexicon = self.executor.lexicon
        names = [step.name for step in program if step.name]
        searches = {name: finder.named(name, lexicon) for name in names}
        asked = self._last_subject(program)
        answers = _names_to_tell_apart(program, asked, names, proposals, lexicon)
        if answers:
            searches[asked] = finder.among(answers)
        found = yield from together(searches.values())
        return dict(zip(searches, found, strict=True))

    def _last_subject(self, program: Program) -> str:
        """Returns the name of the objects that the last step looks at."""
        subjects: list[str] = []
        for step, reads in zip(program, dependencies(program, self.executor.operations), strict=True):
            subjects.append(step.name or subjects[reads[0]])
        return subjects[-1]


def _names_to_tell_apart(
    program: Program, asked: str, names: list[str], proposals: Mapping[str, float], lexicon: Lexicon
) -> dict[str, float]:
    """Returns the names among which a program's last step chooses, with their weights, if it asks for a name."""
    last = program[-1]
    own = dict.fromkeys(phrases_for(asked, lexicon), 1.0)
    if last.operation == "choose name":
        return dict.fromkeys(last.argument.split("|"), 1.0)
    if last.operation == "verify name":
        return own | {last.value: 1.0}
    if (last.family, last.argument) != ("query", "name"):
        return {}
    is_also_an_anchor = names.count(asked) > 1
    new = {name: weight for name, weight in proposals.items() if name == asked or name not in names}
    return own | new if is_also_an_anchor else new


def _leading(odds: Mapping[str, float]) -> dict[str, float]:
    """Returns the best few answers, with their odds as shares of the best one's."""
    best = sorted(odds, key=lambda answer: -odds[answer])[:MOST_PROPOSALS]
    shares = {answer: odds[answer] / odds[best[0]] for answer in best}
    return {answer: share for answer, share in shares.items() if share >= LEAST_SHARE}
