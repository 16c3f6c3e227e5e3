"""What release 0.5 stored. `tests/fixtures/release-0.5` is its work on a file of 20 questions about ten pictures, and
on the toy set of `release-0.3/data`."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest
import torch

import compvqa
from compvqa.commands.compare import compare
from compvqa.commands.results import results
from compvqa.runs.records import Records
from compvqa.runs.resuming import is_finished
from datamodules.storage.prepared import Questions
from datamodules.storage.table import Table
from tests.commands import Commands
from vqa_core.errors import InputError
from vqa_core.question import Question

FIXTURES = Path(__file__).parents[2] / "fixtures"
OWN = ["data=custom", "data.root=own/questions.csv"]
VISION = ["vision._target_=stubs.Optimist", "vision.name=optimist"]
DETECTOR = ["detector._target_=stubs.CupFinder", "detector.name=cup-finder"]
URL = "http://127.0.0.1:18799/v1"
SERVED = [
    "method=codevqa",
    "limit=3",
    "method.coder.examples.selection=fixed",
    *("llm=served", "llm.name=writes", f"llm.url={URL}"),
    *("vision=served", "vision.name=sees", f"vision.url={URL}"),
]


def fingerprint_of_release(path):
    """Release 0.5 knew a file by its place, size and time. This must not follow changes to the product's own."""
    stat = path.stat()
    return sha256(repr([(str(path.resolve()), stat.st_size, stat.st_mtime_ns)]).encode()).hexdigest()[:16]


@pytest.fixture
def old(tmp_path, monkeypatch):
    """Commands in a copy, with places and fingerprints as if release 0.5 had worked there."""
    copy = shutil.copytree(FIXTURES / "release-0.5", tmp_path / "copy")
    shutil.copytree(FIXTURES / "release-0.3" / "data", copy / "data")
    monkeypatch.chdir(copy)
    monkeypatch.syspath_prepend(FIXTURES / "release-0.5")
    monkeypatch.setenv("COMPVQA_CACHE", "cache")
    for path in Path().glob("*/run.json"):
        description = json.loads(path.read_text().replace("/example", str(copy)))
        files = {"regions": copy / "data/obj36.tsv"} | {file.name: file for file in copy.glob("[do]*/*.*")}
        noted = description["data_fingerprints"]
        noted |= {name: fingerprint_of_release(files[name]) for name in noted.keys() & files.keys()}
        path.write_text(json.dumps(description))
    for reply in json.loads(Path("photo_keys.json").read_text()):
        key = reply["key"].replace("FINGERPRINT", fingerprint_of_release(Path(reply["photo"])))
        name = sha256(key.encode()).hexdigest()
        Path("cache/replies-v1", name[:2]).mkdir(exist_ok=True)
        Path(reply["file"]).rename(Path("cache/replies-v1", name[:2], name[2:32]))
    return Commands("data", ".")


def test_checkpoints_give_the_programs_and_answers_that_they_gave(old):
    run = old.evaluate("method=lxmert_exec", "checkpoint=lxmert_exec", "programs=program_parser", "scenes=scene_parser")
    for now, then in zip(*(old.read(folder, "records.jsonl") for folder in (run, Path("evaluation"))), strict=True):
        assert all(now[key] == then[key] for key in ("question_id", "answer", "program"))


def test_a_killed_training_resumes(old, caplog):
    caplog.set_level("INFO")
    sizes = ["hidden_size=8", "intermediate_size=8", "max_position_embeddings=32"]
    options = ["model=lxmert_exec", "min_questions=0", "epochs=2", "batch_size=16", "out=killed_training"]
    run = old.train(*options, *(f"+size.lxmert_exec.architecture.{size}" for size in sizes))
    assert "at step 2" in caplog.text
    ours, theirs = (torch.load(folder / "model.ckpt")["state_dict"] for folder in (run, Path("lxmert_exec")))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)  # the executor selects a few other regions than it did


def test_a_killed_evaluation_is_finished_with_todays_answers_and_loses_none(old):
    options = ["method=hybrid", *OWN, *VISION, *DETECTOR, "batch_size=4"]
    before = Path("killed_evaluation/records.jsonl").read_bytes()
    resumed = old.evaluate(*options, "out=killed_evaluation")
    assert old.read(resumed, "records.jsonl") == old.read(old.evaluate(*options), "records.jsonl")
    assert (resumed / "earlier-records.jsonl").read_bytes() == before


