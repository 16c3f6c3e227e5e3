import pytest
from PIL import Image

from models.batching import done, run
from models.pyramidcoder.predicates import PredicateAPI
from models.pyramidcoder.prompts import template
from models.pyramidcoder.sandbox import Sandbox
from models.vision.base import Detection, Prediction
from models.vision.detectors import Detector
from models.vision.images import QuestionImage
from vqa_core.errors import ProgramError
from vqa_core.executor.spatial import RULES, left_of
from vqa_core.record import Usage

CUP, OTHER_CUP, PLATE = [10, 10, 30, 30], [60, 10, 80, 30], [120, 50, 190, 90]
WHOLE = {"box": (0, 0, 200, 100)}
FOUND = {
    "cup": [Detection(CUP, 0.5), Detection(OTHER_CUP, 0.4)],
    "plate": [Detection(PLATE, 0.8)],
    "red cup": [Detection(CUP, 1.0)],
    "blue cup": [Detection(OTHER_CUP, 0.9), Detection(CUP, 0.25)],
}


class Listed(Detector):
    """Finds what is listed for a phrase, or else `default`."""

    def __init__(self, default=()):
        super().__init__("listed", threshold=0.3)
        self.default = default

    def candidates(self, crop, phrase):
        return done(FOUND.get(phrase, self.default))


class Agreeing:
    def ask(self, crop, question, usage):
        return done(Prediction("yes", 0.9))


@pytest.fixture
def api(tmp_path):
    Image.new("RGB", (200, 100)).save(tmp_path / "photo.png")
    return PredicateAPI(QuestionImage([tmp_path / "photo.png"]), Agreeing(), Listed(), Usage())


def test_a_relation_is_the_executors_rule_on_the_best_boxes(api):
    assert run(api.has_relation(WHOLE, "cup", "left of", "plate"))
    cup, plate = (mark.box for mark in api.trace[0].marks)
    assert (cup, plate) == ((0.05, 0.1, 0.15, 0.3), (0.6, 0.5, 0.95, 0.9))
    assert api.confidence == pytest.approx(0.5 * 0.8 * left_of(cup, plate))
    holding = {relation for relation in RULES if run(api.has_relation(WHOLE, "cup", relation, "plate"))}
    assert holding == {"to the left of", "above", "far from", "smaller than", "narrower than"}


def test_a_thing_is_not_compared_with_itself(api):
    assert run(api.has_relation(WHOLE, "cup", "left of", "cup"))
    with pytest.raises(ProgramError, match="has_relation found no plate"):
        run(api.has_relation(WHOLE, "plate", "near", "plate"))


@pytest.mark.parametrize("image", [WHOLE, {"box": (100, 0, 200, 100)}])
def test_an_attribute_is_judged_by_the_detector_on_the_things_own_box(api, image):
    assert run(api.has_attribute(image, "cup", "red"))
    assert not run(api.has_attribute(image, "cup", "blue"))
    assert api.trace[0].marks[0].box[0] == (image["box"][0] + CUP[0]) / 200


def test_the_vision_model_is_asked_where_the_detector_cannot_tell(api):
    assert run(api.has_attribute(WHOLE, "cup", "empty"))
    assert [step.action for step in api.trace] == ["query('Is the cup empty?')"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("has_relation", ("cup", "holding", "plate"), "no rule for 'holding'"),
        ("has_relation", ("ghost", "above", "plate"), "found no ghost"),
        ("has_attribute", ("ghost", "red"), "found no ghost"),
        ("has_attribute", (CUP, "red"), "wrong arguments"),
    ],
)
def test_what_cannot_be_judged_fails_the_program(api, name, arguments, message):
    with pytest.raises(ProgramError, match=message):
        run(api.functions()[name](WHOLE, *arguments))


def test_every_example_with_predicates_runs(api):
    api.finder = Listed(default=FOUND["cup"])
    codes = [each["code_with_predicates"] for each in template("one_photo").examples if "code_with_predicates" in each]
    with Sandbox(max_seconds=1, max_megabytes=16, max_calls=1) as sandbox:
        answers = [run(sandbox.run(code, {"img": WHOLE}, api.functions())) for code in codes]
    assert set(answers) == {"left", True, False}
