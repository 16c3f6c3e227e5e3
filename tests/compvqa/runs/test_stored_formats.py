"""What release 0.3 stored. `tests/fixtures/release-0.3` is its work on a toy set of six pictures."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import compvqa
from compvqa.commands.diagnose import diagnose
from compvqa.commands.results import results
from compvqa.config.settings import Settings
from compvqa.runs.description import describe
from datamodules.gqa import GQA
from datamodules.splits import Split
from datamodules.storage.prepared import Questions
from datamodules.storage.region_store import RegionStore
from datamodules.storage.table import Table
from tests.commands import Commands
from vqa_core.io.cache import fingerprint_by_time
from vqa_core.question import Question
from vqa_core.scene import Scene

STORED = Path(__file__).parents[2] / "fixtures" / "release-0.3"
SYMBOLIC = ["method=symbolic", "programs=program_parser", "scenes=regions", "batch_size=4"]


@pytest.fixture
def old(tmp_path, monkeypatch):
    """Commands in a copy. Fingerprints rest on a file's place and time, so those are as if it had been made here."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    monkeypatch.setenv("COMPVQA_CACHE", "cache")
    files = {"regions": "data/obj36.tsv", "programs": "program_parser/model.ckpt"}
    for path in Path().glob("killed_*/run.json"):
        description = json.loads(path.read_text())
        noted = description["data_fingerprints"]
        noted |= {name: fingerprint_by_time([Path(files.get(name, f"data/{name}"))]) for name in noted}
        path.write_text(json.dumps(description))
    return Commands("data", ".")


def test_checkpoints_give_the_records_that_they_gave(old):
    run = old.evaluate("method=lxmert_exec", "checkpoint=lxmert_exec", "programs=program_parser", "scenes=scene_parser")
    for now, then in zip(*(old.read(folder, "records.jsonl") for folder in (run, Path("evaluation"))), strict=True):
        assert all(now[key] == then[key] for key in ("question_id", "answer", "program"))
        assert now["status"].replace("missing", "undecidable") == then["status"]


def test_a_killed_evaluation_is_finished_with_todays_answers(old):
    before = Path("killed_evaluation/records.jsonl").read_bytes()
    run = old.evaluate(*SYMBOLIC, "out=killed_evaluation")
    assert old.read(run, "records.jsonl") == old.read(old.evaluate(*SYMBOLIC), "records.jsonl")
    assert (run / "earlier-records.jsonl").read_bytes() == before


def test_a_killed_training_resumes(old, caplog):
    caplog.set_level("INFO")
    sizes = ["hidden_size=8", "intermediate_size=8", "max_position_embeddings=32"]
    options = [f"+size.lxmert_exec.architecture.{size}" for size in sizes]
    run = old.train(
        "model=lxmert_exec", "min_questions=0", "epochs=2", "batch_size=16", *options, "out=killed_training"
    )
    assert "at step 2" in caplog.text
    ours, theirs = (torch.load(folder / "model.ckpt")["state_dict"] for folder in (run, Path("lxmert_exec")))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)  # the executor selects a few other regions than it did


def test_run_folders_are_compared_diagnosed_and_tabulated(old):
    assert compvqa.compare("codevqa", "direct").fixed == []
    assert "gold programs and scenes  100.0" in diagnose(["symbolic"])
    assert "| codevqa |" in results(["."])
    for name in ("codevqa", "direct"):
        module = Settings.of("eval", describe(Path(name))["config"]).module.build()
        assert hasattr(module, "coder") == (name == "codevqa")


def test_a_servers_replies_are_not_asked_for_again(old):
    server = ["llm=served", "llm.name=mock", "llm.url=http://127.0.0.1:18799/v1", "llm.retries=0"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("models.llm.served.ServedLLM.reply", lambda *_: pytest.fail("asked again"))
        run = old.evaluate("method=codevqa", "scenes=gold", "limit=3", "method.coder.examples.selection=fixed", *server)
    assert old.read(run, "metrics.json")["cached_replies"] == 3
    assert old.read(run, "predictions.json") == old.read(Path("codevqa"), "predictions.json")


def test_prepared_tables_and_the_region_store_open(old):
    split = Split(GQA("data"), "val")
    tables = [Questions(Table(folder, Question)) for folder in Path("cache").glob("gqa-questions-v1-*/")]
    assert list(split.questions) in [list(table) for table in tables]
    graphs = [Table(folder, Scene) for folder in STORED.glob("cache/graphs-v1-*")]
    assert [table["2000000"].objects for table in graphs if "2000000" in table] == [split.graphs["2000000"].objects]
    stored = RegionStore(next(STORED.glob("cache/regions-v1-*.h5"))).regions("2000001")
    assert (stored.features == split.file_regions.regions("2000001").features).all()
