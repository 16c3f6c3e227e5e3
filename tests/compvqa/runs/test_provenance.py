"""What a result rests on."""

import json
import shutil

import pytest
import torch

from compvqa.commands.compare import compare
from lightning_modules.lxmert_exec.module import LxmertExec
from tests import tiny_models
from tests.commands import TINY_PARSER, TINY_SCENE_PARSER, Commands
from vqa_core.errors import InputError

PARSER = ["model=program_parser", *TINY_PARSER, "epochs=1"]
LXMERT = ["model=lxmert_exec", "epochs=1", "min_questions=0", "batch_size=240"]


@pytest.fixture
def fresh(toy, tmp_path):
    """Commands whose `runs` folder is empty, so that the newest run is one of the test's own."""
    return Commands(toy, tmp_path / "runs")


def described(commands, *options):
    """Evaluates, and returns the run's description."""
    return commands.read(commands.evaluate(*options), "run.json")


def test_a_trial_is_used_only_for_want_of_a_proper_run_and_then_flags_the_result(fresh, parser_run, tmp_path):
    larger = fresh.train(*PARSER, "limit=300")
    fresh.train(*PARSER, "trainer.max_steps=1")
    found = described(fresh, "method=symbolic")
    assert (found["config"]["programs"], found["partial"]) == (str(larger), True)
    moved = shutil.copy(larger / "model.ckpt", tmp_path / "moved.ckpt")
    assert described(fresh, "method=symbolic", f"programs={moved}")["partial"]
    proper = shutil.copytree(parser_run, fresh.runs / "older")
    for name, text in (("cut", '{"format": 2, "ki'), ("list", "[]"), ("odd", '{"format": 1, "finished": 3}')):
        (fresh.runs / name).mkdir()
        (fresh.runs / name / "run.json").write_text(text)
    found = described(fresh, "method=symbolic")
    assert (found["config"]["programs"], found["partial"]) == (str(proper), False)


def test_a_control_is_not_the_default_and_its_flag_is_inherited(fresh, capsys):
    proper = fresh.train(*LXMERT)
    control = fresh.train(*LXMERT, "data.shuffle_features=true")
    found = described(fresh, "method=lxmert_exec", "programs=gold")
    assert (found["config"]["checkpoint"], found["control"]) == (str(proper), False)
    run = fresh.evaluate("method=lxmert_exec", "programs=gold", f"checkpoint={control}")
    assert fresh.read(run, "run.json")["control"]
    assert all("Control: checkpoint=" in text for text in (capsys.readouterr().out, (run / "report.html").read_text()))


def test_a_toy_parser_flags_a_users_own_data(fresh, tmp_path):
    fresh.train(*PARSER, "+toy=true")
    (tmp_path / "q.csv").write_text("question,image\nIs there a cone?,a.jpg")
    assert described(fresh, "method=program_parser", "data=custom", f"data.root={tmp_path / 'q.csv'}")["toy"]


def test_evaluation_takes_the_scenes_of_the_training(fresh):
    fresh.train(*LXMERT)
    heads = [*TINY_SCENE_PARSER, "model.detector=regions", "epochs=1"]
    first = fresh.train(*heads)
    options = ["method=lxmert_exec", "programs=gold", "limit=4"]
    assert described(fresh, *options)["config"]["scenes"] == "regions"
    fresh.train(*LXMERT, f"scenes={first}")
    fresh.train(*heads)
    assert described(fresh, *options)["config"]["scenes"] == str(first / "model.ckpt")


def test_unfinished_zeroed_and_diverged_checkpoints_are_refused(fresh, lxmert_run, tmp_path, monkeypatch):
    step = LxmertExec.training_step

    def diverging_after_one_epoch(self, batch):
        loss = step(self, batch)
        return loss * torch.nan if self.current_epoch > 0 else loss

    monkeypatch.setattr(LxmertExec, "training_step", diverging_after_one_epoch)
    with pytest.raises(InputError, match="diverged"):
        fresh.train(*LXMERT, "epochs=3", f"out={tmp_path / 'run'}")
    content = bytearray((lxmert_run / "model.ckpt").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 400] = bytes(400)
    (tmp_path / "zeroed.ckpt").write_bytes(content)
    saved = torch.load(lxmert_run / "model.ckpt")
    saved["state_dict"]["model.nothing_found"].fill_(torch.nan)
    torch.save(saved, tmp_path / "nan.ckpt")
    shutil.copy(tmp_path / "run" / "model.ckpt", tmp_path / "moved.ckpt")
    for name, message in {
        "run": "did not finish",
        "moved.ckpt": "did not finish",
        "zeroed.ckpt": "damaged",
        "nan.ckpt": "NaN",
    }.items():
        with pytest.raises(InputError, match=message):
            fresh.evaluate("method=lxmert_exec", "programs=gold", f"checkpoint={tmp_path / name}")
    (tmp_path / "run" / "model.ckpt").write_bytes(content[:999])
    with pytest.raises(InputError, match=r"damaged.*Delete it to train from the start"):
        fresh.train(*LXMERT, "epochs=3", f"out={tmp_path / 'run'}")


def test_a_run_names_the_models_that_answered_and_no_others(commands, tiny_llm_options, server, capsys):
    vision = tiny_llm_options[1]
    run = commands.evaluate("method=direct", "limit=2", vision)
    texts = [capsys.readouterr().out, *((run / name).read_text() for name in ("run.json", "report.html"))]
    assert all(vision.partition("=")[2] in text and "SmolLM" not in text and "owl" not in text[:3000] for text in texts)
    found = described(commands, "method=codevqa", "scenes=gold", "limit=2", *server.options)
    assert found["models"] == ["mock"]
    assert "blip" not in json.dumps(found)
    with pytest.raises(InputError, match="no effect"):
        commands.evaluate("method=direct", "scenes=gold", vision)


def test_a_users_own_files_are_not_overwritten(commands, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html is not of a run"):
        commands.evaluate("method=symbolic", "programs=gold", "scenes=gold", f"out={tmp_path}")
    assert (tmp_path / "report.html").read_text() == "mine"


def test_compare_prints_no_terminal_escapes(commands, tmp_path):
    (tmp_path / "q.csv").write_text("id,question,image,answer\n\x1b[2J,Red\x1b]0;x\x07?,a.jpg,yes")
    path = tmp_path / "p.json"
    runs = []
    for answer in ("yes", "no"):
        path.write_text(json.dumps({"\x1b[2J": answer}))
        runs.append(
            commands.evaluate("method=predictions", "data=custom", f"data.root={tmp_path}", f"predictions={path}")
        )
    text = compare(list(map(str, runs)))
    assert "?[2J  Red?]0;x??" in text
    assert "\x1b" not in text


def test_a_fine_tuned_vision_model_is_named_once_and_goes_on_with_another_cache_size(fresh, tmp_path, capsys):
    training = ["model=vision", "epochs=1", "limit=4"]
    tuned = fresh.train(*training, f"vision.name={tiny_models.save_blip(tmp_path / 'blip')}")
    capsys.readouterr()
    fresh.evaluate("method=direct", f"vision.name={tuned}", "limit=2")
    assert f"models  vision.name={tuned}\n" in capsys.readouterr().out

    further = fresh.train(*training, f"init={tuned}", "vision.cache_gigabytes=0")
    config = fresh.read(further, "run.json")["config"]
    assert config["vision"] == config["model"]["vision"]
    assert config["vision"] == fresh.read(tuned, "run.json")["config"]["vision"] | {"cache_gigabytes": 0}
