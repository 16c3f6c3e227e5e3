import random
from collections import Counter

import pytest
from PIL import Image

from lightning_modules.pyramidcoder import PyramidCoderStage
from models.batching import call, run, together
from models.llm.base import LLM, Reply
from models.pyramidcoder.api import VisionAPI, describe_api
from models.pyramidcoder.examples import Examples, SentenceEncoder
from models.pyramidcoder.prompts import template
from models.pyramidcoder.rephrasings import is_faithful
from models.pyramidcoder.sandbox import Sandbox
from models.pyramidcoder.voting import llm_choice, most_trusted
from models.vision.base import Detection, Prediction
from models.vision.images import QuestionImage
from tests import tiny_models
from vqa_core.errors import ProgramError
from vqa_core.question import Sample
from vqa_core.record import Candidate, Status, Usage

WHOLE = "answer = query(img, 'What?')"
PART = "answer = query(crop(img, get_object_boxes(img, 'cup')[0]), 'What?')"


class ScriptedLLM(LLM):
    """Gives the programs in turn, and prefers the options that it is told to. It caches nothing."""

    def __init__(self, programs, preferred=()):
        self.programs, self.preferred, self.batches = iter(programs), preferred, []

    def identity(self):
        return "scripted"

    def work(self, requests):
        self.batches.append(requests)
        return [(reply, True) for reply in self.reply(requests)]

    def reply(self, requests):
        for index, request in enumerate(requests):
            if request.options:
                yield Reply(max(request.options, key=lambda option: option in self.preferred), 1, 0)
            else:
                yield Reply(next(self.programs) if request.prompt.request.endswith("\n") else f" Text {index}?", 10, 2)


class Eyes:
    """Answers with the width of what it is shown, and finds one box in it."""

    def __init__(self):
        self.batches = []

    def look(self, crops):
        self.batches.append(len(crops))
        return [crop.pixels().width for crop in crops]

    def ask(self, crop, question, usage):
        width = yield from call(self.look, crop)
        return Prediction("yes" if "show" in question else "2" if "many" in question else f" W{width}", 10 / width)

    def find(self, crop, phrase):
        yield from call(self.look, crop)
        return [Detection([20.2, 10.0, 60.0, 50.0], 1.0)] if phrase != "ghost" else []


@pytest.fixture
def photo(tmp_path):
    Image.new("L", (200, 100)).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


@pytest.fixture
def answer(photo):
    def ask(llm, eyes=None, text="What is {it}?", photos=(photo,), questions=1, **changes):
        eyes, examples = eyes or Eyes(), Examples(count=12, selection="fixed", encoder=None)
        settings = {"queries": 3, "programs": 3, "plans": 0, "aggregator": "llm", "ask_directly": False}
        settings |= {"temperature": 0.7, "max_code_tokens": 50, "seed": 0, "check_rephrasings": False} | changes
        settings |= {"examples": examples, "sandbox": Sandbox(max_seconds=0.3, max_megabytes=16, max_calls=10)}
        stage = PyramidCoderStage(llm=llm, vision=eyes, detector=eyes, coder=settings)
        return stage.predict_step([Sample(str(number), "photo", text, photos=photos) for number in range(questions)])[0]

    return ask


def test_algorithm_1(answer):
    programs = [WHOLE, "while True: pass", PART, WHOLE, WHOLE, "answer = 'W40'", "answer = None", WHOLE, "answer = ("]
    record = answer(llm := ScriptedLLM(programs, preferred=("w40", "B")))
    assert [c.query for c in record.candidates] == ["What is {it}?"] * 3 + ["Text 0?"] * 3 + ["Text 1?"] * 3
    assert len(set(llm.batches[1])) == 9
    assert [c.answer for c in record.candidates] == ["w200", None, "w40", "w200", "w200", "w40", None, "w200", None]
    assert [batch[0].options for batch in llm.batches[2:]] == [("w200", "w40"), ("A", "B")]
    assert (record.answer, record.status, record.chosen) == ("w40", Status.OK, 5)
    assert record.candidates[2].trace[0].marks[0].box == (0.1, 0.1, 0.3, 0.5)
    assert record.usage == Usage(prompt_tokens=112, completion_tokens=22)


def test_calls_are_batched_and_nothing_needless_is_done(answer):
    llm, eyes = ScriptedLLM([PART] * 36), Eyes()
    assert answer(llm, eyes, questions=4).answer == "w40"
    assert [len(batch) for batch in llm.batches] == [8, 36]  # candidates that agree need no aggregation
    assert eyes.batches == [4, 4]  # one run of each question's nine identical programs


def test_with_likelihoods_the_answer_suits_the_question_and_a_rare_word_is_not_at_a_loss():
    class Weighing(ScriptedLLM):
        has_likelihoods = True

        def reply(self, requests):
            asked, blank = {"yes": -6, "man": -2, "skier": -8}, {"yes": -1, "man": -4, "skier": -10}
            tables = [blank if "..." in request.prompt.request else asked for request in requests]
            return [Reply("", 0, 0, tuple(map(t.get, r.options))) for t, r in zip(tables, requests, strict=True)]

    assert run(llm_choice(Weighing([]), "Who?", Counter(yes=4, skier=3, man=2), Usage())) == "skier"
    assert run(llm_choice(Weighing([]), "Who?", Counter(yes=4, skier=2, man=3), Usage())) == "man"


