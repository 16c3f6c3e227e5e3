"""Runs that are killed, and runs on two processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from resource import RLIMIT_FSIZE, setrlimit

import pytest
import torch

from compvqa.runs.records import Records
from lightning_modules.lxmert_exec.module import LxmertExec
from lightning_modules.symbolic import Symbolic
from tests.commands import TINY_PARSER, TINY_SCENE_PARSER
from vqa_core.errors import InputError

PROJECT = Path(__file__).parents[3]
SYMBOLIC = ["method=symbolic", "programs=gold", "scenes=gold", "batch_size=16"]


def interrupt(commands, monkeypatch, out, *options, after=3):
    """Evaluates, and dies in the middle of writing a batch."""
    step = Symbolic.predict_step
    calls = iter(range(after))

    def dying(self, batch):
        if next(calls, None) is None:
            raise MemoryError
        return step(self, batch)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Symbolic, "predict_step", dying)
        commands.evaluate(*SYMBOLIC, f"out={out}", *options)
    os.truncate(out / "records.jsonl", (out / "records.jsonl").stat().st_size - 50)


def test_a_killed_evaluation_resumes_and_ends_as_an_unbroken_one(commands, tmp_path, monkeypatch):
    unbroken = commands.evaluate(*SYMBOLIC)
    interrupt(commands, monkeypatch, tmp_path)
    interrupt(commands, monkeypatch, tmp_path, after=2)
    with pytest.raises(InputError, match=r"other options \(scenes\)"):
        commands.evaluate(*SYMBOLIC, "scenes=regions", f"out={tmp_path}")
    step = Symbolic.predict_step
    answered = []

    def noting_samples(self, batch):
        answered.extend(batch)
        return step(self, batch)

    monkeypatch.setattr(Symbolic, "predict_step", noting_samples)
    commands.evaluate(*SYMBOLIC, f"out={tmp_path}")
    assert len(answered) == 200 - 3 * 16
    for name in ("records.jsonl", "metrics.json", "predictions.json"):
        assert (tmp_path / name).read_bytes() == (unbroken / name).read_bytes()


def test_it_does_not_resume_with_changed_data(commands, toy, tmp_path, monkeypatch):
    root = shutil.copytree(toy, tmp_path / "data")
    interrupt(commands, monkeypatch, tmp_path / "run", f"data.root={root}")
    (root / "val_sceneGraphs.json").write_text((root / "val_sceneGraphs.json").read_text().replace("red", "tan"))
    with pytest.raises(InputError, match=r"before val_sceneGraphs\.json changed"):
        commands.evaluate(*SYMBOLIC, f"out={tmp_path / 'run'}", f"data.root={root}")


def test_two_jobs_never_share_a_folder(commands, tmp_path, monkeypatch):
    monkeypatch.setattr(Symbolic, "predict_step", lambda *_: commands.evaluate(*SYMBOLIC, f"out={tmp_path}"))
    with pytest.raises(InputError, match="Another job is running"):
        commands.evaluate(*SYMBOLIC, f"out={tmp_path}")


def test_a_killed_training_ends_with_the_weights_of_an_unbroken_one(commands, tmp_path, monkeypatch):
    options = ["model=lxmert_exec", "epochs=3", "limit=40", "batch_size=16", "min_questions=0"]
    unbroken = commands.train(*options)
    other_seed = commands.train(*options, "seed=1")
    step = LxmertExec.training_step
    epochs_seen = []

    def fail_once(self, batch):
        epochs_seen.append(self.current_epoch)
        if len(epochs_seen) == 5:
            raise MemoryError
        return step(self, batch)

    monkeypatch.setattr(LxmertExec, "training_step", fail_once)
    with pytest.raises(MemoryError):
        commands.train(*options, f"out={tmp_path}")
    with pytest.raises(InputError, match="results from other options"):
        commands.train(*options, f"out={tmp_path}", "seed=1")
    commands.train(*options, f"out={tmp_path}")
    assert epochs_seen == [0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2]
    ours, expected, other = (torch.load(run / "model.ckpt")["state_dict"] for run in (tmp_path, unbroken, other_seed))
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)
    assert not torch.equal(ours["model.nothing_found"], other["model.nothing_found"])
    with pytest.raises(InputError, match="holds a finished run"):
        commands.train(*options, f"out={tmp_path}")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved["state_dict"].pop("model.nothing_found"), "1 weights missing.*nothing_found"),
        (lambda saved: saved["hyper_parameters"]["answers"].reverse(), "other vocabularies"),
    ],
)
def test_a_checkpoint_loads_whole_or_not_at_all(commands, lxmert_run, tmp_path, change, message):
    saved = torch.load(lxmert_run / "model.ckpt")
    change(saved)
    torch.save(saved, tmp_path / "changed.ckpt")
    with pytest.raises(InputError, match=message):
        commands.evaluate("method=lxmert_exec", f"checkpoint={tmp_path / 'changed.ckpt'}", "programs=gold")


def command_line(commands, script, *options, devices=2):
    common = ["data=gqa", f"data.root={commands.root}", "size=small", "trainer.accelerator=cpu"]
    return [sys.executable, PROJECT / script, *common, f"trainer.devices={devices}", *options]


def on_two_processes(commands, folder, script, *options):
    """Returns the run's folder, having checked that there is one, with one W&B run."""
    folder.mkdir(exist_ok=True)
    done = subprocess.run(
        command_line(commands, script, *options), cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    (run,) = (folder / "runs").iterdir()
    assert done.stdout.count("Report:") == len(list(run.glob("wandb/offline-run-*"))) == 1
    assert [path.name for path in run.glob("records*")] == ["records.jsonl"]
    return run


def assert_same_results(commands, first, second):
    for name in ("records.jsonl", "metrics.json"):
        assert commands.read(first, name) == commands.read(second, name)


@pytest.mark.parametrize(
    ("model", "questions"),
    [
        (["model=lxmert_exec", "min_questions=0", "programs=builtin"], 7),
        (["model=program_parser", *TINY_PARSER], 1),
        (TINY_SCENE_PARSER, 9),
    ],
    ids=["lxmert_exec", "program_parser", "scene_parser"],
)
def test_training_on_two_processes_scores_as_one_process_does(commands, tmp_path, model, questions):
    shared = [f"limit={questions}", "batch_size=2"]
    run = on_two_processes(commands, tmp_path, "train.py", *model, *shared, "epochs=2")
    stage = model[0].partition("=")[2]
    inputs = ["programs=builtin", "scenes=regions"] if stage == "lxmert_exec" else []
    alone = commands.evaluate(f"method={stage}", f"checkpoint={run}", *shared, *inputs, "cache=false")
    assert_same_results(commands, run, alone)
    name = "val/images" if stage == "scene_parser" else "val/questions"
    logged = [row.split(",") for row in next(run.glob("logs/*/metrics.csv")).read_text().splitlines()]
    assert {row[logged[0].index(name)] for row in logged[1:]} == {"", f"{questions}.0"}


@pytest.mark.parametrize(("method", "questions"), [("lxmert_exec", 1), ("pyramidcoder", 7)])
def test_evaluation_on_two_processes_equals_one(
    commands, tmp_path, lxmert_run, parser_run, tiny_llm_options, method, questions
):
    own = (
        [f"checkpoint={lxmert_run}", f"programs={parser_run}", "scenes=regions"]
        if method == "lxmert_exec"
        else tiny_llm_options
    )
    options = [f"method={method}", f"limit={questions}", "batch_size=2", *own]
    runs = []
    for name, evaluate in (
        ("two", lambda: on_two_processes(commands, tmp_path / "two", "eval.py", *options)),
        ("one", lambda: commands.evaluate(*options)),
    ):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("COMPVQA_CACHE", str(tmp_path / f"cache of {name}"))
            runs.append(evaluate())
    for records in zip(*(commands.read(run, "records.jsonl") for run in runs), strict=True):
        assert {**records[0], "usage": None} == {**records[1], "usage": None}
    assert commands.read(runs[0], "metrics.json")["accuracy"] == commands.read(runs[1], "metrics.json")["accuracy"]


def test_two_processes_share_the_parsers_work_and_get_what_one_gets(commands, tmp_path, parser_run, monkeypatch):
    scenes = commands.train(*TINY_SCENE_PARSER, "limit=8", "epochs=1")
    options = ["method=symbolic", f"programs={parser_run}", f"scenes={scenes}", "data.split=train", "logger=csv"]
    cache = tmp_path / "cache"
    monkeypatch.setenv("COMPVQA_CACHE", str(cache))
    command = command_line(commands, "eval.py", *options, f"out={tmp_path / 'run'}")
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert len(list(cache.glob("shard-*.sizes"))) == 6
    assert not any(path.is_dir() for path in cache.glob("shard-*"))
    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path / "other cache"))
    assert_same_results(commands, tmp_path / "run", commands.evaluate(*options))