def test_a_finished_run_counts_in_a_sweep_until_its_data_changes(old):
    settings = old.settings("eval", "method=direct", *OWN, *VISION, "out=direct")
    assert is_finished(settings)
    Path("own/questions.csv").write_text("image,question\nphotos/1.png,Why?")
    with pytest.raises(InputError, match=r"from before questions\.csv changed"):
        is_finished(settings)


@pytest.mark.parametrize("change", ["none", "extended", "moved"])
def test_a_checkpoint_without_a_record_of_its_photos_is_scored_on_those_that_it_held_out(old, change):
    file = Path("own/questions.csv")
    if change == "extended":
        file.write_text(file.read_text() + "new,photos/11.png,Is there a cat?,no,select: cat -> exist: ?,existence\n")
    if change == "moved":
        file = Path(shutil.move("own", "elsewhere"), file.name)
    run = old.evaluate("method=program_parser", "checkpoint=own_parser", "data=custom", f"data.root={file}")
    now, then = ([r["question_id"] for r in old.read(path, "records.jsonl")] for path in (run, Path("own_parser")))
    assert now == then
    assert len(now) == 4


def test_such_a_checkpoint_is_flagged_where_nothing_tells_what_it_saw(old):
    shutil.copy("own_parser/model.ckpt", "alone.ckpt")
    runs = [
        old.evaluate("method=program_parser", f"checkpoint={name}", *OWN) for name in ("alone.ckpt", "program_parser")
    ]
    unknown, on_other_data = (old.read(run, "run.json")["seen"] for run in runs)
    assert "alone.ckpt has no record of the photos" in unknown[0]
    assert on_other_data == []


def test_a_killed_training_on_a_users_file_does_not_resume_on_another_split(old):
    description = old.read(Path("own_parser"), "run.json")
    Path("own_parser/run.json").write_text(json.dumps(description | {"finished": None}))
    sizes = [f"model.network.{size}" for size in ("hidden_size=8", "embedding_size=8", "layers=1")]
    with pytest.raises(InputError, match="init=own_parser"):
        old.train("model=program_parser", *sizes, "model.lr=2e-2", "batch_size=16", "epochs=2", *OWN, "out=own_parser")


def test_hybrids_records_keep_their_weighing(old):
    with Records(Path("hybrid")) as finished, Records(Path("killed_evaluation")) as killed:
        assert (len(finished), len(killed)) == (20, 8)
        assert all(record == finished[key] for key, record in killed.items())
        record = finished["c1"]
    assert (record.decided_by, record.weighing.kind) == ("vision", "attribute")
    assert list(record.weighing.evidence["red"]) == [0.05209, 0, 0]


def test_run_folders_are_compared_and_tabulated(old):
    result = compvqa.compare("direct", "hybrid").difference
    assert (result.before, result.after, len(result.fixed)) == (30, 55, 5)
    compare(["direct", "hybrid", "out=compare.html"])
    assert "Is there a dog?" in Path("compare.html").read_text()
    table = results(["."])
    assert all(f"| {method} |" in table for method in ("codevqa", "direct", "hybrid", "lxmert_exec", "scene_parser"))


def test_a_servers_replies_are_not_asked_for_again(old, monkeypatch):
    monkeypatch.setattr("models.runtime.server.Server.complete", lambda *_, **__: pytest.fail("asked again"))
    run = old.evaluate(*SERVED, *OWN, *DETECTOR)
    assert old.read(run, "metrics.json")["cached_replies"] == 3
    assert [record["answer"] for record in old.read(run, "records.jsonl")] == ["red"] * 3
    shutil.move("own", "elsewhere")  # the replies now go by the photos' contents
    run = old.evaluate(*SERVED, "data=custom", "data.root=elsewhere/questions.csv", *DETECTOR)
    assert [record["answer"] for record in old.read(run, "records.jsonl")] == ["red"] * 3


def test_the_prepared_table_of_a_users_file_opens(old):
    (folder,) = Path("cache").glob("custom-questions-v1-*/")
    questions = Questions(Table(folder, Question))
    assert (len(questions), len(questions.summary.image_ids)) == (20, 10)
    assert (questions[0].text, questions[0].answer, questions[0].category) == ("What color is the cup?", "red", "color")
