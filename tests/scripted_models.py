"""A vision model and a detector that say what a table tells them, so that a real run's Records are known by hand."""

import csv
import math

from PIL import Image

from models.batching import done
from models.vision.base import Detection, Prediction, VisionModel
from models.vision.detectors import Detector

BOXES = {"cup": ([10, 40, 30, 60], 0.4), "plate": ([60, 40, 90, 60], 0.4), "fork": ([40, 10, 50, 30], 0.07)}
QUESTIONS = {
    # id: the question, its answer, and the vision model's beliefs
    "why": ("Why is the cup there?", "tea", {"coffee": 0.9}),
    "dog": ("What color is the dog?", "brown", {"black": 0.9}),
    "odd": ("What color is the cup?", "mauvish", {"red": 0.9}),
    "fork": ("Is there a fork?", "no", {"yes": 0.98, "no": 0.02}),
    "side": ("Which side is the plate on?", "left", {"left": 0.6, "right": 0.4}),
    "spoon": ("Is there a spoon?", "yes", {"yes": 0.55, "no": 0.45}),
    "cup": ("Is there a cup?", "no", {"yes": 0.8, "no": 0.2}),
    "plate": ("What's the plate's color?", "white", {"white": 0.9, "blue": 0.1}),
}
_BELIEFS = {question.lower(): beliefs for question, _, beliefs in QUESTIONS.values()}
_DENIAL = {"no": 0.99, "yes": 0.01}
VISION = [f"vision._target_={__name__}.ScriptedVision", "vision.name=scripted"]
DETECTOR = [f"detector._target_={__name__}.ScriptedDetector", "detector.name=scripted", "detector.threshold=0.1"]


class ScriptedVision(VisionModel):
    def answer(self, image, questions):
        beliefs = [_BELIEFS.get(question.lower(), _DENIAL) for question in questions]
        return [Prediction(max(each, key=each.get), max(each.values())) for each in beliefs]

    def score(self, image, question, options):
        return [math.log(_BELIEFS.get(question.lower(), _DENIAL).get(option, 1e-9)) for option in options]


class ScriptedDetector(Detector):
    def candidates(self, crop, phrase):
        return done([Detection(*BOXES[phrase])] if phrase in BOXES else [])

    def compute(self, requests):
        raise NotImplementedError


def write_kitchen(folder):
    """Writes the questions with a photo, and returns the options that read them."""
    Image.new("RGB", (100, 100), "tan").save(folder / "kitchen.png")
    rows = [(key, "kitchen.png", question, answer) for key, (question, answer, _) in QUESTIONS.items()]
    with (folder / "kitchen.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "image", "question", "answer"), *rows])
    return ["data=custom", f"data.root={folder / 'kitchen.csv'}"]
