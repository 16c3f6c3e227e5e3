"""Lightning's own means, set from the config."""

import csv
import json

import pytest
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch.optim.optimizer import register_optimizer_step_post_hook

from compvqa.machine.trainers import make_trainer
from lightning_modules.lxmert_exec.module import LxmertExec
from tests.commands import TINY_PARSER, TINY_SCENE_PARSER
from tests.lightning_modules.interruptions import fail_one_step
from vqa_core.errors import InputError

LXMERT = ["model=lxmert_exec", "min_questions=0", "batch_size=16"]


def logged(run, name):
    rows = (row for path in sorted(run.glob("logs/*/metrics.csv")) for row in csv.DictReader(path.open()))
    return [float(row[name]) for row in rows if row.get(name)]


def weights(path):
    return torch.load(path)["state_dict"]


@pytest.mark.parametrize("model", [LXMERT, ["model=program_parser", *TINY_PARSER], TINY_SCENE_PARSER], ids=str)
def test_fast_dev_run_takes_one_step_and_is_partial(commands, model):
    steps = []
    with register_optimizer_step_post_hook(lambda optimizer, *_: steps.append(type(optimizer).__name__)):
        run = commands.train(*model, "+trainer.fast_dev_run=true")
    assert steps.count("AdamW") == 1 and commands.read(run, "run.json")["partial"]


def test_the_optimiser_and_the_schedule_are_chosen_and_their_curves_are_shown(commands):
    kinds = set()
    options = [
        "optimizer=sgd",
        "scheduler=cosine",
        "scheduler.warmup=0.25",
        "model.lr=0.1",
        "trainer.log_every_n_steps=1",
    ]
    with register_optimizer_step_post_hook(lambda optimizer, *_: kinds.add(type(optimizer))):
        run = commands.train(*LXMERT, *options, "limit=32", "epochs=2")
    assert kinds == {torch.optim.SGD}
    assert logged(run, "lr") == pytest.approx([0.1, 0.1, 0.075, 0.025])
    assert len(logged(run, "val/loss")) == 2
    page = (run / "report.html").read_text()
    assert all(f"<figcaption>{name} " in page for name in ("lr", "train/loss", "val/loss", "val/accuracy"))


def test_it_stops_early_and_keeps_the_best_checkpoint_beside_the_last(commands):
    # The lowest loss is the last, so to "maximise" it keeps the first epoch and stops after the third.
    options = ["callbacks=early_stopping", "callbacks.early_stopping.patience=2", "monitor=val/loss", "epochs=9"]
    run = commands.train("model=program_parser", *TINY_PARSER, *options, "model.lr=1e-2", "batch_size=16")
    scores = logged(run, "val/function_accuracy")
    best = commands.evaluate("method=program_parser", f"checkpoint={run / 'best.ckpt'}")
    found = [commands.read(each, "metrics.json")["function_accuracy"] for each in (best, run)]
    assert len(scores) == 3 and scores[0] < scores[2] and found == pytest.approx([scores[0], scores[2]], abs=1e-3)


def test_a_given_strategy_is_kept(commands):
    given = ["++trainer.strategy={_target_:pytorch_lightning.strategies.DDPStrategy,static_graph:true}"]
    strategy = make_trainer(commands.settings("train", *LXMERT, "trainer.devices=2", *given)).strategy
    assert isinstance(strategy, DDPStrategy) and strategy._ddp_kwargs == {"static_graph": True}


@pytest.mark.parametrize(("model", "killed_at"), [(LXMERT, 2), (LXMERT, 5), (["data.workers=1", *LXMERT], 6)], ids=str)
def test_a_training_resumes_inside_an_epoch_and_ends_as_an_unbroken_one(
    commands, tmp_path, monkeypatch, model, killed_at
):
    options = [*model, "epochs=3", "limit=48"] + (["model.feature_dropout=0"] if "data.workers=1" in model else [])
    unbroken = commands.train(*options)
    steps = fail_one_step(monkeypatch, LxmertExec, nth=killed_at)
    with pytest.raises(MemoryError):
        commands.train(*options, f"out={tmp_path}")
    commands.train(*options, f"out={tmp_path}")
    assert steps == sorted([*range(9), killed_at - 1])
    torch.testing.assert_close(weights(tmp_path / "model.ckpt"), weights(unbroken / "model.ckpt"), rtol=0, atol=0)


@pytest.mark.parametrize("model", ["program_parser", "lxmert_exec"])
def test_init_starts_from_a_runs_weights_and_architecture(commands, parser_run, lxmert_run, model):
    start = parser_run if model == "program_parser" else lxmert_run
    options = [f"model={model}", f"init={start}", "epochs=1", *(["min_questions=0"] if start is lxmert_run else [])]
    run = commands.train(*options, "model.lr=0")
    torch.testing.assert_close(weights(run / "model.ckpt"), weights(start / "model.ckpt"))
    before, after = (commands.read(each, "run.json")["config"]["model"] for each in (start, run))
    assert after == before | {"lr": 0}
    with pytest.raises(InputError, match="has no effect with init"):
        commands.train(*options, "recurrence=gated" if start is lxmert_run else "model.network.layers=3")


def test_a_parser_is_fine_tuned_on_a_users_own_questions(commands, parser_run, tmp_path):
    things = ["cone", "cube", "ball", "star", "ring"] * 4
    rows = [
        f"Spot any {name} hereabouts?,{n}.jpg,select: {name} -> filter: nearby -> exist"
        for n, name in enumerate(things)
    ]
    (tmp_path / "mine.csv").write_text("\n".join(["question,image,program", *rows]))
    data = ["data=custom", f"data.root={tmp_path / 'mine.csv'}"]
    run = commands.train("model=program_parser", f"init={parser_run}", *data, "epochs=40", "model.lr=2e-2")
    before = commands.evaluate("method=program_parser", f"checkpoint={parser_run}", *data, "data.split=val")
    scores = [commands.read(each, "metrics.json") for each in (before, run)]
    assert [(each["questions"], each["program_accuracy"]) for each in scores] == [(2, 0), (2, 100)]


def test_wandb_runs_have_a_name_a_group_and_tags_and_a_crash_shows_as_failed(commands, monkeypatch):
    import wandb

    seen, finish = [], wandb.Run.finish

    def note(run, exit_code=None, **options):
        seen.append((run.name, run.group, run.tags, exit_code))
        finish(run, exit_code, **options)

    monkeypatch.setattr(wandb.Run, "finish", note)
    monkeypatch.setattr(LxmertExec, "training_step", lambda *_: json.loads("crash"))
    with pytest.raises(json.JSONDecodeError):
        commands.train(
            *LXMERT, "logger=wandb", "logger.wandb.name=a", "logger.wandb.group=2027", "logger.wandb.tags=[x,1]"
        )
    assert seen == [("a", "2027", ("x", "1"), 1)]
