"""Why answers were wrong: `diagnose`, and the pages of real runs of hybrid and PyramidCoder, in Chromium."""

import json
from urllib.parse import urlencode

import pytest

import compvqa
from compvqa.report.coverage import cuts_of
from tests import scripted_models
from tests.browser import NARROW
from tests.scripted_models import DETECTOR, VISION
from vqa_core.record import Record, Status

CAUSES = {
    "no program": ["why"],
    "a thing not found": ["dog"],
    "right answer not a candidate": ["odd"],
    "program right, but outweighed": ["fork"],
    "vision model right, but overruled": ["side", "spoon"],
    "both wrong": ["cup"],
}
OPENED = ".question[open]"


@pytest.fixture(scope="module")
def kitchen(tmp_path_factory):
    return scripted_models.write_kitchen(tmp_path_factory.mktemp("kitchen"))


@pytest.fixture(scope="module")
def hybrid(commands, kitchen):
    return compvqa.open_run(commands.evaluate("method=hybrid", *kitchen, *VISION, *DETECTOR))


@pytest.fixture(scope="module")
def direct(commands, kitchen):
    return compvqa.open_run(commands.evaluate("method=direct", *kitchen, *VISION))


def listed(browser):
    """Returns the ids of the questions that the page lists."""
    ids = {question: key for key, (question, *_) in scripted_models.QUESTIONS.items()}
    return [ids[text] for text in browser.each(".question > summary > span:first-child")]


def test_each_wrong_answer_has_its_cause_on_data_with_answers_alone(hybrid, direct):
    diagnosis = compvqa.diagnose(hybrid)
    assert {cause: [r.question_id for r in diagnosis.records(cause)] for cause in diagnosis.causes} == CAUSES
    assert (diagnosis.accuracy, diagnosis.perfect_choice) == (12.5, 50)
    assert diagnosis.commonest_cause == "vision model right, but overruled"
    assert all(f"The {stage} were not swapped" in repr(diagnosis) for stage in ("programs", "scenes"))
    plain = compvqa.diagnose(direct)
    assert (plain.causes, plain.perfect_choice) == ({"ran, but wrong": 5}, None)


def test_gold_programs_and_graphs_are_swapped_into_hybrid(commands):
    swaps = compvqa.diagnose(commands.evaluate("method=hybrid", "limit=24", *VISION, *DETECTOR)).swaps
    flags = {
        name: [each.second.description[f"gold_{s}"] for s in ("programs", "scenes")] for name, each in swaps.items()
    }
    assert flags == {"programs": [True, False], "scenes": [False, True], "programs and scenes": [True, True]}
    assert swaps["scenes"].gain > 10


def test_the_report_charts_the_same_causes_and_each_bar_filters(hybrid, browser):
    browser.open(hybrid.report)
    assert "would score 50.0" in browser.each("#perfect-choice")[0]
    for cause, ids in CAUSES.items():
        browser.press(f'.bar[value="failure: {cause}"]')
        assert listed(browser) == ids
        assert browser.each(f"{OPENED} .cause") == [f"Cause of the error: {cause}"]


def test_what_the_vision_model_decided_has_a_filter(hybrid, browser):
    browser.open(hybrid.report, "decider=the+vision+model")
    assert listed(browser) == [record.question_id for record in hybrid.records if record.decided_by == "vision"]
    assert "fork" in listed(browser)
    assert browser.each("[name=decider]", "node.value") == ["the vision model"]


def test_a_losing_program_is_folded_away_with_its_boxes(hybrid, browser):
    browser.open(hybrid.report, "question=fork")
    assert "not the reason" in browser.shown(f"{OPENED} .aside")[0]
    assert not any(browser.shown(".aside .action"))
    assert not browser.each(f"{OPENED} > div > .steps rect")
    browser.press(".aside summary")
    assert browser.shown(".aside .action") == ["Find the fork", "Is there one?"]
    assert "not the reason for this answer:\n    1. Find the fork" in repr(hybrid.show("fork"))
    assert "not the reason for this answer:\n    1. Find the dog: nothing found" in repr(hybrid.show("dog"))


@pytest.mark.parametrize(("key", "step"), [("spoon", "Find the spoon"), ("dog", "Look for the dog")])
def test_the_step_that_found_nothing_is_marked_and_has_the_photo(hybrid, browser, key, step):
    browser.open(hybrid.report, f"question={key}")
    blamed = f"{OPENED} > div > .steps .blamed"
    assert browser.each(f"{blamed} .action") == [step]
    assert browser.each(f"{blamed} .chip") == ["dead end"]
    assert len(browser.each(f"{blamed} image")) == 1


def test_an_answer_shows_its_confidence_its_sources_and_on_request_its_notation(hybrid, browser, tmp_path):
    answer = hybrid.show("side")
    answer.save(tmp_path / "ask.html")
    browser.open(tmp_path / "ask.html")
    (text,) = browser.shown("main")
    assert f"confidence {answer.confidence:.2f}" in text
    assert "Share in the result: program 100%" in text
    assert browser.each(".weighing tr", "node.innerText.split('\\t').slice(0, 2)")[1:] == [
        ["right", "0.40"],
        ["left", "0.60"],
    ]
    assert "Find the plate" in text
    assert "select: plate" not in text
    browser.press("#notation")
    assert "select: plate → query: hposition" in browser.shown("main")[0]
    assert {"dashed box", "weakest step", "notation"} <= set(browser.each(".terms dt"))


