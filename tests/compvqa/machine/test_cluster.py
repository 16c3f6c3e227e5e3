"""What a run meets on a cluster: SLURM, a log file for a terminal, a node without internet, a GPU that is too old."""

import json
import re
from itertools import count

import pytest
import torch
import wandb
from pytorch_lightning.plugins.environments import SLURMEnvironment

from compvqa.machine.cluster import prepare_gpu
from compvqa.machine.trainers import make_trainer
from tests.commands import TINY_PARSER
from vqa_core.errors import InputError
from vqa_core.io.progress import with_progress

SYMBOLIC = ["method=symbolic", "programs=gold", "scenes=gold", "limit=4"]


@pytest.fixture
def in_slurm_job(commands, monkeypatch):
    """Makes a trainer as the first task of a SLURM job would."""

    def trainer(tasks, devices):
        job = {"NTASKS": tasks, "NTASKS_PER_NODE": tasks, "JOB_NAME": "train", "JOB_ID": 7}
        first_task = {"PROCID": 0, "LOCALID": 0, "NODEID": 0}
        for name, value in (job | first_task).items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        return make_trainer(commands.settings("eval", *SYMBOLIC, f"trainer.devices={devices}"))

    return trainer


def test_a_job_of_one_task_starts_a_process_for_each_device(in_slurm_job):
    trainer = in_slurm_job(tasks=1, devices=2)
    assert trainer.world_size == 2
    assert not trainer.strategy.cluster_environment.creates_processes_externally


def test_a_job_of_several_tasks_needs_one_for_each_device(in_slurm_job):
    assert isinstance(in_slurm_job(tasks=2, devices=2).strategy.cluster_environment, SLURMEnvironment)
    with pytest.raises(InputError, match="has 2 tasks, and the trainer has 4 devices"):
        in_slurm_job(tasks=2, devices=4)


def test_a_torch_that_cannot_use_the_gpu_is_explained(commands, monkeypatch):
    def too_old(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040).")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", too_old)
    with pytest.raises(InputError, match=r"(?s)driver on your system is too old.*CUDA 12\.6"):
        make_trainer(commands.settings("eval", *SYMBOLIC, "trainer.accelerator=auto"))


def test_cudnns_attention_is_turned_off():
    torch.backends.cuda.enable_cudnn_sdp(True)
    prepare_gpu(torch.device("cpu"))
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_log_file_gets_a_line_for_each_tenth_and_each_minute(monkeypatch, capsys):
    clock = [0]
    monkeypatch.setattr("vqa_core.io.progress.monotonic", lambda: clock[0])
    for total in (100, None):
        for _ in with_progress(range(100), "Work", total, "things"):
            clock[0] += 1
    lines = capsys.readouterr().err.splitlines()
    assert lines[2] == "Work: 30% (30 of 100 things), 00:30 so far, 01:10 left"
    assert lines[9:] == [
        "Work: 100% (100 of 100 things), 01:40 so far",
        "Work: 60 things, 01:00 so far",
        "Work: 100 things, 01:40 so far",
    ]


def test_training_evaluation_and_parsers_write_plain_lines(commands, monkeypatch, capsys):
    monkeypatch.setattr("vqa_core.io.progress.monotonic", count(step=5).__next__)
    run = commands.train("model=program_parser", *TINY_PARSER, "epochs=2", "limit=8", "batch_size=2")
    commands.evaluate(*SYMBOLIC, f"programs={run}")
    written = "".join(capsys.readouterr())
    assert re.search(r"^Epoch 2 of 2: 50% \(2 of 4 batches\), .* left, train/loss \d", written, re.MULTILINE)
    assert re.search(r"^Epoch 1 of 2: 100%.*val/function_accuracy \d", written, re.MULTILINE)
    assert all(f"\n{start}" in written for start in ("Validating: 25%", "Evaluating: 75%", "Programs: 100%"))
    assert "\r" not in written


def test_wandb_goes_on_offline_when_it_cannot_be_reached(commands, monkeypatch, caplog):
    real_init = wandb.init

    def init(**options):
        if options.get("mode") != "offline":
            raise wandb.errors.CommError("Timed out.")
        return real_init(**options)

    monkeypatch.setattr(wandb, "init", init)
    monkeypatch.setattr("compvqa.tracking.wandb_run.has_wandb_credentials", lambda: True)
    run = commands.evaluate(*SYMBOLIC, "logger=wandb")
    assert json.loads((run / "run.json").read_text())["finished"]
    assert len(list(run.glob("wandb/offline-run-*"))) == 1
    assert "cannot be reached, so it runs offline: Timed out." in caplog.text
