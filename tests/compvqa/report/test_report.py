"""The report, in headless Chromium, and what W&B gets."""

import json
import re
from itertools import combinations
from urllib.parse import urlencode

import pytest
from PIL import Image

from compvqa.commands.compare import compare
from compvqa.report import run_page
from compvqa.report.causes import mistakes_among
from compvqa.report.charts import by_kind, charts_of
from compvqa.report.page import render
from compvqa.report.rows import row_of
from compvqa.report.summary import shown_scores
from models.pyramidcoder.api import VisionAPI
from models.vision.base import Detection
from models.vision.images import QuestionImage
from tests.browser import LAPTOP, PHONE
from vqa_core.metrics.grounding import grounding
from vqa_core.metrics.intervals import difference_interval
from vqa_core.metrics.means import standard_error
from vqa_core.program import Step, parse_program
from vqa_core.question import Question
from vqa_core.record import Candidate, DecidedBy, Mark, Record, Status, TraceStep, Usage
from vqa_core.scene import Scene, SceneObject

MARKUP = '</script><b id="injected">"é" & {{ 7 * 7 }}<!--'
SIDES = (("left", "right"), ("top", "bottom"))


@pytest.fixture
def show(browser, tmp_path):
    """Renders a page of rows, and opens it in the browser."""

    def page(rows, scenes=None, size=LAPTOP, address="", **sections):
        (tmp_path / "page.html").write_text(render(MARKUP, rows, {}, scenes or {}, **sections), encoding="utf-8")
        browser.open(tmp_path / "page.html", address, size)

    return page


@pytest.fixture(scope="module")
def run(commands):
    return commands.evaluate("method=symbolic", "programs=gold", "scenes=regions")


def voted(*answers, chosen, question="What is it?"):
    """Returns a Record of generated programs. `answers` pair an answer, or None for a failure, with its confidence."""
    candidates = [
        Candidate(f"Phrasing {n}?", f"code {n}", answer, None if answer else "KeyError: ghost", (), confidence)
        for n, (answer, confidence) in enumerate(answers)
    ]
    if chosen is None:
        trace = (TraceStep("query('What is it?')", "cat"),)
        return Record("1", "cat", Status.ALL_PROGRAMS_FAILED, None, trace, (*candidates,), question=question)
    return Record("2", answers[chosen][0], Status.OK, None, (), (*candidates,), chosen, question=question)


def test_the_browser_filters_and_draws_the_steps(commands, run, browser):
    records = commands.read(run, "records.jsonl")
    questions = commands.read(commands.root, "val_balanced_questions.json")
    wrong = [r for r in records if not r["credit"] and questions[r["question_id"]]["types"]["structural"] == "query"]
    wrong = [record for record in wrong if "material" in record["question"]]
    browser.open(run / "report.html", "verdict=wrong&type=query&text=MATERIAL")
    assert 0 < len(wrong) == len(browser.each(".question"))
    assert browser.each("#count") == [f"{len(wrong)} of 200 match."]
    assert all(text in browser.each("header")[0] for text in ("Gold programs", run.name, " UTC"))
    assert browser.each(".steps code") == [step["action"] for step in wrong[0]["trace"]]
    assert len(browser.each(".steps rect")) == sum(len(step["marks"]) for step in wrong[0]["trace"])
    assert "Questions about an attribute" in browser.each(".terms")[0]


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_bars_and_searches_filter_and_back_undoes_each(commands, run, browser, size):
    questions = commands.read(commands.root, "val_balanced_questions.json").values()
    verify = [question["types"]["structural"] for question in questions].count("verify")
    browser.open(run / "report.html", size=size)
    assert browser("document.documentElement.scrollWidth") <= size[0]
    browser.press('.bar[value="question type: verify"]')
    assert browser.each("#count") == [f"{verify} of 200 match."]
    browser.press("input")
    place = browser.boxes("input")
    for key in "zzz":
        browser.send("Input.insertText", text=key)
    assert browser.each("#count") == ["0 of 200 match."]
    assert browser.boxes("input") == place
    for count in (verify, 200):
        browser.back()
        assert browser.each("#count") == [f"{count} of 200 match."]


