import math
import random

import pytest
from PIL import Image

import compvqa
from compvqa.commands.refit import refit
from compvqa.report.rows import row_of
from lightning_modules.hybrid import Hybrid
from lightning_modules.symbolic import Symbolic
from models.batching import done
from models.hybrid.fitting import fit_weights
from models.hybrid.weighing import BUILT_IN, Weights, kind_of, read_weights, weigh
from models.vision.base import Detection, Prediction, VisionModel
from models.vision.detectors import Detector
from tests import tiny_models
from vqa_core.cache import caching
from vqa_core.errors import InputError
from vqa_core.program import parse_program
from vqa_core.question import Sample

CUP, SECOND_CUP, PLATE, CORNER = [10, 40, 30, 60], [32, 40, 45, 60], [50, 40, 80, 60], [0, 0, 9, 9]
KITCHEN = {
    "cup": [(CUP, 0.3), (SECOND_CUP, 0.2), (CORNER, 0.04)],
    "red cup": [(CUP, 0.6), (SECOND_CUP, 0.05)],
    "plate": [(PLATE, 0.4)],
    "dog": [(CORNER, 0.02)],
    "fork": [([85, 40, 95, 60], 0.08)],
}


class Boxes(Detector):
    def candidates(self, crop, phrase):
        return done([Detection(*each) for each in KITCHEN.get(phrase, [])])

    def compute(self, requests):
        raise NotImplementedError


class Believes(VisionModel):
    def __init__(self, **beliefs):
        super().__init__("believer")
        self.beliefs = {answer.lstrip("_"): belief for answer, belief in beliefs.items()}

    def answer(self, image, questions):
        return [Prediction(max(self.beliefs, key=self.beliefs.get))] * len(questions)

    def score(self, image, question, options):
        return [math.log(self.beliefs.get(option, 1e-9)) for option in options]


@pytest.fixture
def ask(tmp_path):
    Image.new("RGB", (100, 100)).save(photo := tmp_path / "kitchen.png")

    def answer(text, program, method=Hybrid, photos=1, **beliefs):
        sample = Sample("1", "kitchen", text, program=parse_program(program), photos=(photo,) * photos)
        with caching(False):
            return method(vision=Believes(**beliefs), detector=Boxes("boxes", 0.1)).predict_step([sample])[0]

    return answer


def marks(record):
    return [(mark.label, mark.weight) for step in record.trace for mark in step.marks]


def test_boxes_outweigh_the_vision_model_on_a_side(ask):
    record = ask("Which side is the plate on?", "select: plate -> query: hposition", left=0.9, right=0.1)
    assert (record.answer, record.decided_by) == ("right", "program")
    assert marks(record) == [("plate", round(16 / 17, 3))]  # four times the threshold, so odds of 16
    assert record.weighing.evidence["left"][0] == 0.9


def test_an_absent_thing_gets_no_and_no_box(ask):
    for method in (Hybrid, Symbolic):
        record = ask("Is there a dog?", "select: dog -> exist: ?", method, yes=0.7, no=0.3)
        assert (record.answer, record.trace[0].result, marks(record)) == ("no", "nothing", [])


def test_a_program_that_disagrees_is_not_shown_as_the_reason(ask):
    record = ask("Is there a fork?", "select: fork -> exist: ?", yes=0.99, no=0.01)
    assert (record.answer, record.decided_by, marks(record)) == ("yes", "vision", [])
    assert "it points to 'no'" in record.trace[0].result and "program" not in row_of(record)


def test_a_weak_match_for_a_thing_taken_for_granted_is_marked_as_a_guess(ask):
    record = ask("Which side is the fork on?", "select: fork -> query: hposition", left=0.4, right=0.6)
    assert (record.answer, record.decided_by, record.trace[0].result) == ("right", "both", "fork? (0.39)")


@pytest.mark.parametrize(
    ("text", "program", "expected"),
    [
        ("How many cups are there?", "select: cup -> count", "2"),
        ("How many red cups are there?", "select: cup -> filter color: red -> count", "1"),
        ("What is to the right of the cup?", "select: cup -> relate: _,to the right of,s -> query: name", "plate"),
        ("What color is the cup?", "select: cup -> query: color", "red"),
    ],
)
def test_the_detector_settles_what_the_vision_model_is_unsure_of(ask, text, program, expected):
    record = ask(text, program, _1=0.3, _2=0.3, _3=0.4, plate=0.5, red=0.4, blue=0.45)
    assert record.answer == expected and record.decided_by != "vision"


