import pytest
import torch
from PIL import Image
from transformers import AutoProcessor, BlipForQuestionAnswering

from models.pyramidcoder.api import Photo, VisionAPI
from models.pyramidcoder.coder import PyramidCoder, to_answer
from models.pyramidcoder.perception import BlipAnswerer, DetrDetector, GroundingDetector
from models.pyramidcoder.sandbox import ProgramError, Sandbox
from tests import tiny_models
from vqa_core.question import Sample
from vqa_core.record import Status


class ScriptedLLM:
    """Gives the programs in turn, and prefers the options that it is told to."""

    def __init__(self, programs, preferred=()):
        self.programs, self.preferred, self.requests, self.offered = programs, preferred, [], []

    def complete(self, shared, requests, **_):
        self.requests.append(requests)
        return [f" Phrasing {i}?" for i in range(len(requests))] if "other words" in shared else self.programs

    def log_likelihoods(self, shared, pairs):
        self.offered.append([ending.split()[0] for _, ending in pairs])
        return [float(option in self.preferred) for option in self.offered[-1]]


class Eyes:
    """Answers with the width of what it is shown, or finds one box in it."""

    def __init__(self, finds_boxes):
        self.finds_boxes, self.looks = finds_boxes, 0

    def see(self, picture):
        self.looks += 1
        return picture.width

    def ask(self, width, text):
        return ([[20.2, 10.0, 60.0, 50.0]] if text != "ghost" else []) if self.finds_boxes else f" W{width}"


def make_coder(llm):
    sandbox = Sandbox(max_seconds=0.3, max_megabytes=16, max_calls=10)
    settings = {"queries": 3, "programs": 3, "temperature": 0.7, "max_code_tokens": 50, "seed": 0}
    return PyramidCoder(llm=llm, answerer=Eyes(False), detector=Eyes(True), sandbox=sandbox, **settings)


@pytest.fixture
def answer(tmp_path):
    Image.new("L", (200, 100)).save(tmp_path / "photo.png")

    def run(coder):
        with coder.sandbox:
            return coder([Sample("7", "photo", "Is it {red}?", photos=(tmp_path / "photo.png",))])[0]

    return run


def test_algorithm_1(answer):
    whole, part = (
        "answer = query(img, 'What?')",
        "answer = query(crop(img, get_object_boxes(img, 'cup')[0]), 'What?')",
    )
    programs = [whole, "while True: pass", part, whole, whole, "answer = 'W40'", "answer = None", part, "answer = ("]
    coder = make_coder(llm := ScriptedLLM(programs, preferred=("w40", "B")))
    record = answer(coder)
    queries = [candidate.query for candidate in record.candidates]
    assert queries == ["Is it {red}?"] * 3 + ["Phrasing 0?"] * 3 + ["Phrasing 1?"] * 3
    assert len({request.seed for request in llm.requests[1]}) == 9
    assert [c.answer for c in record.candidates] == ["w200", None, "w40", "w200", "w200", "w40", None, "w40", None]
    assert llm.offered == [["w200", "w40"], ["A", "B"]]
    assert (record.answer, record.status, record.chosen) == ("w40", Status.OK, 5)
    assert record.candidates[2].trace[0].marks[0].box == (0.1, 0.1, 0.3, 0.5)
    assert (coder.answerer.looks, coder.detector.looks) == (2, 1)


def test_when_every_program_fails_the_question_is_asked_outright(answer):
    record = answer(make_coder(ScriptedLLM(["answer = 1 / 0"] * 9)))
    assert (record.answer, record.status, record.chosen) == ("w200", Status.ALL_PROGRAMS_FAILED, None)


def test_the_prompts_own_programs_run():
    coder = make_coder(ScriptedLLM([]))
    photo, examples = (
        Photo(Image.new("RGB", (200, 100)), coder.answerer, coder.detector),
        coder.prompts["code"].examples,
    )
    with coder.sandbox:
        assert [coder.execute(photo, "", example["reply"]).error for example in examples] == [None] * 12


@pytest.mark.parametrize(("value", "expected"), [(True, "yes"), (False, "no"), (3, "3"), (2.0, "2"), (" Red. ", "red")])
def test_return_values_become_answers(value, expected):
    assert to_answer(value) == expected


@pytest.mark.parametrize("value", [None, [], "", "long " * 20, {"region": (0, 0, 1, 1)}])
def test_other_return_values_are_failures(value):
    with pytest.raises(ProgramError):
        to_answer(value)


@pytest.fixture
def api():
    return VisionAPI(Photo(Image.new("RGB", (200, 100)), Eyes(False), Eyes(True)))


def test_crops_nest_and_are_never_empty(api):
    right = api.crop(api.photo.whole, (20, 10, 60, 50), "right")
    assert right["region"] == (60, 0, 200, 100)
    assert api.crop(right, (20, 10, 60, 50))["region"] == (80, 10, 120, 50)
    assert api.get_pos(right, "cup") == (40 / 140, 0.3)
    assert api.crop(api.photo.whole, (0, 0, 50, 50), "left")["region"] == (0, 0, 16, 100)
    assert api.crop(api.photo.whole, (900, 900, 950, 950))["region"] == (184, 84, 200, 100)


def test_wrong_arguments_are_the_programs_fault(api):
    image, functions = api.photo.whole, api.functions()
    calls = [
        ("query", ("What?",)),
        ("query", ("What?", image)),
        ("query", (image, " ")),
        ("crop", (image, [1, 2])),
        ("crop", (image, [0, 0, float("nan"), 5])),
        ("crop", (image, [0, 0, 5, 5], "inside")),
        ("get_pos", (image, "ghost")),
    ]
    for name, arguments in calls:
        with pytest.raises(ProgramError, match=name):
            functions[name](*arguments)


def perceive(model, picture, text):
    model.load(torch.device("cpu"))
    with torch.inference_mode():
        return model.ask(model.see(picture), text)


def test_blip_answers_as_stock_generation_does(tmp_path):
    folder, picture = (
        tiny_models.save_blip(tmp_path),
        Image.effect_mandelbrot((60, 40), (-2, -1, 1, 1), 20).convert("RGB"),
    )
    processor = AutoProcessor.from_pretrained(folder)
    inputs = processor(images=picture, text="is it red?", return_tensors="pt")
    tokens = BlipForQuestionAnswering.from_pretrained(folder).generate(**inputs, max_new_tokens=10)
    assert (
        perceive(BlipAnswerer(folder), picture, "is it red?")
        == processor.decode(tokens[0], skip_special_tokens=True)
        != ""
    )


def test_detr_matches_phrases_to_its_classes(tmp_path):
    detector, picture = (DetrDetector(tiny_models.save_detr(tmp_path), threshold=0.0), Image.new("RGB", (300, 200)))
    assert [len(perceive(detector, picture, phrase)) for phrase in ("tall women", "cup")] == [5, 0]


def test_grounding_dino_gives_boxes_in_pixels(tmp_path):
    folder, picture = tiny_models.save_grounding_dino(tmp_path), Image.new("RGB", (300, 200))
    boxes = torch.tensor(perceive(GroundingDetector(folder, threshold=0.0), picture, "Cup"))
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    assert ((centres > 1) & (centres < torch.tensor([300, 200]))).all()
    assert len(boxes) == 5
    assert perceive(GroundingDetector(folder, threshold=1.0), picture, "Cup") == []