def test_plus_weighs_answers_of_the_right_kind_by_confidence():
    given = [("left", 0.99), ("no", 0.3), ("no", 0.4), ("yes", 0.8), (None, 1.0), ("left", 0.99)]
    assert most_trusted("Is it red?", [Candidate("", "", a, None, (), c) for a, c in given]) == 3


@pytest.mark.parametrize(
    ("rephrasing", "is_kept"),
    [
        ("What's the vehicle that the bin which isn't red is in front of?", True),
        ("What vehicle is in front of the bin that is not red?", False),
        ("What vehicle is the red bin in front of?", False),
        ("What is the bin that is not red in front of?", False),
        ("Is the vehicle the bin that is not red in front of?", False),
    ],
)
def test_a_rephrasing_must_ask_the_same(rephrasing, is_kept):
    assert is_faithful(rephrasing, "What is the vehicle that the bin that is not red is in front of called?") == is_kept


@pytest.mark.parametrize("preposition", ["on", "in"])
def test_a_rephrasing_keeps_a_final_preposition(preposition):
    question = f"What is the vase {preposition}?"
    assert is_faithful(f"What is that vase {preposition}?", question) and not is_faithful("What is the vase?", question)


def test_an_unfaithful_rephrasing_gives_way_and_a_wrong_kind_of_answer_does_not_vote(answer):
    programs = ["answer = 'left'"] * 8 + ["answer = False"]
    record = answer(ScriptedLLM(programs), text="Is the cup on the left?", check_rephrasings=True)
    assert {candidate.query for candidate in record.candidates} == {"Is the cup on the left?"}
    assert record.answer == "no" and "not what was asked for" in record.candidates[0].error


def test_the_llm_cannot_overrule_a_clear_majority():
    assert (
        run(llm_choice(ScriptedLLM([], ["policeman"]), "Who?", Counter(catcher=7, policeman=3), Usage())) == "catcher"
    )


def test_failed_programs_do_not_vote(answer):
    record = answer(llm := ScriptedLLM(["answer = 1 / 0"] * 6 + [WHOLE, PART, PART]), aggregator="majority")
    assert (record.answer, record.chosen, len(llm.batches)) == ("w40", 7, 2)


def test_when_every_program_fails_the_question_is_asked_outright(answer):
    record = answer(ScriptedLLM(["answer = 1 / 0"] * 9), text='What is "it"?\\')
    assert (record.answer, record.status, record.chosen) == ("w200", Status.ALL_PROGRAMS_FAILED, None)


def test_tree_of_thoughts_picks_a_plan_and_a_program_before_running_it(answer):
    llm = ScriptedLLM([WHOLE, PART, "answer = 3"], preferred=("B",))
    record = answer(llm, queries=1, plans=3, aggregator="unrun")
    assert all(request.prompt.request.endswith("# Plan: Text 1?\n") for request in llm.batches[2])
    assert [(c.code, c.answer) for c in record.candidates] == [(f"# Text 1?\n{PART}", "w40")]


def test_a_returned_crop_is_asked_the_question(answer):
    assert answer(ScriptedLLM(["answer = crop(img, [0, 0, 50, 50])"]), queries=1, programs=1).answer == "w50"


def test_an_unreadable_photo_is_named_and_its_question_fails(answer, photo, caplog):
    photo.write_bytes(b"not a picture")
    record = answer(ScriptedLLM([]))
    assert (record.answer, record.status) == (None, Status.UNREADABLE_PHOTO)
    assert str(photo) in caplog.text


@pytest.mark.parametrize(("pool", "photos"), [("one_photo", 1), ("two_photos", 2)])
def test_every_example_runs(answer, photo, pool, photos):
    codes = [example["code"] for example in template(pool).examples]
    for start in range(0, len(codes), 25):
        part = codes[start : start + 25]
        record = answer(
            ScriptedLLM(part), photos=(photo,) * photos, queries=1, programs=len(part), aggregator="majority"
        )
        assert [(c.code, c.error) for c in record.candidates] == [(code, None) for code in part]


@pytest.mark.parametrize("selection", ["fixed", "shared", "retrieved"])
def test_no_question_is_its_own_example(selection, tmp_path):
    encoder = SentenceEncoder(tiny_models.save_encoder(tmp_path))
    examples = Examples(count=12, selection=selection, encoder=encoder)
    own = template("one_photo").examples[0]
    shown = run(examples.choose(own["question"].upper().rstrip("?")))
    assert len(shown) == 12 and own not in shown
    assert selection != "retrieved" or run(examples.choose(own["question"].replace("canoe", "raft")))[-1] == own