def test_two_killed_processes_resume_as_one(commands, tmp_path):
    options = [*SYMBOLIC[:-1], "batch_size=1", "data.split=train", f"out={tmp_path / 'run'}", "logger=csv"]
    with subprocess.Popen(command_line(commands, "eval.py", *options), start_new_session=True) as job:
        while not any(path.stat().st_size for path in tmp_path.glob("run/records-*.jsonl")) and job.poll() is None:
            time.sleep(0.002)
        os.killpg(job.pid, signal.SIGKILL)
    with Records(tmp_path / "run") as done:
        assert 0 < len(done) <= 480
    assert json.loads((tmp_path / "run" / "run.json").read_text())["finished"] is None
    assert_same_results(commands, commands.evaluate(*options), commands.evaluate(*options[:-2]))


def on_one_process(commands, script, *options, **popen):
    """Starts a script, and returns its process."""
    command = command_line(commands, script, "logger=csv", *options, devices=1)
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen)


def test_sigterm_saves_a_training_and_ends_it_with_an_error(commands, tmp_path):
    options = ["model=lxmert_exec", "min_questions=0", "batch_size=2", "epochs=1", "limit=300", f"out={tmp_path}"]
    options.append("data.workers=1")
    with on_one_process(commands, "train.py", *options, start_new_session=True) as job:
        while not list(tmp_path.glob("logs/*/metrics.csv")) and job.poll() is None:
            time.sleep(0.01)
        job.terminate()
        os.killpg(job.pid, signal.SIGTERM)  # as SLURM does, which reaches the data loader's worker too
        said = job.communicate(timeout=120)[1]
    assert job.returncode == 143
    assert "Stopped by SIGTERM" in said
    assert "Traceback" not in said
    assert 0 < torch.load(tmp_path / "model.ckpt")["global_step"] < 150
    assert commands.read(commands.train(*options), "run.json")["finished"]


