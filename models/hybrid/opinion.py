"""The vision model's probability of each answer that a question can have."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from models.batching import Batched, together
from models.vision.base import VisionModel
from models.vision.images import Crop
from vqa_core.errors import ProgramError
from vqa_core.language.opposites import opposite_of
from vqa_core.language.short_answers import to_answer
from vqa_core.language.wording import LEXICON, SIDES, YES_NO, allowed_answers, as_allowed, as_question
from vqa_core.program import Program
from vqa_core.record import Usage

FROM_PRIOR = 30
LARGEST_COUNT = 20
_PLAIN_NAMES = sorted(name for name in LEXICON.names if " " not in name)


class Opinion(NamedTuple):
    """The vision model's probability of each possible answer.

    `probabilities` sum to one. `coverage` is the model's probability that the answer is any of them.

    `opposite` is the question that a spatial one was weighed against.
    """

    probabilities: dict[str, float]
    coverage: float = 1.0
    opposite: str | None = None

    @property
    def confidence(self) -> float:
        return self.probabilities[self.answer] * self.coverage

    @property
    def answer(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)


def ask_opinion(
    vision: VisionModel, crop: Crop, text: str, program: Program, options: tuple[str, ...], prior: Mapping[str, float]
) -> Batched[Opinion]:
    """Returns the vision model's opinion of a question's possible answers.

    Without `options`, the answers are the model's own, those that the wording allows, and the prior's likeliest.
    """
    question = as_question(text)
    if options or program[-1].argument == "hposition":
        return Opinion((yield from _probabilities(vision, crop, question, options or SIDES)))

    own = yield from vision.ask(crop, question, Usage())
    try:
        as_said = to_answer(own.answer)
    except ProgramError:
        as_said = ""
    if program[-1].family == "count":
        allowed = tuple(map(str, range(LARGEST_COUNT + 1)))
        own_answer = as_said if as_said.isdecimal() else as_allowed(as_said, allowed)
        usual = []
    else:
        allowed = allowed_answers(text)
        own_answer = as_allowed(as_said, allowed)
        usual = [as_allowed(answer, allowed) for answer in sorted(prior, key=lambda each: -prior[each])[:FROM_PRIOR]]
        if not allowed and vision.ranks_long_lists and program[-1].argument == "name":
            usual += _PLAIN_NAMES
    answers = [answer for answer in dict.fromkeys([own_answer, *usual, *allowed]) if answer]
    if not answers:
        raise ProgramError(own.fault or "the vision model gave no answer")

    # The model is asked about its own answer in its own words: one that says "tv" finds "television" unlikely.
    is_respelled = own_answer and as_said not in answers
    spellings = [as_said, *answers[1:]] if is_respelled else answers
    by_spelling = yield from _probabilities(vision, crop, question, tuple(spellings))
    probabilities = dict(zip(answers, by_spelling.values(), strict=True))
    if not own_answer:
        return Opinion(probabilities, 1 - own.confidence)
    return Opinion(probabilities, min(own.confidence / max(probabilities[own_answer], 1e-9), 1.0))


def ask_with_opposite(vision: VisionModel, crop: Crop, text: str, yes: str, no: str) -> Batched[Opinion]:
    """Returns the opinion of a spatial claim, from the ratio of its odds to those of its opposite.

    A model that says yes to both "left of" and "right of" then has no opinion. `yes` and `no` are the two answers.
    The first wins a tie, so no comes first.
    """
    question = as_question(text)
    opposite = opposite_of(question)
    if opposite is None:
        return Opinion({no: 0.5, yes: 0.5})
    ours, theirs = yield from together(_probabilities(vision, crop, each, YES_NO) for each in (question, opposite))
    in_favour = ours["yes"] * theirs["no"] + 1e-9
    against = ours["no"] * theirs["yes"] + 1e-9
    probability = in_favour / (in_favour + against)
    return Opinion({no: 1 - probability, yes: probability}, opposite=opposite)


def probabilities_of_yes(vision: VisionModel, crops: Sequence[Crop], question: str) -> Batched[list[float]]:
    """Returns the vision model's probability of yes for each crop."""
    picks = yield from together(_probabilities(vision, crop, question, YES_NO) for crop in crops)
    return [pick["yes"] for pick in picks]


def _probabilities(
    vision: VisionModel, crop: Crop, question: str, options: tuple[str, ...]
) -> Batched[dict[str, float]]:
    """Returns each option's probability. Raises a ProgramError if the vision model fails."""
    pick = yield from vision.choose(crop, question, options)
    if pick.fault:
        raise ProgramError(pick.fault)
    return dict(zip(options, pick.probs, strict=True))
