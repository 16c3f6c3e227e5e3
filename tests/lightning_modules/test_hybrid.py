import math
from functools import partial

import pytest
from PIL import Image

import compvqa
from compvqa.commands.refit import refit
from datamodules.samples import choices_of
from lightning_modules.direct import Direct
from lightning_modules.hybrid import Hybrid
from lightning_modules.symbolic import Symbolic
from models.batching import done
from models.hybrid.kinds import kind_of
from models.hybrid.weighing import built_in_scales, read_weights
from models.vision.base import Detection, Prediction, VisionModel
from models.vision.detectors import Detector
from tests import tiny_models
from vqa_core.errors import InputError
from vqa_core.executor import Executor
from vqa_core.io.cache import caching
from vqa_core.language.opposites import opposite_of
from vqa_core.language.parsing import parse
from vqa_core.program import parse_program
from vqa_core.question import Question, Sample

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

    def answer(text, program=None, method=Hybrid, photos=1, choices=(), **beliefs):
        program = parse_program(program) if program else parse(text) or ()
        choices = choices_of(Question("1", "kitchen", text, choices=choices))
        sample = Sample("1", "kitchen", text, program=program, photos=(photo,) * photos, choices=choices)
        with caching(False):
            return method(vision=Believes(**beliefs), detector=Boxes("boxes", 0.1)).predict_step([sample])[0]

    return answer


def marks(record):
    return [(mark.label, mark.weight) for step in record.trace for mark in step.marks]


def test_boxes_outweigh_the_vision_model_on_a_side(ask):
    record = ask("Which side is the plate on?", "select: plate -> query: hposition", left=0.7, right=0.3)
    assert (record.answer, record.decided_by) == ("right", "program")
    assert marks(record) == [("plate", round(16 / 17, 3))]  # four times the threshold, so odds of 16
    assert record.weighing.evidence["left"][0] == 0.7
    assert record.weighing.shares == {"vision": 0.0, "program": 1.0, "prior": 0.0}


def test_an_absent_thing_gets_no_and_no_box(ask):
    for method in (Hybrid, Symbolic):
        record = ask("Is there a dog?", "select: dog -> exist: ?", method, yes=0.7, no=0.3)
        assert (record.answer, record.trace[0].result, marks(record)) == ("no", "nothing", [])


def test_a_program_that_disagrees_is_not_shown_as_the_reason(ask):
    record = ask("Is there a fork?", "select: fork -> exist: ?", yes=0.99, no=0.01)
    assert (record.answer, record.decided_by, marks(record)) == ("yes", "vision", [])
    assert (
        "it points to 'no'" in record.trace[0].result and [step.action for step in record.set_aside][-1] == "exist: ?"
    )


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
    assert kind_of(parse_program(program), Executor().matcher) == kind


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
    run = commands.evaluate("method=hybrid", "data.split=train", "limit=120", *models)
    assert sum(commands.read(run, "metrics.json")["by_decider"].values()) == 120
    (path := tmp_path / "weights.toml").write_text(refit([str(run)]))
    assert read_weights(str(path)) != built_in_scales().weights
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
    assert {label for label, _ in marks(record)} == {"cup", "plate"}
    monkeypatch.setitem(KITCHEN, "plate", [(PLATE, 0.4), ([50, 40, 60, 60], 0.3)])
    assert ask("How many plates are there?", "select: plate -> count", Symbolic, _2=1).answer == "1"


def test_an_adjective_that_the_program_has_no_place_for_goes_to_the_detector(ask):
    program = "select: plate -> choose rel: cup,to the left of|to the right of,s"
    record = ask("Is the red cup to the left or to the right of the plate?", program, left=0.3, right=0.7)
    assert (record.answer, record.decided_by, marks(record)[-1][0]) == ("left", "program", "red cup")


def test_a_sure_vision_model_is_not_overruled(ask):
    record = ask("Which side is the plate on?", "select: plate -> query: hposition", left=0.95, right=0.05)
    assert (record.answer, record.decided_by, record.weighing.shares["vision"]) == ("left", "vision", 1.0)


def test_a_vision_model_that_always_says_yes_cannot_make_both_opposites_true(ask):
    left, right = (ask(f"The cup is {side} of the plate.", yes=0.999, no=0.001) for side in ("left", "right"))
    assert (left.answer, right.answer) == ("yes", "no")
    assert left.confidence == pytest.approx(right.confidence, abs=1e-3)