def test_shared_examples_start_alike_end_with_the_nearest_and_ignore_the_batch(tmp_path):
    examples = Examples(count=12, selection="shared", encoder=SentenceEncoder(tiny_models.save_encoder(tmp_path)))
    pool = template("one_photo").examples
    questions = ["What is the clown holding?", "Is the duck to the left of the raft?", "Why?"]
    batched = run(together(map(examples.choose, questions)))
    assert batched == [run(examples.choose(question)) for question in questions]
    assert all(shown[:9] == pool[:9] and len({each["question"] for each in shown}) == 12 for shown in batched)
    assert batched[0][-1]["question"] == "What is the juggler holding?"


def test_programs_that_cannot_change_the_vote_are_not_run(answer):
    eyes = Eyes()
    record = answer(ScriptedLLM([PART, *[WHOLE] * 7, PART]), eyes, stop_early=True)
    assert (record.answer, [each.code for each in record.candidates], eyes.batches) == ("w200", [WHOLE] * 7, [1])
    record = answer(ScriptedLLM([*[WHOLE] * 6, *[PART] * 3], preferred=("w40",)), stop_early=True)
    assert (record.answer, len(record.candidates)) == ("w40", 9)  # three votes to six may still win


@pytest.mark.parametrize("aggregator", ["llm", "majority"])
def test_stopping_early_never_changes_the_answer(answer, aggregator):
    rng, skipped = random.Random(0), 0
    codes = ["answer = 'a'", "answer = 'b'", "answer = 'A'", "answer = 'B'", "answer = 'no'", "answer = 1 / 0"]
    for _ in range(25):
        programs = rng.choices(codes, [rng.random() ** 4 for _ in codes], k=9)
        whole, early = (
            answer(ScriptedLLM(programs, ("b",)), aggregator=aggregator, stop_early=stop) for stop in (False, True)
        )
        assert early.answer == whole.answer
        skipped += len(whole.candidates) - len(early.candidates)
    assert skipped


@pytest.mark.parametrize(("check", "expected"), [(None, "no"), (True, "w200")])
def test_one_programs_answer_is_checked_on_request(answer, check, expected):
    assert answer(ScriptedLLM(["answer = False"]), queries=1, programs=1, check_answers=check).answer == expected


def test_predicates_are_in_the_prompt_and_the_sandbox_only_on_request(answer):
    code = "answer = has_attribute(img, 'cup', 'red')"
    for predicates in (False, True):
        llm = ScriptedLLM([code])
        (candidate,) = answer(llm, queries=1, programs=1, predicates=predicates).candidates
        prompt = llm.batches[0][0].prompt
        assert ("has_relation" in prompt.instruction) == ("has_relation" in str(prompt.examples)) == predicates
        assert candidate.error == (None if predicates else "'has_attribute' is not available")


def test_no_prompt_has_the_question_as_an_example(answer):
    text = "What color is the kettle on the stove?"
    answer(llm := ScriptedLLM([WHOLE, PART, "answer = 'W40'"] * 3, ("w40",)), text=text)
    assert len(llm.batches) == 4
    assert not any(text in shown for batch in llm.batches for r in batch for shown, _ in r.prompt.examples)


@pytest.fixture
def api(photo):
    return VisionAPI(QuestionImage([photo]), Eyes(), Eyes(), Usage())


def test_crops_nest_and_are_never_empty(api):
    whole = {"box": api.image.whole}
    right = api.crop(whole, (20, 10, 60, 50), "right")
    assert right["box"] == (60, 0, 200, 100)
    assert api.crop(right, (20, 10, 60, 50))["box"] == (80, 10, 120, 50)
    assert run(api.get_pos(right, "cup")) == (40 / 140, 0.3)
    assert api.crop(whole, (0, 0, 50, 50), "left")["box"] == (0, 0, 16, 100)
    assert api.crop(whole, (900, 900, 950, 950))["box"] == (184, 84, 200, 100)


def test_two_photos_lie_side_by_side_and_a_crop_stays_in_its_own(photo, tmp_path):
    Image.new("RGB", (2000, 4000)).save(tmp_path / "large.png", "JPEG")
    api = VisionAPI(QuestionImage([photo, tmp_path / "large.png"]), Eyes(), Eyes(), Usage())
    images = [{"box": place} for place in api.image.places]
    assert api.image.places == [(0, 0, 200, 100), (200, 0, 250, 100)]
    assert api.crop(images[0], (150, 0, 240, 100))["box"] == (150, 0, 200, 100)
    assert run(api.find_matching_image(images, "a cup")) == images[1]
    assert "find_matching_image(images, text): Returns" in describe_api(2)


def test_wrong_arguments_are_the_programs_fault(api):
    image, functions = {"box": api.image.whole}, api.functions()
    calls = [
        ("query", ("What?",)),
        ("query", ("What?", image)),
        ("query", (image, " ")),
        ("crop", (image, [1, 2])),
        ("crop", (image, [0, 0, float("nan"), 5])),
        ("crop", (image, [0, 0, 5, 5], "inside")),
        ("get_pos", (image, "ghost")),
        ("find_matching_image", ([], "a cup")),
    ]
    for name, arguments in calls:
        with pytest.raises(ProgramError, match=name):
            run(functions[name](*arguments))
