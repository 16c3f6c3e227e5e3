"""No default scores a model on what it was trained on."""

import json
import shutil

import pytest

from compvqa.config.options import compose_settings
from compvqa.runs.exposure import exposures, with_unseen_split
from compvqa.runs.inputs import Inputs
from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from datamodules.splits import Split
from datamodules.vqav2 import VQAv2
from lightning_modules.lxmert_exec import initialization
from tests import tiny_models
from vqa_core.errors import InputError

VAL = "val_balanced_questions.json"


@pytest.fixture
def with_testdev(toy, tmp_path):
    """Half of val's photos are testdev's."""
    root = shutil.copytree(toy, tmp_path / "gqa")
    questions = json.loads((root / VAL).read_text())
    for split, parity in (("val", 0), ("testdev", 1)):
        kept = {key: question for key, question in questions.items() if int(question["imageId"]) % 2 == parity}
        (root / f"{split}_balanced_questions.json").write_text(json.dumps(kept))
    return root


@pytest.fixture
def stock(tmp_path):
    """A tiny LXMERT under the published model's name."""
    return tiny_models.save_lxmert(tmp_path / "lxmert-base-uncased")


def test_pretrained_lxmert_trains_on_val_too_and_is_scored_on_testdev(commands, with_testdev, stock, capsys):
    data = [f"data.root={with_testdev}"]
    options = [f"model.pretrained={stock}", "model.architecture=null", "min_questions=0", "trainer.max_steps=1"]
    run = commands.train("model=lxmert_exec", *options, *data, "data.train_on_val=true")
    described = commands.read(run, "run.json")
    assert (described["config"]["data"]["split"], described["seen"]) == ("testdev", [])
    assert described["trained_on"]["also"] == {"gqa": ["val"]}

    evaluation = ["method=lxmert_exec", f"checkpoint={run / 'model.ckpt'}", "programs=gold", "limit=4", *data]
    assert commands.read(commands.evaluate(*evaluation), "run.json")["config"]["data"]["split"] == "testdev"
    named = commands.evaluate(*evaluation, "data.split=val")
    assert len(commands.read(named, "run.json")["seen"]) == 4
    assert "was trained on this split" in capsys.readouterr().out
    assert "too high" in (named / "report.html").read_text()


@pytest.mark.parametrize(("split", "flags"), [("testdev", 1), ("val", 0)])
def test_the_builtin_parser_is_flagged_on_testdev(commands, with_testdev, split, flags):
    options = ["method=symbolic", "programs=builtin", "scenes=regions", f"data.root={with_testdev}", "limit=4"]
    seen = commands.read(commands.evaluate(*options, f"data.split={split}"), "run.json")["seen"]
    assert len([cause for cause in seen if "wording of GQA's testdev" in cause]) == flags


@pytest.mark.parametrize(("split", "splits"), [("testdev", ("train", "val")), ("val", ("train",))])
def test_val_is_trained_on_unless_it_is_evaluated(with_testdev, split, splits):
    ids = DataModule(GQA(with_testdev), split=split, train_on_val=True).training.questions.ids()
    assert ids == [key for name in splits for key in json.loads((with_testdev / VAL.replace("val", name)).read_text())]


def test_without_a_clean_split_the_default_stops(commands, toy, tmp_path):
    settings = commands.settings("train", "model=lxmert_exec", "size=full")
    with pytest.raises(InputError, match=r"pretrained on GQA val.*name data\.split"):
        with_unseen_split(settings, GQA(toy), Inputs())
    questions = json.loads((toy / VAL).read_text())  # a sample of testdev under val's name
    (tmp_path / VAL).write_text(json.dumps({k: q | {"imageId": f"n{q['imageId']}"} for k, q in questions.items()}))
    assert exposures(with_unseen_split(settings, GQA(tmp_path), Inputs()), GQA(tmp_path), Inputs()) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [("method=symbolic programs=gold scenes=regions", "region files"), ("method=direct vision=blip", "blip-vqa")],
)
def test_a_model_that_has_seen_vals_photos_gets_testdev_or_a_flag(commands, toy, with_testdev, options, cause):
    settings = commands.settings("eval", *options.split())
    assert with_unseen_split(settings, GQA(with_testdev), Inputs()).data["split"] == "testdev"
    (exposure,) = exposures(with_unseen_split(settings, GQA(toy), Inputs()), GQA(toy), Inputs())
    assert cause in exposure.cause


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ("vision=blip", None),
        ("size=small", 0),
        ("size=small data.split=val", 0),
        ("size=full", 0),
        ("vision=blip data.split=val", 1),
    ],
)
def test_blip_is_scored_on_vqav2_val_only_by_name(tmp_path, options, seen):
    questions = [{"question_id": 1, "image_id": 1, "question": "Why?"}]
    (tmp_path / "v2_OpenEnded_mscoco_val2014_questions.json").write_text(json.dumps({"questions": questions}))
    annotations = [{"question_id": 1, "answers": [{"answer": "so"}]}]
    (tmp_path / "v2_mscoco_val2014_annotations.json").write_text(json.dumps({"annotations": annotations}))
    settings = compose_settings("eval", ["method=direct", "data=vqav2", f"data.root={tmp_path}", *options.split()])
    if seen is None:
        with pytest.raises(InputError, match="Use vision=vlm"):
            with_unseen_split(settings, VQAv2(tmp_path), Inputs())
    else:
        assert len(exposures(with_unseen_split(settings, VQAv2(tmp_path), Inputs()), VQAv2(tmp_path), Inputs())) == seen


def test_the_published_model_starts_from_its_answer_head(commands, stock, monkeypatch, caplog):
    def fetch(url, folder):
        rows = tiny_models.lxmert_config().num_qa_labels
        (folder / url.rpartition("/")[2]).write_text(
            json.dumps([{"ans": "yes"}, *({"ans": f"{n}"} for n in range(rows - 1))])
        )

    monkeypatch.setattr(initialization, "PUBLISHED", str(stock))
    monkeypatch.setattr(initialization, "fetch", fetch)
    caplog.set_level("INFO")
    options = [f"model.pretrained={stock}", "model.architecture=null", "min_questions=0", "trainer.max_steps=1"]
    commands.train("model=lxmert_exec", *options, "model.pretrained_answers=auto", "data.split=val", "limit=64")
    assert "1 of" in caplog.text
    assert "start from their pretrained rows" in caplog.text


def test_adding_testdevs_regions_converts_no_other_file_again(with_testdev):
    before = Split(GQA(with_testdev), "train").file_regions.path
    (table,) = with_testdev.glob("*obj36.tsv")
    shutil.copy(table, with_testdev / "gqa_testdev_obj36.tsv")
    stores = [Split(GQA(with_testdev), name).file_regions.path for name in ("train", "val", "testdev")]
    assert stores[:2] == [before, before]
    assert stores[2] != before


@pytest.mark.parametrize(
    ("kind", "options", "is_flagged"),
    [
        ("eval", "method=hybrid size=full", True),
        ("train", "model=scene_parser size=small", True),
        ("train", "model=scene_parser size=full", False),
    ],
)
def test_owl_is_flagged_on_val_where_it_is_used_and_moves_no_split(commands, with_testdev, kind, options, is_flagged):
    reader = GQA(with_testdev)
    settings = with_unseen_split(commands.settings(kind, *options.split()), reader, Inputs())
    assert settings.data["split"] == "val"
    assert ["owl" in each.cause for each in exposures(settings, reader, Inputs())] == ([True] if is_flagged else [])
