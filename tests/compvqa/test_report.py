"""The report, in headless Chromium, and what W&B gets."""

import json
import re
import shutil
import subprocess
from html import escape

import pytest

from compvqa.report import run_page
from compvqa.report.page import render, row_of
from vqa_core.metrics.grounding import grounding
from vqa_core.metrics.means import standard_error
from vqa_core.record import Candidate, Mark, Record, Status, TraceStep
from vqa_core.scene import Scene, SceneObject

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = '</script><b id="injected">"é" & {{ 7 * 7 }}<!--'


@pytest.fixture
def browse(tmp_path):
    if not CHROMIUM:
        pytest.skip("needs Chromium")

    def page(path, filters=""):
        """The body once its script has run."""
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
        flags += ["--disable-component-update", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        done = subprocess.run(
            [CHROMIUM, *flags, f"{path.as_uri()}#{filters}"], capture_output=True, text=True, timeout=120
        )
        return done.stdout.partition("</style>")[2].partition("<script")[0]

    return page


@pytest.fixture(scope="module")
def run(commands):
    return commands.evaluate("method=symbolic", "programs=gold", "scenes=regions")


def test_the_browser_filters_and_draws_the_steps(commands, run, browse):
    records, questions = (
        commands.read(run, "records.jsonl"),
        commands.read(commands.root, "val_balanced_questions.json"),
    )
    wrong = [r for r in records if not r["credit"] and questions[r["question_id"]]["types"]["structural"] == "query"]
    wrong = [record for record in wrong if "material" in record["question"]]
    body = browse(run / "report.html", "verdict=wrong&type=query&text=MATERIAL")
    assert 0 < len(wrong) == body.count('class="question"')
    assert f"{len(wrong)} of 200 match" in body and "Gold programs" in body and "Scene graph</h3>" in body
    assert all(f"<code>{step['action']}</code>" in body for step in wrong[0]["trace"])
    assert body.partition("Scene graph</h3>")[0].count("<rect") == sum(len(step["marks"]) for step in wrong[0]["trace"])


def test_whatever_users_and_models_write_stays_text(tmp_path, browse):
    trace = (TraceStep(MARKUP, MARKUP, (Mark(MARKUP, (0, 0, 1, 1)),)),)
    candidates = (Candidate(MARKUP, MARKUP, MARKUP, None, trace), Candidate("Other?", "x", None, MARKUP, ()))
    record = Record(MARKUP, MARKUP, Status.OK, None, trace, candidates, 0, question=MARKUP, image_id="i")
    scene = Scene([SceneObject(MARKUP, (0, 0, 1, 1), attributes={MARKUP: 1.0})])
    (tmp_path / "page.html").write_text(render(MARKUP, [row_of(record)], {}, {"i": scene}), encoding="utf-8")
    body = browse(tmp_path / "page.html")
    assert '<b id="injected">' not in body
    assert body.count(escape(MARKUP, quote=False)) == 15
    assert "Chosen" in body and "Rephrased" in body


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
    assert 80 < commands.read(run, "metrics.json")["grounding"] < 100


def offline_run(run):
    """The keys of everything that W&B would upload, its table of traces, and its pictures."""
    (folder,) = run.glob("wandb/offline-run-*")
    table = json.loads(next(folder.glob("files/media/table/traces*")).read_text())
    return next(folder.glob("*.wandb")).read_bytes(), table, table["columns"].count("photo")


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
    assert not photos and b"model.ckpt" not in log and b".jpg" not in log
    log, _, photos = offline_run(commands.train(*options, "logger.wandb.photos=true", "logger.wandb.checkpoints=true"))
    assert photos and b"model.ckpt" in log and b".jpg" in log and b"media/classes" in log
