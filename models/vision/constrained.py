"""Beyond the paper: a VQA model that keeps to the answers that make sense, and that helps the detector out."""

from dataclasses import dataclass

from models.batching import Batched, together
from models.vision.base import Detection, Finder, Prediction, VisionModel
from models.vision.images import Crop
from vqa_core.errors import InputError
from vqa_core.record import Usage
from vqa_core.wording import YES_NO, allowed_answers, as_allowed


@dataclass
class ConstrainedAnswerer:
    """When the model's own answer is not of the kind that was asked for, it picks the likeliest that is."""

    model: VisionModel

    def __post_init__(self) -> None:
        if not isinstance(self.model, VisionModel):
            raise InputError("pyramidcoder_plus needs the probabilities of a VQA model. Use query=vqa.")

    def ask(self, crop: Crop, question: str, usage: Usage) -> Batched[Prediction]:
        allowed = allowed_answers(question)
        own = yield from self.model.ask(crop, question, usage)
        if fitting := as_allowed(own.answer, allowed):
            return Prediction(fitting, own.confidence)
        return (yield from self.model.choose(crop, question, allowed)) if allowed else own


@dataclass
class HelpedFinder:
    """What the detector does not find is looked for by the VQA model, in the crop's left and right half."""

    detector: Finder
    model: VisionModel

    def find(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        if found := (yield from self.detector.find(crop, phrase)):
            return found
        left, top, right, bottom = crop.box
        middle, question = (left + right) // 2, f"Is there a {phrase}?"
        halves = [(left, top, max(middle, left + 1), bottom), (middle, top, right, bottom)]
        predictions = yield from together(self.model.choose(Crop(crop.image, h), question, YES_NO) for h in halves)
        probs = [prediction.probs[0] for prediction in predictions]
        if max(probs) < 0.5:
            return []
        x1, _, x2, _ = halves[probs.index(max(probs))]
        return [Detection([x1 - left, 0, x2 - left, bottom - top], max(probs) / sum(probs))]