@pytest.mark.parametrize(
    ("text", "program", "photos"),
    [
        ("Is there a person to the left of the plate?", "select: plate -> exist: ?", 1),
        ("Why is the cup there?", "select: cup -> exist: ?", 1),
        ("Is there a cup?", "select: cup -> exist: ?", 2),
        ("Is there a cup?", "exist: ?", 1),
    ],
)
def test_the_vision_model_answers_where_the_program_cannot(ask, text, program, photos):
    record = ask(text, program, photos=photos, no=0.6, yes=0.4)
    assert (record.answer, record.decided_by, record.trace[0].action) == ("no", "vision", "no program is used")


@pytest.mark.parametrize(
    ("program", "kind"),
    [
        ("select: cup -> choose rel: plate,to the left of|to the right of,s", "position"),
        ("select: cup -> verify rel: plate,on,o", "relation"),
        ("select: cup -> exist: ? -> select: dog -> exist: ? -> or", "existence"),
        ("select: cup -> verify color: red", "attribute"),
        ("select: cup -> select: plate -> same color", "other"),
        ("select: scene -> query: weather", "other"),
    ],
)
def test_kinds_of_program(program, kind):
    assert kind_of(parse_program(program)) == kind


def test_fitting_learns_which_source_to_trust():
    rng, cases = random.Random(0), []
    for _ in range(400):
        noise, signal = rng.random(), rng.random()
        evidence = {"yes": (noise, signal, 0.0), "no": (1 - noise, 1 - signal, 0.0)}
        cases.append((evidence, "yes" if rng.random() < signal else "no"))
    start = Weights(2.0, 0.5, 1.0)
    fitted = fit_weights(cases[:300], start)
    assert fitted.program == pytest.approx(1, abs=0.3) and fitted.vision < 0.3 and fitted.prior == fitted.vision / 2
    before, after = (sum(weigh(evidence, w) == right for evidence, right in cases[300:]) for w in (start, fitted))
    assert after > before + 10


@pytest.mark.parametrize("text", ["name = [1, 2]", "nmae = [1, 1, 1]", "name = [nan, 1, 1]", "name = [0, 0, 0]", "="])
def test_a_bad_weights_file_is_named(tmp_path, text):
    (path := tmp_path / "weights.toml").write_text(text)
    with pytest.raises(InputError, match=r"weights\.toml"):
        read_weights(str(path))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    blip, owl = tiny_models.save_blip(folder / "blip"), tiny_models.save_owl(folder / "owl")
    return [f"vision.name={blip}", f"detector.name={owl}"]


def test_a_training_split_refits_the_weights(commands, models, tmp_path):
    run = commands.evaluate("method=hybrid", "data.split=train", "limit=40", *models)
    assert sum(commands.read(run, "metrics.json")["by_decider"].values()) == 40
    (path := tmp_path / "weights.toml").write_text(refit([str(run)]))
    assert read_weights(str(path)) != BUILT_IN
    held_out = commands.evaluate("method=hybrid", "limit=8", f"weights={path}", *models)
    with pytest.raises(InputError, match="would flatter"):
        refit([str(held_out)])


def test_pretrained_scenes_need_no_trained_run(commands, models, toy):
    run = commands.evaluate("method=symbolic", "programs=builtin", "scenes=pretrained", "limit=8", *models)
    assert len(commands.read(run, "run.json")["models"]) >= 1
    with pytest.raises(InputError, match="has no effect"):
        commands.evaluate("method=symbolic", "programs=gold", "scenes=gold", *models)
    answer = compvqa.ask(toy / "images" / "2000000.jpg", "Is there a snowman?", *models, "size=small")
    assert answer.record.program == parse_program("select: snowman -> exist: ?") and answer.answer in ("yes", "no")


def test_a_tested_relation_shows_both_ends_and_a_part_is_not_counted(ask, monkeypatch):
    record = ask("Is the cup to the left of the plate?", "select: cup -> verify rel: plate,to the left of,o", yes=1)
    assert [label for label, _ in marks(record)] == ["cup", "cup", "plate"]
    monkeypatch.setitem(KITCHEN, "plate", [(PLATE, 0.4), ([50, 40, 60, 60], 0.3)])
    assert ask("How many plates are there?", "select: plate -> count", Symbolic, _2=1).answer == "1"


def test_an_adjective_that_the_program_has_no_place_for_goes_to_the_detector(ask):
    program = "select: plate -> choose rel: cup,to the left of|to the right of,s"
    record = ask("Is the red cup to the left or to the right of the plate?", program, left=0.3, right=0.7)
    assert (record.answer, record.decided_by, marks(record)[-1][0]) == ("left", "program", "red cup")
