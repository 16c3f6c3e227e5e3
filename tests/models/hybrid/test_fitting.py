import random

import pytest

from models.hybrid.fitting import NEVER_SURE, WeighedQuestion, fit_scales, fit_weights
from models.hybrid.weighing import Weights, neutral_scales, weigh
from vqa_core.metrics.calibration import score_confidence
from vqa_core.record import Record, Status, Weighing


def cases(count, noise):
    """The program's score is the true probability of yes, and the vision model's is noise."""
    rng = random.Random(0)
    for _ in range(count):
        vision, program = noise(rng), rng.random()
        evidence = {"yes": (vision, program, 0.0), "no": (1 - vision, 1 - program, 0.0)}
        yield WeighedQuestion(
            "Is it?", Weighing("relation", evidence), frozenset(["yes" if rng.random() < program else "no"])
        )


def test_fitting_learns_which_source_to_trust():
    every = list(cases(500, random.Random.random))
    start = Weights(2.0, 0.5, 1.0)
    fitted = fit_weights(every[:400], start, fits_prior=False, fits_habits=False)
    assert fitted.program == pytest.approx(1, abs=0.3) and fitted.vision < 0.3
    assert fitted.prior == pytest.approx(fitted.vision / 2, abs=1e-3)

    def mean_probability(weights):
        return sum(weigh(case.weighing.evidence, "", weights)[min(case.right)] for case in every[400:]) / 100

    assert mean_probability(fitted) > mean_probability(start) + 0.05


def test_few_questions_move_nothing():
    start = Weights(1.0, 1.0, 0.0)
    assert fit_weights(list(cases(5, random.Random.random)), start, fits_prior=True, fits_habits=True) == start


def test_false_certainty_is_found_only_among_a_models_habits():
    every = list(cases(400, lambda rng: rng.choice([0.01, 0.99])))
    start = Weights(1.0, 1.0, 0.0)
    assert fit_weights(every, start, fits_prior=False, fits_habits=True).sure == NEVER_SURE
    assert fit_weights(every, start, fits_prior=False, fits_habits=False).sure == start.sure


def test_confidence_learns_how_often_no_candidate_is_right():
    weighing = Weighing("name", {"cup": (0.9, 0.0, 0.0), "jug": (0.05, 0.0, 0.0), "mug": (0.05, 0.0, 0.0)})
    records = [
        Record(str(n), "cup", Status.OK, weighing=weighing, question="What?", expected="cup" if n % 4 == 0 else "vase")
        for n in range(400)
    ]
    scales = fit_scales(records, neutral_scales(), fits_prior=False, fits_habits=False)
    probability = weigh(weighing.evidence, "What?", scales.weights["name"])["cup"]
    assert scales.calibrations["name"].confidence(probability) == pytest.approx(0.25, abs=0.02)


def test_calibration_and_abstentions_by_hand():
    outcomes = [(0.95, 1), (0.95, 0), (0.35, 1), (0.35, 0)]
    records = [
        Record(str(n), "a", Status.OK, image_id=str(n), confidence=c, credit=r) for n, (c, r) in enumerate(outcomes)
    ]
    records.append(Record("4", None, Status.ABSTAINED, image_id="4", confidence=0.1, credit=0.0))
    scores = score_confidence(records)
    assert scores["calibration_error"] == pytest.approx((45 + 15) / 2)
    assert (scores["surer_half_accuracy"], scores["answered"], scores["accuracy_when_answered"]) == (50, 80, 50)