def test_ctrl_c_does_not_wait_for_a_hung_server(commands, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        served = ["llm=served", "llm.name=x", f"llm.url=http://127.0.0.1:{hung.getsockname()[1]}/v1"]
        options = ["method=codevqa", "scenes=gold", "method.coder.examples.selection=fixed", f"out={tmp_path}"]
        hung.settimeout(120)
        with on_one_process(commands, "eval.py", *options, *served) as job, hung.accept()[0]:
            job.send_signal(signal.SIGINT)
            said = job.communicate(timeout=60)[1]
    assert job.returncode == 130
    assert "Stopped by SIGINT" in said
    assert "Traceback" not in said


@pytest.mark.parametrize("options", [["scenes=regions", "limit=1"], ["scenes=gold"]], ids=["cache", "run folder"])
def test_a_full_disk_ends_in_one_message_and_a_run_that_resumes(commands, tmp_path, monkeypatch, options):
    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path / "cache"))
    options = ["method=symbolic", "programs=gold", "batch_size=16", *options, f"out={tmp_path / 'run'}"]
    with on_one_process(
        commands, "eval.py", *options, preexec_fn=lambda: setrlimit(RLIMIT_FSIZE, (70_000,) * 2)
    ) as job:
        said = job.communicate()[1]
    assert job.returncode == 1
    assert said.count("Error: Cannot write to") == 1
    assert "Traceback" not in said
    assert commands.read(commands.evaluate(*options), "run.json")["finished"]