def test_a_question_has_an_address_and_its_picture_enlarges(commands, run, browser):
    record = commands.read(run, "records.jsonl")[130]
    browser.open(run / "report.html", f"question={record['question_id']}")
    assert browser.each(".question[open] a") == [f"Question {record['question_id']}"]
    assert abs(browser.boxes(".question[open]")[0]["top"]) < 2
    browser.press(".steps .picture")
    assert browser.boxes("dialog[open] > svg")[0]["height"] > 2 * browser.boxes(".steps svg")[0]["height"]
    browser("void (window.closing = new Promise(done => addEventListener('popstate', () => done())))")
    browser.press("dialog button")
    browser("closing")  # its step is taken off the history again
    browser.press("#earlier")
    browser.press(".question summary")
    assert browser("location.hash") == f"#question={commands.read(run, 'records.jsonl')[50]['question_id']}"


def test_filters_add_up_and_a_second_press_clears_a_bar(commands, run, browser):
    questions = commands.read(commands.root, "val_balanced_questions.json")
    right = [questions[record["question_id"]] for record in commands.read(run, "records.jsonl") if record["credit"]]
    queries = [each for each in right if each["types"]["structural"] == "query"]
    related = [each for each in queries if each["types"]["semantic"] == "rel"]
    assert 200 > len(right) > len(queries) > len(related) > 0
    browser.open(run / "report.html", "verdict=right")
    bars = ['.bar[value="question type: query"]', '.bar[value="subject: rel"]']
    for pressed, left in zip([*bars, bars[1], "#pressed button"], (queries, related, queries, right), strict=True):
        browser.press(pressed)
        assert browser.each("#count") == [f"{len(left)} of 200 match."]


def test_a_question_far_down_is_in_view_after_a_reload_and_after_back(run, browser):
    def is_in_view():
        browser.settle()
        return -2 < browser.boxes(".question[open]")[0]["top"] < LAPTOP[1]

    browser.open(run / "report.html")
    for selector in ("#more", "#more", ".question:nth-child(121) summary"):
        browser.press(selector)
    browser.reload()
    assert is_in_view()
    browser.press(".bar")
    browser.back()
    assert is_in_view()


def test_the_screen_and_the_focus_follow_a_filter_or_a_question(commands, run, browser):
    def focus_is_in(selector):
        return browser(f"document.activeElement.closest({selector!r}) !== null")

    browser.open(run / "report.html", "group=question+type%3A+verify", PHONE)
    assert browser.shown("#pressed button") == ["question type: verify ✕"]
    assert 0 <= browser.boxes("#pressed button")[0]["top"] < browser.boxes(".question")[0]["top"] < PHONE[1]
    browser.open(run / "report.html")
    browser("document.querySelector('.bar').focus()")
    for key in ("Enter", "Tab", "Tab"):
        browser.key(key)
    assert focus_is_in(".question")
    browser.open(run / "report.html", f"question={commands.read(run, 'records.jsonl')[70]['question_id']}")
    browser.key("Tab")
    assert focus_is_in(".question[open]")


def test_back_closes_an_enlarged_picture_and_leaves_the_list(run, browser):
    browser.open(run / "report.html")
    browser.press(".bar")
    count = browser.each("#count")
    browser.press(".steps .picture")
    browser.back()
    assert not browser.each("dialog[open]")
    assert browser.each("#count") == count != ["200 of 200 match."]
    browser.back()
    assert browser.each("#count") == ["200 of 200 match."]


def test_lists_that_are_cut_say_so_on_real_graphs(commands, samples, browser):
    options = ["method=symbolic", "programs=gold", "scenes=gold", f"data.root={samples / 'gqa-execution'}"]
    report = commands.evaluate(*options) / "report.html"
    browser.open(report, "text=list+is+cut")
    browser.settle()
    assert any("cut at the best 8" in result for result in browser.shown(".question[open] .result"))
    assert browser.shown(".cue") == [f"Scroll this list for all {len(browser.each('.graph li'))} facts."]


def test_search_takes_words_in_any_order_from_ids_errors_and_rephrasings(browser, show):
    rows = [row_of(voted((None, 1), chosen=None)), row_of(voted(("dog", 1), ("dog", 1), chosen=0)) | {"id": "q77"}]
    for text, answers in ((" ghost  keyerror ", ["cat"]), ("1? phrasing", ["dog"]), ("Q77", ["dog"]), ("cat dog", [])):
        show(rows, address=urlencode({"text": text}), heading="Reasoning")
        assert browser.each("summary .chip") == answers


