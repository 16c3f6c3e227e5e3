"""Beyond the paper: a VQA model that keeps to the answers that make sense, and that helps the detector out."""

from dataclasses import dataclass

from models.pyramidcoder.perception.base import Finder, Found, Picture, Reading
from models.pyramidcoder.perception.blip import BlipAnswerer
from models.pyramidcoder.plans import Plan, together
from models.pyramidcoder.wording import YES_NO, allowed_answers, as_allowed
from vqa_core.errors import InputError
from vqa_core.record import Usage


@dataclass
class TypedAnswerer:
    """When the model's own answer is not of the kind that was asked for, it picks the likeliest that is."""

    model: BlipAnswerer

    def __post_init__(self) -> None:
        if not isinstance(self.model, BlipAnswerer):
            raise InputError("pyramidcoder_plus needs the probabilities of a VQA model. Use query=vqa.")

    def answer(self, picture: Picture, question: str, usage: Usage) -> Plan[Reading]:
        allowed = allowed_answers(question)
        own = yield from self.model.answer(picture, question, usage)
        if fitting := as_allowed(own.answer, allowed):
            return Reading(fitting, own.confidence)
        return (yield from self.model.choose(picture, question, allowed)) if allowed else own


@dataclass
class HelpedFinder:
    """What the detector does not find is looked for by the VQA model, in the picture's left and right half."""

    detector: Finder
    model: BlipAnswerer

    def find(self, picture: Picture, phrase: str) -> Plan[list[Found]]:
        if found := (yield from self.detector.find(picture, phrase)):
            return found
        left, top, right, bottom = picture.region
        middle, question = (left + right) // 2, f"Is there a {phrase}?"
        halves = [(left, top, max(middle, left + 1), bottom), (middle, top, right, bottom)]
        readings = yield from together(self.model.choose(Picture(picture.photo, h), question, YES_NO) for h in halves)
        chances = [confidence if answer == "yes" else 1 - confidence for answer, confidence in readings]
        if max(chances) < 0.5:
            return []
        x1, _, x2, _ = halves[chances.index(max(chances))]
        return [Found([x1 - left, 0, x2 - left, bottom - top], max(chances) / sum(chances))]