def test_whatever_a_question_shows_can_be_pasted_into_the_search(hybrid, browser):
    pasted = {"Question side": ["side"], "odd,": ["odd"], "What\u2019s the": ["plate"], "expected no": ["fork", "cup"]}
    pasted["select: plate -> query: hposition"] = ["side"]
    for text, ids in pasted.items():
        browser.open(hybrid.report, urlencode({"text": text}))
        assert listed(browser) == ids, text
    for key in scripted_models.QUESTIONS:
        browser.open(hybrid.report, f"question={key}")
        browser("notation.click(); document.querySelector('.aside')?.toggleAttribute('open')")
        lines = json.dumps(browser.shown(OPENED)[0].splitlines())
        assert browser(f"{lines}.filter(line => !search(data.rows, line).some(row => row.id === '{key}'))") == []


def test_a_comparison_names_its_runs_and_says_why_a_kind_has_no_question(hybrid, direct, commands, kitchen, browser):
    page = hybrid.folder / "compare.html"
    compvqa.compare(direct, hybrid).save(page)
    browser.open(page, "question=spoon", NARROW)
    assert browser.each("h1") == [f"{direct.folder.name} (A) and {hybrid.folder.name} (B)"]
    assert "8 questions about 1 photo" in browser.each("header")[0]
    assert browser.each(".scores span") == ["accuracy"] * 2
    assert browser.each(f"{OPENED} .blamed .action") == ["Find the spoon"]
    assert all(browser.each(".bar span", "node.clientWidth >= Math.max(node.scrollWidth, 200)"))
    assert browser("document.documentElement.scrollWidth") <= NARROW[0]
    compvqa.compare(direct, direct).save(page)
    browser.open(page)
    browser.press('.bar[value="length in words: 1 to 4"]')
    assert "Each of the 4 questions in 'length in words: 1 to 4' scored the same" in browser.each("#count")[0]


def test_the_report_shows_calibration_and_counts_abstentions(commands, kitchen, browser):
    # Two answers are withheld. Of the rest, one in five is right at 0.9 or more, and the one at 0.8 is wrong.
    run = compvqa.open_run(commands.evaluate("method=direct", "min_confidence=0.7", *kitchen, *VISION))
    browser.open(run.report)
    assert "abstained on 2 of 8" in browser.each("#abstentions")[0]
    assert browser.each("#confidence .bar", "[...node.children].map(part => part.textContent.trim())") == [
        ["0.9 to 1.0", "", "20.0", "5"],
        ["0.8 to 0.9", "", "0.0", "1"],
    ]
    assert browser.each("#confidence s", "node.style.left") == ["91.6%", "80%"]
    assert f"error is {100 * (5 * (0.916 - 0.2) + 0.8) / 6:.1f} points" in browser.each("#confidence")[0]
    assert browser.each("#confidence polyline", "node.getAttribute('points')") == ["12.5,100.0 62.5,80.0 75.0,83.3"]
    browser.press('.bar[value="failure: abstained"]')
    assert listed(browser) == ["side", "spoon"]
    assert "it would have said 'left'" in browser.each(OPENED)[0]


def test_equally_sure_answers_are_cut_together():
    graded = [(0.9, 1), (0.5, 1), (0.5, 0), (0.2, None), (0.1, 0.6)]
    records = [
        Record(str(n), "a", Status.OK, confidence=sure, credit=credit) for n, (sure, credit) in enumerate(graded)
    ]
    assert cuts_of(records) == [(0.9, 25, 100), (0.5, 75, pytest.approx(200 / 3)), (0.1, 100, 65)]


def test_pyramidcoders_rephrasings_failures_and_crops_reach_the_page(commands, kitchen, server, browser):
    rephrasings = {"Is there a cup?": "Is there any cup?", "Is there a fork?": "Is the sky blue?"}
    cropping = "answer = query(crop(img, get_object_boxes(img, 'cup')[0]), 'Is there a cup?')"

    def habit(asked):
        last = asked["messages"][-1]["content"]
        if "get_object_boxes" in asked["messages"][0]["content"]:
            reply = cropping if "any cup" in last else "answer = get_pos(img, 'ghost')"
        else:
            reply = next((new for old, new in rephrasings.items() if old in last), "Why?")
        return 200, {"choices": [{"message": {"role": "assistant", "content": reply}}]}

    server.habit = habit
    coder = ["queries=2", "programs=1", "aggregator=majority", "check_rephrasings=true"]
    options = [*server.options, *(f"method.coder.{each}" for each in coder), *kitchen, *VISION, *DETECTOR]
    report = commands.evaluate("method=pyramidcoder", *options) / "report.html"

    browser.open(report, "question=cup")
    assert browser.each(f"{OPENED} h3")[0] == "Chosen · RephrasedIs there any cup?"
    assert browser.each(f"{OPENED} .tally .chip") == ["yes: 1 vote", "1 failed"]
    assert browser.each(".chosen .action") == [
        "Find each cup",
        "Crop to the box",
        'Ask the vision model "Is there a cup?"',
    ]
    assert browser.each(".chosen .picture > svg", "node.viewBox.baseVal.width") == [100, 100, 20]
    assert browser.each(".others .chip") == ["get_pos found no ghost", "dead end"]

    browser.open(report, "question=fork")
    (fate,) = browser.shown(f"{OPENED} .rephrasings li")
    assert "Is the sky blue?" in fate
    assert "Refused" in fate
    assert "asked outright" in browser.each(f"{OPENED} .reason")[0]
    assert "all programs failed" in browser.each(f"{OPENED} summary")[0]