def test_the_step_that_lost_the_weight_is_marked(browser, show):
    weights = {"select: toilet": 1, "relate: bowl,of,s": 0.048, "filter color: white": 0.04}
    trace = [TraceStep(action, "bowl", (Mark("bowl", (0, 0, 1, 1), weight),)) for action, weight in weights.items()]
    show([row_of(Record("1", "no", Status.OK, parse_program(" -> ".join(weights)), (*trace,)))])
    assert browser.each(".blamed code") == ["relate: bowl,of,s"]
    assert browser.each(".result")[1] == "no sure match; the best guess is bowl 0.05"
    assert browser.each(".chip.weak") == ["weakest step", "weak match"]
    assert len(browser.each("rect.weak")) == 2


def test_a_program_that_was_set_aside_is_no_reason_and_partial_credit_is_stated(browser, show):
    trace = (TraceStep("ask the vision model", "yes (0.90)"),)
    program = (Step("select", "cup"),)
    show([row_of(Record("1", "yes", Status.OK, program, trace, credit=0.6, decided_by=DecidedBy.VISION))])
    browser.press("#notation")
    assert not browser.each("rect")
    assert "Not the reason for this answer:\nselect: cup" in browser.shown("main")[0]
    assert browser.each("summary small") == ["from the vision model · credit 0.6"]


def test_the_chosen_program_or_the_fallback_comes_first(browser, show):
    show([row_of(voted(*[("dog", 0.1)] * 7, (None, 1), ("cat", 0.9), chosen=8), "confidence")])
    assert browser.each("pre")[0] == "code 8"
    assert len(browser.each(".others pre")) == 8
    assert browser.each(".tally .chip") == ["dog: 7 votes", "cat: 1 vote", "1 failed"]
    assert "0.90 for 'cat', 0.70 for 'dog'" in browser.each(".reason")[0]
    show([row_of(voted((None, 1), chosen=None))])
    assert browser.each("code, pre") == ["query('What is it?')", "code 0"]
    assert "asked outright" in browser.each(".reason")[0]


def test_the_whole_photo_is_shown_where_the_calls_saw_only_crops(browser, tmp_path):
    photo = tmp_path / "photo.png"
    Image.new("RGB", (200, 100)).save(photo)
    trace = (TraceStep("query('Is it red?')", "yes", (Mark("yes", (0.5, 0, 1, 1)),)),)
    row = row_of(Record("1", "yes", Status.OK, None, trace, image_id="i", credit=0))
    page = tmp_path / "page.html"
    page.write_text(render("Two photos", [row], {"i": [photo]}, {}), encoding="utf-8")
    browser.open(page)
    assert browser.each(".picture > svg", "node.viewBox.baseVal.width") == [200, 100]
    assert browser.each(".answer", "getComputedStyle(node, '::before').content") == ['"✗ "']  # not by colour alone


def test_the_reason_fits_the_aggregator():
    answers = [("dog", 1), ("dog", 1), ("yes", 0.5)]
    assert row_of(voted(*answers, chosen=0), "llm")["reason"] == "'dog' has the most votes."
    assert row_of(voted(*answers, chosen=2), "llm")["reason"].startswith("The LLM chose 'yes' over 'dog'")
    assert "'dog' is not an answer" in row_of(voted(*answers, chosen=2, question="Is it red?"), "confidence")["reason"]


def test_get_pos_is_traced_with_its_position_and_box(tmp_path):
    class Finder:
        def find(self, crop, phrase):
            yield from ()
            return [Detection([20, 10, 60, 50], 0.5)]

    Image.new("RGB", (200, 100)).save(tmp_path / "photo.png")
    api = VisionAPI(QuestionImage([tmp_path / "photo.png"]), None, Finder(), Usage())
    list(api.get_pos({"box": (100, 0, 200, 100)}, "cup"))
    assert api.trace == [TraceStep("get_pos('cup')", "(0.40, 0.30)", (Mark("(0.40, 0.30)", (0.6, 0.1, 0.8, 0.5)),))]
    assert api.confidence == 0.5


