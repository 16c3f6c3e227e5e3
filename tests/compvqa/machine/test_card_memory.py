"""Batches follow the card's memory, and the recipe stays."""

from itertools import chain, repeat

import pytest
import torch
from lightning_utilities import apply_to_collection
from pytorch_lightning import LightningModule
from pytorch_lightning.core import hooks

from compvqa.machine import memory
from compvqa.runs import fitting
from lightning_modules.lxmert_exec.module import LxmertExec
from lightning_modules.scene_parser.detector_training import DetectorTraining
from lightning_modules.symbolic import Symbolic
from tests.commands import TINY_SCENE_PARSER
from vqa_core.errors import InputError

LXMERT = ["model=lxmert_exec", "min_questions=0", "batch_size=12", "limit=36", "epochs=1", "optimizer=sgd"]
LXMERT += ["model.lr=0.1", "model.feature_dropout=0", "size.lxmert_exec.architecture.hidden_dropout_prob=0"]
SYMBOLIC = ["method=symbolic", "programs=gold", "scenes=gold", "batch_size=16", "limit=40"]


def have_card(monkeypatch, gigabytes):
    monkeypatch.setattr(memory, "card_bytes", lambda _: gigabytes * 1e9)


def watch_steps(monkeypatch, kind, size_of, failing_at=None):
    """Returns a list that gets each training batch's size. The step numbered `failing_at` runs out of memory."""
    step = kind.training_step
    sizes = []

    def watched(self, batch):
        sizes.append(size_of(batch))
        if len(sizes) == failing_at:
            raise torch.OutOfMemoryError
        return step(self, batch)

    monkeypatch.setattr(kind, "training_step", watched)
    return sizes


def test_a_small_card_trains_the_same_weights_in_parts_and_resumes_on_a_large_one(commands, tmp_path, monkeypatch):
    whole = commands.train(*LXMERT)
    monkeypatch.setattr(memory, "RESERVED", 0)
    monkeypatch.setattr(fitting, "LEAST_SECONDS", 0)
    monkeypatch.setattr(fitting, "SAVING_SHARE", 1e9)
    sizes = watch_steps(monkeypatch, LxmertExec, lambda batch: len(batch.records), failing_at=5)
    have_card(monkeypatch, 0.045)  # too small for half of the batch
    with pytest.raises(InputError, match=r"out of memory.*batch_size.*trainer\.accumulate_grad_batches"):
        commands.train(*LXMERT, f"out={tmp_path}")
    have_card(monkeypatch, 80)
    commands.train(*LXMERT, f"out={tmp_path}")
    assert sizes == [4] * (5 + 6)
    ours, theirs = (torch.load(run / "model.ckpt") for run in (tmp_path, whole))
    assert ours["global_step"] == theirs["global_step"] == 3
    torch.testing.assert_close(ours["state_dict"], theirs["state_dict"])


@pytest.mark.parametrize(("options", "size"), [([], 1), (["trainer.accumulate_grad_batches=1"], 4)])
def test_a_detectors_batch_is_split_unless_the_user_accumulates(commands, monkeypatch, options, size):
    sizes = watch_steps(monkeypatch, DetectorTraining, lambda batch: len(batch.ids))
    have_card(monkeypatch, 1)
    commands.train(*TINY_SCENE_PARSER, "limit=4", "epochs=1", *options)
    assert sizes == [size] * (4 // size)


def test_an_evaluation_halves_its_batches_and_gives_the_same_answers(commands, monkeypatch):
    whole = commands.evaluate(*SYMBOLIC)
    step = Symbolic.predict_step
    rooms = chain([16], repeat(5))  # for how many samples each batch in turn has memory

    def limited(self, batch):
        if len(batch) > next(rooms):
            raise torch.OutOfMemoryError
        return step(self, batch)

    monkeypatch.setattr(Symbolic, "predict_step", limited)
    assert commands.read(commands.evaluate(*SYMBOLIC), "records.jsonl") == commands.read(whole, "records.jsonl")
    rooms = repeat(0)
    with pytest.raises(InputError, match=r"out of memory.*trainer\.accelerator=cpu or size=small"):
        commands.evaluate(*SYMBOLIC)


@pytest.mark.parametrize("model", [LXMERT, ["model=program_parser"], TINY_SCENE_PARSER], ids=lambda each: each[0])
def test_no_float64_goes_to_the_device(commands, monkeypatch, model):
    """Apple's GPUs have none."""
    types = set()

    def note_type(tensor):
        types.add(tensor.dtype)
        return tensor

    def move(batch, device):
        return apply_to_collection(batch, torch.Tensor, note_type)

    monkeypatch.setattr(hooks, "move_data_to_device", move)
    monkeypatch.setattr(
        LightningModule, "teardown", lambda module, stage: move([*module.buffers(), *module.parameters()], None)
    )
    commands.train(*model, "limit=4", "epochs=1")
    assert torch.float32 in types
    assert torch.float64 not in types
