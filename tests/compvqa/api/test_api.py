"""The Python API, and `ask.py` without a question."""

import gc
import html
import io
import json
import logging
import os
import signal

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import compvqa
from compvqa.api.calls import as_arguments
from compvqa.api.photos import PhotoFiles
from compvqa.commands.ask import ask_command
from lightning_modules.symbolic import Symbolic
from models.vision.blip import Blip
from tests import tiny_models
from vqa_core.io.photos import open_photo


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The options for a tiny random vision model and detector."""
    folder = tmp_path_factory.mktemp("models")
    blip = tiny_models.save_blip(folder / "blip")
    owl = tiny_models.save_owl(folder / "owl")
    return [f"vision.name={blip}", f"detector.name={owl}", "trainer.accelerator=cpu"]


@pytest.fixture(scope="module")
def asker(models):
    return compvqa.Asker(*models)


@pytest.fixture
def photo(toy):
    return toy / "images" / "2000000.jpg"


@pytest.fixture
def evaluate(toy, tmp_path):
    """`compvqa.evaluate` with the symbolic executor, on 24 questions of the toy set."""
    options = {"method": "symbolic", "programs": "gold", "data": "gqa", "logger": "csv", "limit": 24, "runs": tmp_path}
    return lambda **more: compvqa.evaluate(f"data.root={toy}", size="small", **options | more)


def test_an_evaluation_returns_its_run_which_draws_itself(evaluate, browser, tmp_path):
    run = evaluate(scenes="regions")
    assert run.metrics == json.loads((run.folder / "metrics.json").read_text())
    assert run.metrics["accuracy"] == pytest.approx(100 * sum(record.credit for record in run.records) / 24)
    assert f"accuracy: {run.metrics['accuracy']:.1f}" in repr(run)
    assert "partial" in repr(run)
    assert html.escape(run.report.read_text()) in run._repr_html_()
    shown = run.show(run.records[3])
    assert repr(shown).startswith(run.records[3].question)
    assert shown.photos[0].stem == run.records[3].image_id

    # A notebook's frame has no address, and its filters work all the same. Without the sandbox it can be looked into.
    (tmp_path / "cell.html").write_text(run._repr_html_().replace('sandbox="allow-scripts"', ""), encoding="utf-8")
    browser.open(tmp_path / "cell.html")
    browser("frames[0].document.querySelector('.bar').click(); frames[0].document.querySelector('.picture').click()")
    wrong = [record for record in run.records if record.credit == 0 and record.status == "ok"]
    assert browser("frames[0].document.getElementById('count').textContent") == f"{len(wrong)} of 24 match."


def test_runs_are_compared_and_tabulated_and_a_cell_can_be_run_again(evaluate, tmp_path):
    first = evaluate(scenes="regions")
    second = evaluate(scenes="gold", out=tmp_path / "gold")
    comparison = compvqa.compare(first, second)
    assert comparison.gain == pytest.approx(second.metrics["accuracy"] - first.metrics["accuracy"])
    assert len(comparison.fixed) == [record.credit for record in first.records].count(0) > 0
    assert "Fixed and broken" in comparison._repr_html_()
    assert compvqa.results(first, second)._repr_markdown_().count("| symbolic |") == 2
    assert evaluate(scenes="gold", out=second).description == second.description
    with pytest.raises(compvqa.InputError, match="holds a finished run"):
        evaluate(scenes="regions", out=second)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compvqa.evaluate(method="hybird"), "Did you mean 'hybrid'"),
        (lambda: compvqa.evaluate("method=hybrid", "--config-dir"), "needs a folder"),
        (lambda: compvqa.evaluate("--help", method="hybrid"), "Cannot read the options"),
        (lambda: compvqa.evaluate({"method": "hybrid"}), "as a keyword"),
        (lambda: compvqa.train(model="program_parser", epochs=0), "epochs=0"),
        (lambda: compvqa.diagnose("nowhere"), "holds no finished run"),
    ],
)
def test_an_error_is_an_exception(call, message):
    with pytest.raises(compvqa.InputError, match=message):
        call()


def test_python_values_become_options(tmp_path):
    named = {"limit": None, "cache": False, "tools": ["a.b", "c.d"], "data.unseen_by": [tmp_path]}
    assert as_arguments([], named) == ["limit=null", "cache=false", "tools=[a.b,c.d]", f"data.unseen_by=['{tmp_path}']"]


def test_an_interrupt_is_pythons_own_and_the_process_is_left_as_it_was(evaluate, monkeypatch):
    def state():
        return (
            signal.getsignal(signal.SIGINT),
            signal.getsignal(signal.SIGTERM),
            [*logging.getLogger("models").handlers],
        )

    before = state()
    monkeypatch.setattr(Symbolic, "predict_step", lambda *_: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        evaluate(scenes="gold")
    assert state() == before


def test_a_photo_in_memory_has_the_pixels_of_its_file(photo):
    pixels = np.array(open_photo(photo))
    tensor = torch.from_numpy(pixels).permute(2, 0, 1) / 255
    for given in (Image.open(photo), pixels, pixels / 255, pixels.astype(float), tensor):
        files = PhotoFiles(given)
        assert np.array_equal(open_photo(files.paths[0]), pixels)


def test_a_photo_in_memory_is_turned_upright_and_its_file_goes_with_it(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # turned by a quarter
    Image.new("RGB", (40, 20)).save(tmp_path / "turned.jpg", exif=exif)
    files = PhotoFiles(Image.open(tmp_path / "turned.jpg"))
    (path,) = files.paths
    assert open_photo(path).size == (20, 40)
    del files
    gc.collect()
    assert not path.exists()


def test_an_answer_about_an_array_is_that_about_its_file(asker, photo):
    of_file, of_array = (asker(each, "Is there a cone?") for each in (photo, np.array(open_photo(photo))))
    assert of_array.record == of_file.record
    assert 0 < of_array.confidence < 1
    assert "/9j/" in of_array._repr_html_()
    assert "Find the cone" in repr(of_array)
    assert "select: cone" in of_array.text(notation=True)


def test_choices_and_a_program_of_ones_own_are_used(asker, models, photo):
    assert asker(photo, "What color is the cone?", choices=["teal", "Dark red"]).answer in ("teal", "Dark red")
    record = asker(photo, "Is the cone left of the cube?", program="select: ball -> verify rel: cross,above,s").record
    assert "select: ball" in [step.action for step in record.trace + record.set_aside] or record.missing == ("ball",)
    assert record.program[0].argument == "ball"
    symbolic = compvqa.Asker(*models, method="symbolic", programs="builtin", scenes="pretrained")
    record = symbolic(photo, "Is it there?", program="select: ball → exist").record
    assert [step.action for step in record.trace][:2] == ["select: ball", "exist: ?"]
    with pytest.raises(compvqa.InputError, match="no effect on method=direct"):
        compvqa.ask(photo, "Is it there?", models[0], method="direct", program="select: ball -> exist")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"photo": np.zeros((2, 3, 8, 8))}, "is no photo"),
        ({"photo": np.full((8, 8, 3), -1.2)}, "normalised"),
        ({"photo": np.full((8, 8), np.nan)}, "values run"),
        ({"photo": b"bytes"}, "not a bytes"),
        ({"question": None}, "is a string"),
        ({"choices": "red, blue"}, "list of strings"),
        ({"choices": ["red", "Red"]}, "all different"),
        ({"question": "Which? A. red B. blue", "choices": ["a", "b"]}, "not both"),
        ({"program": "select: cup"}, "does not end in one answer"),
        ({"program": "find: cup -> exist"}, "unknown operation 'find'"),
        ({"program": ""}, "Cannot run the program"),
    ],
)
def test_bad_input_to_a_question_is_named(asker, photo, given, message):
    with pytest.raises(compvqa.InputError, match=message):
        asker(**{"photo": photo, "question": "Is it red?"} | given)


def test_ask_without_a_question_answers_each_line_and_encodes_the_photo_once(
    models, photo, tmp_path, monkeypatch, capsys
):
    encoded = []
    encode = Blip.encode

    def noting_images(self, images):
        encoded.extend(images)
        return encode(self, images)

    monkeypatch.setattr(Blip, "encode", noting_images)
    lines = ["Is there a cone?", "", "why " * 200, "Is there a ball?", "quit", "Is there a cube?"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    ask_command([str(photo), *models, "cache=false", f"out={tmp_path / 'page.html'}", "--notation"])
    said = capsys.readouterr()
    assert said.out.count("Answer: ") == 2
    assert "select: ball" in said.out
    assert "the limit is 500" in said.err
    assert [image.size for image in encoded].count(open_photo(photo).size) == 1
    assert all(line in (tmp_path / "page.html").read_text() for line in (lines[0], lines[3]))