def test_a_graph_without_a_photo_has_names_apart_and_lights_by_touch_and_keyboard(browser, show):
    objects = [SceneObject(f"long name {n}", (0.9 - n / 40, n / 30, 1, 0.2 + n / 30)) for n in range(20)]
    show([row_of(Record("1", "no", Status.OK, image_id="i"))], {"i": Scene(objects)}, PHONE)
    assert "There is no photo" in browser.each("main")[0]
    labels = browser.boxes(".graph text")
    frame = browser.boxes(".graph path")[0]
    assert len(labels) > 12
    assert all(frame[a] <= box[a] < box[b] <= frame[b] for box in labels for a, b in SIDES)
    assert not any(all(p[a] < q[b] and q[a] < p[b] for a, b in SIDES) for p, q in combinations(labels, 2))
    browser("void (window.tapped = new Promise(done => addEventListener('click', () => done())))")
    browser.press(".graph li:nth-child(3)", touch=True)
    browser("Promise.race([tapped, new Promise(done => setTimeout(done, 30000))])")
    assert browser.each("rect.lit") == ["long name 2"]
    browser.send("Input.dispatchKeyEvent", type="keyDown", key="Tab", windowsVirtualKeyCode=9)
    assert browser.each("rect.lit") == browser.each("text.lit") == ["long name 3"]


def test_whatever_users_and_models_write_stays_text(browser, show):
    trace = (TraceStep(MARKUP, MARKUP, (Mark(MARKUP, (0, 0, 1, 1)),)),)
    candidates = (Candidate(MARKUP, MARKUP, MARKUP, None, trace), Candidate("Other?", "x", None, MARKUP, ()))
    record = Record(MARKUP, MARKUP, Status.OK, None, trace, candidates, 0, question=MARKUP, image_id="i")
    scene = Scene([SceneObject(MARKUP, (0, 0, 1, 1), attributes={MARKUP: 1.0})])
    show(
        [row_of(record)],
        {"i": scene},
        address=urlencode({"group": MARKUP}),
        heading="Reasoning",
        groups={MARKUP: [MARKUP]},
        terms={MARKUP: MARKUP},
    )
    assert not browser.each("#injected")
    assert browser.each("#pressed button") == [f"{MARKUP} ✕"]
    for place in (
        "h1",
        "dd",
        "summary span",
        "pre",
        "code",
        ".action",
        ".result",
        ".program .chip",
        "rect",
        ".graph b",
    ):
        assert MARKUP in browser.each(place), place


def test_accuracy_and_what_was_lost_add_up_with_partial_credit():
    results = [(1, Status.UNDECIDABLE), (0.6, Status.OK), (0.3, Status.UNDECIDABLE), (0, Status.OK), (None, Status.OK)]
    records = [Record(str(n), "a", status, credit=credit) for n, (credit, status) in enumerate(results)]
    charts = charts_of(
        {str(n): Question(str(n), "i", "Why?") for n in range(5)}, records, mistakes_among(records, None)
    )
    lost = {bar.name: bar.share for bar in charts["Accuracy lost, in points"]}
    assert lost == pytest.approx({"ran, but wrong": 35, "undecidable": 17.5})


def test_questions_about_a_position_are_a_kind_of_their_own():
    endings = ["query: hposition", "verify hposition: left", "choose vposition: bottom|top", "query: color"]
    programs = [*(parse_program(f"select: cup -> filter hposition: left -> {last}") for last in endings), None]
    kinds = by_kind(Question(str(n), "i", "Where?", program=program) for n, program in enumerate(programs))
    assert kinds["position"] == {"left or right": ["0", "1"], "top or bottom": ["2"]}


def test_scores_claim_no_certainty_and_no_headline_that_they_lack():
    scores = {"accuracy": 0.0, "consistency": 90.0, "standard_errors": {"accuracy": 0.0, "consistency": 2.0}}
    thin, covered = (shown_scores(scores | {"consistency_coverage": share}) for share in (3.8, 100.0))
    assert thin[:2] == [("accuracy", "0.0", None, True, None), ("consistency", "90.0", "2.0", False, None)]
    assert covered[1].is_headline
    assert shown_scores(scores)[1].is_headline  # NLVR2's has no coverage


def test_the_page_of_a_comparison_has_each_kind_and_both_traces(commands, run, browser, tmp_path):
    gold = commands.evaluate("method=symbolic", "programs=gold", "scenes=gold")
    compare([str(run), str(gold), f"out={tmp_path / 'page.html'}"])
    questions = commands.read(commands.root, "val_balanced_questions.json")
    pairs = zip(commands.read(run, "records.jsonl"), commands.read(gold, "records.jsonl"), strict=True)
    pairs = [pair for pair in pairs if questions[pair[0]["question_id"]]["types"]["structural"] == "query"]
    changes = [new["credit"] - old["credit"] for old, new in pairs]
    bar = '.bar[value="question type: query"]'
    mean = 100 * sum(changes) / len(pairs)
    low, high = difference_interval(changes, [old["image_id"] for old, _ in pairs])
    browser.open(tmp_path / "page.html", size=PHONE)
    assert browser.each(f"{bar} b") == [f"{mean:+.1f}"]
    assert f"{low:+.1f} to {high:+.1f}" in browser.each(f"{bar} small")
    assert ["Gold scene graphs" in text for text in browser.each(".caveats")] == [False, True]
    browser.press(bar)
    changed = [pair for pair, change in zip(pairs, changes, strict=True) if change]
    assert browser.each("#count")[0].startswith(f"{len(changed)} of ")
    assert browser.each("main .steps samp") == [f"→ {step['result']}" for side in changed[0] for step in side["trace"]]
    assert browser.each("main image")
    assert browser("document.documentElement.scrollWidth") <= PHONE[0]


