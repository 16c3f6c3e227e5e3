"""`train.py model=hybrid`, on pictures of coloured squares and with a detector that has never heard of a wug."""

import csv
import random
import sys

import numpy as np
import pytest
from PIL import Image

import compvqa
from models.batching import done
from models.vision.base import Detection, Prediction, VisionModel
from models.vision.detectors import Detector
from tests import tiny_models

COLORS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
PLACES = ([0, 0, 20, 20], [40, 40, 60, 60])


class Squares(Detector):
    """It finds both squares, equally faintly, for any phrase. A box's features are its colour."""

    feature_size = 3

    def detect(self, image, phrase):
        return [Detection(box, 0.05) for box in PLACES]

    def features(self, crop, boxes):
        pixels = [crop.pixels().getpixel((60 * box[0] + 5, 60 * box[1] + 5)) for box in boxes]
        return done(np.array(pixels, np.float32) / 255)


class Clueless(VisionModel):
    def answer(self, image, questions):
        return [Prediction("yes", 0.6)] * len(questions)

    def score(self, image, question, options):
        return [0.4 * (option == "yes") for option in options]


def write_questions(folder, is_wug, photos=90):
    rng = random.Random(0)
    rows = [("image", "question", "answer")]
    for number in range(photos):
        colors = rng.choices(list(COLORS), k=2)
        photo = Image.new("RGB", (60, 60), (number, number, number))
        for color, box in zip(colors, PLACES, strict=True):
            photo.paste(COLORS[color], box)
        photo.save(folder / f"{number}.png")
        rows.append((f"{number}.png", "Is there a wug?", "yes" if is_wug(colors, rng) else "no"))
    with (folder / "wugs.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return ["data=custom", f"data.root={folder / 'wugs.csv'}", "size=small", "logger=csv"]


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "wug_models", sys.modules[__name__])
    return ["vision._target_=wug_models.Clueless", "detector._target_=wug_models.Squares"]


def test_a_word_is_learned_from_answers_alone(tmp_path, models):
    data = write_questions(tmp_path, lambda colors, rng: "green" in colors, photos=200)
    run = compvqa.train("model=hybrid", *data, *models, "epochs=3", "out=run")
    scores = run.metrics
    assert scores["accuracy"] == 100 and scores["untrained_accuracy"] < 70
    assert scores["gain"] == pytest.approx(100 - scores["untrained_accuracy"]) and scores["intervals"]["gain"][0] > 0

    again = compvqa.evaluate("method=hybrid", "checkpoint=run", *data, *models)
    assert (again.metrics["accuracy"], again.metrics["questions"]) == (100, scores["questions"])
    with pytest.raises(compvqa.InputError, match="was trained with wug_models"):
        compvqa.evaluate("method=hybrid", "checkpoint=run", *data)
    with pytest.raises(compvqa.InputError, match="do not fit other"):
        compvqa.evaluate("method=hybrid", "checkpoint=run", *data, *models, "detector.name=other")


def test_noise_teaches_no_word(tmp_path, models, caplog):
    data = write_questions(tmp_path, lambda colors, rng: rng.random() < 0.3)
    compvqa.train("model=hybrid", *data, *models, "epochs=2")
    assert "so they are not kept" in caplog.text


def test_weights_are_not_fitted_on_a_vision_models_own_training_photos(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    data = write_questions(tmp_path, lambda colors, rng: "green" in colors, photos=20)
    blip, owl = tiny_models.save_blip(tmp_path / "blip"), tiny_models.save_owl(tmp_path / "owl")
    monkeypatch.setattr("lightning_modules.hybrid.unseen_vision.LEAST_STEPS", 1)
    compvqa.train("model=vision", *data, f"vision.name={blip}", "epochs=1", "out=tuned")
    run = compvqa.train("model=hybrid", *data, "vision.name=tuned", f"detector.name={owl}", "epochs=1", "out=run")
    assert "a stand-in for it is trained" in caplog.text

    answer = compvqa.ask("0.png", "Is there a wug?", "checkpoint=run", "vision.cache_gigabytes=0")
    assert {"vision.name=tuned", str(owl)} <= set(answer.models) and 0.5 <= answer.confidence <= 1
    assert not list(run.folder.glob("stand_in*"))
