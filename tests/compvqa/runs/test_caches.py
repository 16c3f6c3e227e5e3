"""A cache, or resuming, never changes a result."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from compvqa.commands.cache import cache
from lightning_modules.direct import Direct
from lightning_modules.program_parser.module import ProgramParser
from lightning_modules.symbolic import Symbolic
from models.runtime import kernels
from tests import tiny_models
from tests.commands import TINY_SCENE_PARSER
from vqa_core.errors import InputError

MODEL = """
from models.vision.base import Prediction, VisionModel
from words import WORD

class Mine(VisionModel):
    def __init__(self, name, ending=""):
        super().__init__(name)
        self.ending = ending

    def answer(self, image, questions):
        return [Prediction(WORD + self.ending) for _ in questions]
"""
ASK = """
import sys
from mine import Mine
from models.batching import run
from models.vision.images import Crop, QuestionImage
from pathlib import Path
image = QuestionImage([Path(sys.argv[1])])
print(*(run(Mine("m", ending=end).ask(Crop(image, image.whole), "?", None)).answer for end in ("", "s", "")))
"""


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("COMPVQA_CACHE", "~/cache")
    return tmp_path / "cache"


def test_replies_do_not_outlive_a_change_to_a_users_code_or_options(own_cache, toy, tmp_path):
    (tmp_path / "mine.py").write_text(MODEL)
    for word, entries in (("cat", 2), ("cat", 2), ("horse", 4)):
        (tmp_path / "words.py").write_text(f"WORD = '{word}'")
        command = [sys.executable, "-c", ASK, toy / "images" / "2000000.jpg"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout == f"{word} {word}s {word}\n"
        assert len(list(own_cache.glob("local-replies-v1/*/*"))) == entries


def test_without_the_cache_a_parser_runs_again_and_leaves_nothing(own_cache, commands, parser_run, monkeypatch):
    step = ProgramParser.predict_step
    calls = []

    def noting_calls(self, batch):
        calls.append(batch)
        return step(self, batch)

    monkeypatch.setattr(ProgramParser, "predict_step", noting_calls)
    options = ["method=symbolic", f"programs={parser_run}", "scenes=gold", "limit=4"]
    for more, runs, entries in (
        ([], 1, 1),
        ([], 1, 1),
        (["cache=false"], 2, 1),
        (["trainer.precision=bf16-mixed"], 3, 2),
    ):
        commands.evaluate(*options, *more)
        assert (len(calls), len(list(own_cache.glob("parsed-programs*/")))) == (runs, entries)


def test_damaged_entries_are_built_again_and_a_read_only_cache_is_read(own_cache, commands, parser_run, monkeypatch):
    def records(*more):
        run = commands.evaluate("method=symbolic", f"programs={parser_run}", "scenes=regions", "limit=9", *more)
        return commands.read(run, "records.jsonl")

    expected = records()
    (next(own_cache.glob("gqa-questions*/")) / "summary.msgpack").unlink()
    for path in (next(own_cache.glob("parsed-programs*/rows.bin")), next(own_cache.glob("regions*.h5"))):
        os.truncate(path, path.stat().st_size - 9)
    assert records() == expected
    touch = Path.touch
    before = set(own_cache.iterdir())

    def refuse(path, *given):
        if own_cache in path.parents:
            raise OSError(errno.EROFS, "Read-only file system")
        touch(path, *given)

    monkeypatch.setattr(Path, "touch", refuse)
    assert records() == expected
    assert len(records("limit=5")) == 5
    assert set(own_cache.iterdir()) == before


def test_pruning_spares_what_is_in_use_paid_for_or_not_ours(own_cache, commands):
    commands.evaluate("method=symbolic", "programs=gold", "scenes=regions", "limit=2")
    for name in ("replies-v1/ab/cd", "local-replies-v1/ab/cd", "my-notes-v1.txt"):
        (own_cache / name).parent.mkdir(parents=True, exist_ok=True)
        (own_cache / name).write_text("x" * 100_000)
    assert "0.1 MB  servers' replies" in cache([])
    assert "Removed 0.0 MB" in cache(["prune"])
    cache(["prune", "days=0"])
    left = {path.name for path in own_cache.rglob("*") if path.is_file() and path.suffix != ".lock"}
    assert left == {"cd", "my-notes-v1.txt"}
    assert (own_cache / "replies-v1/ab/cd").exists()


def test_a_photo_that_could_not_be_read_once_is_read_again(commands, monkeypatch):
    parser = commands.train(*TINY_SCENE_PARSER, "epochs=1", "limit=2")
    options = ["method=symbolic", "programs=gold", f"scenes={parser}", "limit=3"]
    open_image = Image.open
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", lambda path: open_image(path.with_name("away")))
        assert commands.read(commands.evaluate(*options), "metrics.json")["by_status"] == {"unreadable_photo": 3}
    assert "unreadable_photo" not in commands.read(commands.evaluate(*options), "metrics.json")["by_status"]


@pytest.mark.parametrize("changed", ["lexicon", "photos", "vision.name", "code"])
def test_a_run_does_not_resume_after_what_it_rests_on_has_changed(commands, toy, tmp_path, monkeypatch, changed):
    root = shutil.copytree(toy, tmp_path / "data")
    blip = tiny_models.save_blip(tmp_path / "blip")
    lexicon = tmp_path / "lexicon.toml"
    lexicon.write_text("[synonyms]")
    stage = Direct
    options = ["method=direct", f"vision.name={blip}"]
    if changed == "lexicon":
        stage = Symbolic
        options = ["method=symbolic", "programs=gold", "scenes=gold", f"lexicon={lexicon}"]
    options += [f"data.root={root}", f"out={tmp_path / 'run'}"]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(stage, "predict_step", lambda *_: 1 / 0)
        commands.evaluate(*options)
    if changed == "code":
        monkeypatch.setattr(Direct, "code", lambda self: [Symbolic])
    else:
        files = {"lexicon": lexicon, "photos": root / "images/2000003.jpg", "vision.name": Path(blip, "config.json")}
        files[changed].write_bytes(files[changed].read_bytes() + b" ")
    with pytest.raises(InputError, match=f"from before .*{changed}.* changed"):
        commands.evaluate(*options)


def test_a_run_names_its_precision_and_resumes_in_no_other(
    own_cache, commands, tiny_llm_options, monkeypatch, tmp_path
):
    (vision,) = (option for option in tiny_llm_options if option.startswith("vision."))
    options = ["method=direct", vision, "limit=2", f"out={tmp_path / 'run'}"]
    monkeypatch.setattr(kernels, "HAS_BF16", True)
    run = commands.evaluate(*options)
    description = commands.read(run, "run.json")
    assert description["precision"] == {"trainer": "bf16-mixed", vision.partition("=")[2]: "bfloat16"}
    (run / "run.json").write_text(json.dumps(description | {"finished": None}))
    monkeypatch.setattr(kernels, "HAS_BF16", False)
    with pytest.raises(InputError, match="the precision changed"):
        commands.evaluate(*options)
    commands.evaluate(*options[:-1])
    assert len(list(own_cache.glob("local-replies-v1/*/*"))) == 4