def test_each_photo_is_embedded_once_and_nothing_is_fetched(run):
    page = (run / "report.html").read_text()
    assert page.count('"/9j/') == 25
    assert not re.search(r"(src|href)=|url\(", page)


def test_a_large_run_shows_a_stated_sample(commands, monkeypatch):
    monkeypatch.setattr(run_page, "MAX_PHOTOS", 3)
    page = (commands.evaluate("method=symbolic", "programs=gold", "scenes=gold") / "report.html").read_text()
    assert "the questions of 3 images drawn at random; all 200 are scored" in page
    assert (page.count('"/9j/'), page.count('"verdict":')) == (3, 24)


def test_errors_are_clustered_by_image():
    assert standard_error([1, 1, 0, 0], "abcd") == pytest.approx(100 * (1 / 3 / 4) ** 0.5)
    assert standard_error([1, 1, 0, 0], "aabb") == pytest.approx(50)
    assert standard_error([1, 0], "aa") is None


def test_grounding_by_hand(commands, run):
    truth = Scene([SceneObject("cup", (0, 0, 0.5, 0.5), id="1"), SceneObject("hat", (0.5, 0.5, 1, 1), id="2")])
    both = TraceStep("select", "", (Mark("", (0, 0, 0.5, 1), 0.75), Mark("", (0.5, 0.5, 1, 1), 0.25)))
    trace = [both, TraceStep("filter", "", (Mark("", (0, 0, 0.2, 0.2), 0.4),)), TraceStep("query", "red")]
    assert grounding(trace, truth, {"1"}) == pytest.approx((0.75 * 0.5 + 1) / 2)
    assert grounding(trace, truth, ["1", "1", "2"]) == pytest.approx(0.75 * 0.5 + 1 + 0.25 / 2)  # each mention counts
    assert grounding(trace, truth, {"gone"}) is None
    questions = commands.read(commands.root, "val_balanced_questions.json")
    records = commands.read(run, "records.jsonl")
    mentioning = [r["grounding"] for r in records if questions[r["question_id"]]["annotations"]["question"]]
    assert 0.7 < sum(mentioning) / len(mentioning) < 1
    # As in GQA's scorer, a question that mentions no object counts as 0.
    assert commands.read(run, "metrics.json")["grounding"] == pytest.approx(
        100 * sum(mentioning) / len(records), abs=0.1
    )


def offline_run(run):
    """Returns the log that W&B would upload, its table of traces, and whether that has photos."""
    (folder,) = run.glob("wandb/offline-run-*")
    table = json.loads(next(folder.glob("files/media/table/traces*")).read_text())
    return next(folder.glob("*.wandb")).read_bytes(), table, "photo" in table["columns"]


def test_wandb_gets_traces_and_only_on_request_photos_and_checkpoints(commands, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path))
    options = [
        "model=lxmert_exec",
        "epochs=1",
        "limit=9",
        "min_questions=0",
        "logger=wandb",
        "trainer.log_every_n_steps=1",
    ]
    run = commands.train(*options)
    log, table, photos = offline_run(run)
    assert all(key in log for key in (b"train/loss", b"val/accuracy", b"plausibility", b"min_questions"))
    expected = {record["question_id"]: record["answer"] for record in commands.read(run, "records.jsonl")}
    assert {row[0]: row[2] for row in table["data"]} == expected
    assert not photos
    assert b"model.ckpt" not in log
    assert b".jpg" not in log
    log, _, photos = offline_run(commands.train(*options, "logger.wandb.photos=true", "logger.wandb.checkpoints=true"))
    assert photos
    assert b"model.ckpt" in log
    assert b".jpg" in log
    assert b"media/classes" in log