def test_a_thing_taken_for_granted_is_said_to_be_missing(ask):
    record = ask("What color is the unicorn?", "select: unicorn -> query: color", white=0.9, no=0.9, yes=0.01)
    assert (record.status, record.missing, marks(record)) == ("missing", ("unicorn",), [])
    assert record.trace[0].result == "no unicorn was found" and record.confidence < 0.25
    statement = ask("The unicorn is left of the plate.", no=0.9, yes=0.01)
    assert (statement.answer, statement.status) == ("no", "missing")


def test_a_box_goes_to_the_name_that_fits_it_best(ask, monkeypatch):
    monkeypatch.setitem(KITCHEN, "sheep", [(PLATE, 0.15)])
    assert ask("Is there a sheep?", yes=0.5, no=0.5).answer == "yes"
    monkeypatch.setitem(KITCHEN, "cow", [(PLATE, 0.17)])
    assert ask("Is there a sheep?", yes=0.5, no=0.5).answer == "no"


def test_a_box_around_two_things_is_not_a_third(ask, monkeypatch):
    monkeypatch.setitem(KITCHEN, "man", [([10, 10, 90, 90], 0.5), ([10, 10, 45, 90], 0.4), ([55, 10, 90, 90], 0.4)])
    assert ask("How many men are there?", method=Symbolic, _2=1).answer == "2"


def test_a_relation_without_a_meaning_goes_to_the_vision_model(ask):
    record = ask("The cup is facing the plate.", yes=0.7, no=0.3)
    assert (record.answer, record.decided_by, record.trace[0].result) == ("yes", "vision", "boxes cannot tell 'facing'")


def test_faint_boxes_agree_with_nothing(ask):
    record = ask("Which side is the dog on?", "select: dog -> query: hposition", left=0.8, right=0.2, yes=0.9)
    assert record.answer == "left" and record.decided_by not in ("both", "program")
    assert [step.result for step in (*record.trace, *record.set_aside) if step.marks] == ["dog? (0.04)"]


def test_choices_count_for_the_program_in_any_letter_case(ask):
    record = ask("Which side is the plate on?", choices=("Left", "Right"), Left=0.6, Right=0.4)
    assert (record.answer, record.decided_by) == ("Right", "program")


@pytest.mark.parametrize("method", [Hybrid, Symbolic, lambda vision, detector: Direct(vision)])
def test_a_statement_gets_yes_or_no_from_every_method(ask, method):
    assert ask("The picture is above the plate.", method=method, portrait=0.9, no=0.06, yes=0.04).answer == "no"


def test_an_unsure_answer_is_withheld(ask):
    cautious = partial(Hybrid, min_confidence=0.8)
    unsure = ask("Is there a fork?", method=cautious, yes=0.6, no=0.4)
    assert (unsure.answer, unsure.status) == (None, "abstained") and unsure.withheld in ("yes", "no")
    assert ask("Is there a plate?", method=cautious, yes=0.8, no=0.2).answer == "yes"


def test_a_second_thing_inside_a_sprawling_box_is_counted(ask, monkeypatch):
    monkeypatch.setitem(KITCHEN, "man", [([0, 10, 100, 100], 0.6), ([50, 12, 100, 90], 0.55)])
    assert ask("How many men are there?", method=Symbolic, _2=1).answer == "2"


def test_a_comparison_with_a_kind_that_was_never_found_is_unsure(ask):
    record = ask("Are there more vases than cups?", method=Symbolic)
    assert record.answer == "no" and record.confidence < 0.8


def test_an_option_is_answered_as_the_question_writes_it(ask):
    program = "select: cup -> choose material: metal|wood"
    record = ask("Is the cup wooden or metallic?", program, metallic=0.8, wooden=0.2)
    assert record.answer == "metallic"


def test_a_choice_is_never_answered_with_yes_or_no(ask):
    assert ask("Is it an outdoors or indoors picture?", indoors=0.7, outdoors=0.3).answer == "indoors"


@pytest.mark.parametrize(
    ("sentence", "opposite"),
    [
        ("Is the cup over the plate?", "Is the cup under the plate?"),
        ("Is the cup on the left above the plate?", "Is the cup on the left below the plate?"),
        ("Is the cup above the plate on the left?", "Is the cup above the plate on the right?"),
        ("Is the cup red?", None),
    ],
)
def test_only_the_claim_is_turned_into_its_opposite(sentence, opposite):
    assert opposite_of(sentence) == opposite
