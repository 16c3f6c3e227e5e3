"""A vision model that keeps to the kind of answer that the question asks for."""

from dataclasses import dataclass

from models.batching import Batched
from models.vision.base import Prediction, VisionModel
from models.vision.images import Crop
from vqa_core.errors import InputError
from vqa_core.language.wording import allowed_answers, as_allowed
from vqa_core.record import Usage


@dataclass
class ConstrainedAnswerer:
    """Gives the model's own answer if that is of the kind asked for, and else the likeliest answer that is."""

    model: VisionModel

    def __post_init__(self) -> None:
        if not isinstance(self.model, VisionModel):
            raise InputError("This method needs the probabilities of a vision model. Use query=vqa.")

    def ask(self, crop: Crop, question: str, usage: Usage) -> Batched[Prediction]:
        allowed = allowed_answers(question)
        own = yield from self.model.ask(crop, question, usage)
        if own.fault:
            return own
        fitting = as_allowed(own.answer.lower(), allowed)
        if fitting:
            return Prediction(fitting, own.confidence)
        if not allowed:
            return own
        return (yield from self.model.choose(crop, question, allowed))
