"""What has changed is never answered with old results, and what has not changed loses no work."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from compvqa.machine.exits import friendly_errors
from compvqa.runs.resuming import is_finished
from lightning_modules.lxmert_exec.batches import LxmertCollator
from lightning_modules.lxmert_exec.module import LxmertExec
from models.batching import run
from models.vision.base import Detection, Prediction, VisionModel
from models.vision.blip import Blip
from models.vision.detectors import DetrDetector
from models.vision.images import Crop, QuestionImage
from vqa_core.errors import InputError
from vqa_core.executor import Executor
from vqa_core.io import cache, identity
from vqa_core.program import parse_program
from vqa_core.question import Sample
from vqa_core.scene import Regions, Scene, SceneObject


class Brightness(VisionModel):
    def __init__(self, threshold=128):
        super().__init__("brightness")
        self.threshold = threshold

    def answer(self, image, questions):
        return [Prediction("light" if image.getpixel((0, 0))[0] > self.threshold else "dark") for _ in questions]


class EarlyCut(DetrDetector):
    def compute(self, requests):
        return [[("dog", Detection([0, 0, 1, 1], 0.5))] if self.threshold < 0.5 else [] for _ in requests]


def whole(path):
    image = QuestionImage([path])
    return Crop(image, image.whole)


def grey(path, value):
    """Writes a photo whose size and time are always the same, as `cp -p` can leave them."""
    Image.new("RGB", (4, 4), (value,) * 3).save(path)
    os.utime(path, (1e9, 1e9))
    return path


def test_a_users_option_named_threshold_is_part_of_the_key(tmp_path):
    crop = whole(grey(tmp_path / "a.bmp", 100))
    assert [run(Brightness(threshold).ask(crop, "?", None)).answer for threshold in (50, 150)] == ["light", "dark"]
    assert [len(run(EarlyCut("cut", threshold).candidates(crop, "dog"))) for threshold in (0.1, 0.9)] == [1, 0]


def test_a_built_in_detectors_boxes_serve_every_threshold(tmp_path):
    assert DetrDetector(str(tmp_path), 0.1).identity() == DetrDetector(str(tmp_path), 0.9).identity()


def test_a_photo_replaced_by_one_of_the_same_size_and_time_gets_its_own_answer(tmp_path):
    photos = (grey(tmp_path / "a.bmp", value) for value in (0, 255))
    assert [run(Brightness().ask(whole(path), "?", None)).answer for path in photos] == ["dark", "light"]


@pytest.mark.parametrize("read_each_time", [0, 1e6])
def test_a_fingerprint_follows_the_contents_and_not_the_time(tmp_path, monkeypatch, read_each_time):
    monkeypatch.setattr(cache, "READ_EACH_TIME", read_each_time)
    dark = cache.fingerprint([grey(tmp_path / "a.bmp", 0)])
    (tmp_path / "a.bmp").touch()
    assert cache.fingerprint([tmp_path / "a.bmp"]) == dark
    grey(tmp_path / "b.bmp", 255).replace(tmp_path / "a.bmp")
    assert cache.fingerprint([tmp_path / "a.bmp"]) != dark


def test_a_new_revision_of_a_hub_model_is_another_model(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    identities = []
    for commit in ("a" * 40, "b" * 40, "a" * 40):
        for name, text in {"refs/main": commit, f"snapshots/{commit}/config.json": "{}"}.items():
            path = tmp_path / "models--lab--model" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        identities.append(Blip("lab/model").identity())
    assert identities[0] == identities[2] != identities[1]


def test_only_a_closed_standard_output_is_no_failure(monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setattr("compvqa.machine.exits._STDOUT", writing)
    monkeypatch.setattr("compvqa.machine.exits.PACKAGES", ())
    monkeypatch.setattr("compvqa.machine.exits.watch.start", lambda: None)
    with pytest.raises(SystemExit, match=r"has ended.*To resume"), friendly_errors():
        raise BrokenPipeError
    os.close(reading)
    with friendly_errors():
        os.write(writing, b"more")
    os.close(writing)


def test_lxmerts_evaluation_does_not_use_the_selections_of_its_training():
    regions = Regions(np.array([[0, 0, 0.4, 1], [0.6, 0, 1, 1]], np.float32), np.zeros((2, 4), np.float32))
    scene = Scene([SceneObject("cup", (0, 0, 0.4, 1)), SceneObject("dog", (0.6, 0, 1, 1))])
    collator = LxmertCollator(None, 20, {}, Executor())

    def execute(name, answer):
        program = parse_program(f"select: {name} -> exist: ?")
        return collator._execute(Sample("1", "a", "?", answer, program, scene, regions))

    assert execute("cup", "yes")[1][0] == [0]
    record, selections, _ = execute("dog", None)
    assert selections[0] == [1]
    assert record.trace


def test_a_folder_named_as_an_options_value_does_not_stop_a_resume(commands, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("paper").mkdir()
    Path("paper/draft.tex").write_text("first")
    options = ["model=lxmert_exec", "recurrence=paper", "epochs=1", "min_questions=0", "limit=8", "out=run"]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(LxmertExec, "vet", lambda *_: 1 / 0)
        commands.train(*options)
    Path("paper/draft.tex").write_text("second")
    assert commands.read(commands.train(*options), "run.json")["finished"]


def test_comments_and_layout_are_no_change_of_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    digests = []
    for source in ("def f():\n    return 'a'", '# A remark.\ndef f():\n\n    return "a"  # why', "def f(): return 'b'"):
        (tmp_path / "commented.py").write_text(source)
        os.utime(tmp_path / "commented.py", (1e9, 1e9))
        identity._read.cache_clear()
        digests.append(identity.code_digest(import_module("commented").f))
        del sys.modules["commented"]
    assert digests[0] == digests[1] != digests[2]


def test_a_sweep_refuses_a_finished_run_whose_predictions_were_overwritten(commands, tmp_path):
    ids = commands.read(commands.root, "val_balanced_questions.json")
    predictions = tmp_path / "answers.json"
    options = ["method=predictions", f"predictions={predictions}", "limit=4", f"out={tmp_path / 'run'}"]
    predictions.write_text(json.dumps(dict.fromkeys(ids, "yes")))
    commands.evaluate(*options)
    predictions.touch()
    assert is_finished(commands.settings("eval", *options))
    predictions.write_text(json.dumps(dict.fromkeys(ids, "red")))
    with pytest.raises(InputError, match=r"holds a finished run, from before .*predictions.* changed"):
        is_finished(commands.settings("eval", *options))
