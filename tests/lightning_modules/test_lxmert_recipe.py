"""LXMERT's published loss and best epoch, and its answers to questions with choices."""

from dataclasses import replace
from math import log

import pytest
import torch

from compvqa.machine.signals import Stopped
from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from lightning_modules.lxmert_exec.module import LxmertExec
from models.lxmert.losses import answer_loss, answer_probabilities

SHORT = ["model=lxmert_exec", "epochs=3", "limit=8", "min_questions=0"]


def test_the_binary_loss_is_summed_over_the_answers():
    logits = torch.tensor([[0.5, 0.2, 0.1], [0.9, 0.6, 0.5]]).logit()
    expected = -(log(0.5 * 0.8 * 0.9) + log(0.1 * 0.6 * 0.5)) / 2
    assert float(answer_loss("binary", logits, torch.tensor([0, 1]))) == pytest.approx(expected)
    assert answer_probabilities("binary", logits)[1].tolist() == pytest.approx([0.45, 0.3, 0.25])


def test_the_full_size_follows_the_published_recipe(commands):
    options = commands.settings("train", "model=lxmert_exec", "size=full").module.options
    assert (options["loss"], options["keep_best"]) == ("binary", True)


def test_the_best_epoch_is_kept_across_a_kill(commands, tmp_path, monkeypatch):
    weights, kills = {}, [2]

    def validated(self):
        if self.current_epoch in kills:
            kills.clear()
            raise Stopped
        weights[self.current_epoch] = self.model.nothing_found.detach().clone()
        self.log("val/accuracy", [10.0, 30.0, 20.0][self.current_epoch])

    monkeypatch.setattr(LxmertExec, "on_validation_epoch_end", validated)
    options = [*SHORT, "model.loss=binary", "model.keep_best=true", f"out={tmp_path}"]
    with pytest.raises(Stopped):
        commands.train(*options)
    commands.train(*options)
    kept = LxmertExec.load(tmp_path / "model.ckpt")
    assert [torch.equal(kept.model.nothing_found, weights[epoch]) for epoch in range(3)] == [False, True, False]
    assert kept.hparams["loss"] == "binary"
    assert commands.read(tmp_path, "run.json")["best_epoch"] == 2


def test_a_training_of_an_earlier_release_resumes_with_its_softmax(lxmert_run):
    saved = torch.load(lxmert_run / "model.ckpt")
    del saved["hyper_parameters"]["loss"]
    module = LxmertExec.load(lxmert_run / "model.ckpt", loss="binary")
    module.on_load_checkpoint(saved)
    assert module.hparams["loss"] == "softmax"


def test_it_keeps_to_a_samples_choices(toy, lxmert_run):
    module = LxmertExec.load(lxmert_run / "model.ckpt", restrict_answers=False).eval()
    samples = DataModule(GQA(toy)).task(module).evaluation_samples
    sample = next(samples[index] for index in range(len(samples)) if samples[index].text.startswith("What"))
    choices = [("yes", "no"), ("No", "maybe"), ("maybe", "never")]
    with torch.no_grad():
        both, one, none = module.predict_step(module.collate([replace(sample, choices=each) for each in choices]))
    assert both.answer in ("yes", "no")
    assert 0.5 <= both.confidence < 1
    assert (one.answer, one.confidence) == ("No", None)
    assert (none.answer, none.status) == (None, "undecidable")
