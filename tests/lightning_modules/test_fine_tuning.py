"""`train.py model=vision`, and its run as `vision.name`."""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers
from peft import AutoPeftModel
from PIL import Image
from safetensors.torch import load_file, save_file

import compvqa
from datamodules.tasks.fine_tuning import SamplesByPhoto
from lightning_modules.vision.fine_tuning import VisionFineTuning
from models.vision.blip import Blip
from tests import tiny_models
from tests.lightning_modules.interruptions import fail_one_step
from tests.lightning_modules.test_training import logged, weights
from vqa_core.errors import InputError
from vqa_core.question import Question

BINS = {"ab": (220, 30, 30), "c": (30, 30, 220)}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {"blip": tiny_models.save_blip(folder / "blip"), "vlm": tiny_models.save_vlm(folder / "vlm", "qwen3_vl")}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Reddish pictures go to one bin and bluish ones to the other."""
    folder, rng, rows = tmp_path_factory.mktemp("bins"), random.Random(0), []
    for number, answer in enumerate([*BINS] * 15):
        Image.new("RGB", (64, 64), tuple(v + rng.randint(-20, 20) for v in BINS[answer])).save(folder / f"{number}.png")
        rows.append((f"{number}.png", "Bin?", answer))
    with (folder / "bins.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "question", "answer"), *rows])
    return folder / "bins.csv"


@pytest.fixture(scope="module")
def data(table):
    return ["data=custom", f"data.root={table}"]


@pytest.fixture(scope="module")
def quick(models, data):
    return ["model=vision", f"vision.name={models['blip']}", *data, "epochs=1", "batch_size=8"]


@pytest.fixture(scope="module")
def blip_run(commands, quick):
    return commands.train(*quick, "epochs=15", "model.lr=2e-2", "callbacks=best")


def answers(commands, run):
    return [(record["question_id"], record["answer"]) for record in commands.read(run, "records.jsonl")]


def confidences(commands, run):
    return [record["confidence"] for record in commands.read(run, "records.jsonl")]


def test_it_learns_a_rule_and_serves_only_unseen_photos_from_wherever_it_is_moved(commands, blip_run, data, tmp_path):
    assert commands.read(blip_run, "metrics.json")["accuracy"] == 100
    moved = shutil.copytree(blip_run, tmp_path / "moved")
    served = commands.evaluate("method=direct", f"vision.name={moved}", "size=full", *data)
    assert answers(commands, served) == answers(commands, blip_run)
    assert confidences(commands, served) == pytest.approx(confidences(commands, blip_run), abs=1e-3)
    assert f"seen by vision.name={moved}" in commands.read(served, "run.json")["left_out"]

    whole = commands.evaluate("method=direct", f"vision.name={moved}", *data, "data.split=custom")
    assert commands.read(whole, "run.json")["seen"][0].startswith(f"vision.name={moved} has seen")


def test_ask_takes_the_run_and_its_best_checkpoint(blip_run, table):
    for name in (blip_run, blip_run / "best.ckpt"):
        assert compvqa.ask(table.with_name("0.png"), "Bin?", "method=direct", f"vision.name={name}").answer == "ab"
    last, best = (load_file(folder / "adapter_model.safetensors") for folder in (blip_run, blip_run / "best"))
    assert any(not torch.equal(last[name], best[name]) for name in last)


def test_peft_alone_loads_the_run(blip_run, table):
    model, processor = AutoPeftModel.from_pretrained(blip_run), transformers.AutoProcessor.from_pretrained(blip_run)
    for photo, answer in zip(("0.png", "1.png"), BINS, strict=True):
        inputs = processor(Image.open(table.with_name(photo)), "Bin?", return_tensors="pt")
        assert processor.decode(model.generate(**inputs, max_new_tokens=5)[0, 1:], skip_special_tokens=True) == answer


def test_a_checkpoint_holds_the_adapter_alone_and_loads(blip_run):
    saved = weights(blip_run / "model.ckpt")
    assert all("lora_" in name for name in saved)
    torch.testing.assert_close(VisionFineTuning.load(blip_run / "model.ckpt").state_dict(), saved)


@pytest.mark.parametrize("damage", ["renamed", "missing", "resized", "cut", "gone"])
def test_an_adapter_that_does_not_fit_is_an_error(blip_run, tmp_path, damage):
    path = shutil.copytree(blip_run, tmp_path / "run") / "adapter_model.safetensors"
    adapter = load_file(path)
    first = min(adapter)
    changed = {
        "renamed": {name.replace("text_encoder", "encoder"): value for name, value in adapter.items()},
        "missing": {name: value for name, value in adapter.items() if name != first},
        "resized": adapter | {first: torch.zeros(3, 3)},
    }
    content = path.read_bytes()
    path.unlink()
    if damage == "cut":
        path.write_bytes(content[:200])
    elif damage != "gone":
        save_file(changed[damage], path)
    with pytest.raises(InputError, match=r"does not fit|lacks the adapter's weights"):
        _ = Blip(str(path.parent)).model


def test_an_adapter_needs_the_very_weights_that_it_was_trained_on(commands, quick, models, tmp_path):
    base = shutil.copytree(models["blip"], tmp_path / "base")
    run = commands.train(*quick, f"vision.name={base}")
    tiny_models.save_blip(base, text_layers=2)
    with pytest.raises(InputError, match="has other weights now"):
        Blip(str(run))


def test_a_model_of_the_hub_is_loaded_at_the_revision_of_the_training(commands, quick, models, monkeypatch):
    asked = []

    def from_hub(loader, name, revision=None, **options):
        asked.append(revision)
        loaded = loader.from_pretrained(models["blip"], **options)
        if isinstance(loaded, tuple):
            loaded[0].name_or_path = name
        return loaded

    monkeypatch.setattr("models.runtime.hub._from_hub", from_hub)
    monkeypatch.setattr("models.vision.tunable.downloaded_revision", lambda _: "first")
    run = commands.train(*quick, "vision.name=lab/blip")
    assert commands.read(run, "adapter_config.json")["revision"] == "first"
    monkeypatch.setattr("models.vision.tunable.downloaded_revision", lambda _: "second")
    asked.clear()
    served = Blip(str(run))
    _ = served.model, served.processor
    assert asked == ["first", "first"]


@pytest.mark.filterwarnings("ignore:Passing `min_pixels`")
@pytest.mark.parametrize("tune", ["lora", "full"])
def test_a_chat_model_is_served_with_the_processor_options_of_its_training(commands, models, data, tune):
    pixels = "+vision.processor.min_pixels"
    options = ["vision=vlm", f"vision.name={models['vlm']}", f"{pixels}=16384", f"tune={tune}", "model.lr=1e-2"]
    run = commands.train("model=vision", *options, *data, "epochs=4", "batch_size=8")
    served = commands.evaluate("method=direct", f"vision.name={run}", *data)
    assert answers(commands, served) == answers(commands, run)
    assert confidences(commands, served) == pytest.approx(confidences(commands, run), abs=1e-3)
    assert logged(run, "val/loss")[-1] < logged(run, "val/loss")[0]
    assert transformers.AutoProcessor.from_pretrained(run).image_processor.size["shortest_edge"] == 16384
    with pytest.raises(InputError, match=r"is not how .* was trained"):
        commands.evaluate("method=direct", f"vision.name={run}", f"{pixels}=1024", *data)
    with pytest.raises(InputError, match="was trained with vision=vlm"):
        commands.evaluate("method=direct", "vision=blip", f"vision.name={run}", *data)


def test_training_asks_what_answering_asks(commands, quick, table, monkeypatch):
    texts = ["The cup is red.", "What is it? Answer the question using a single word or phrase."]
    rows = [f"{photo}.png,{text},yes,{split}" for photo, split in enumerate(("train", "val")) for text in texts]
    table.with_name("worded.csv").write_text("\n".join(["image,question,answer,split", *rows]))
    asked, tokenize = {True: set(), False: set()}, Blip._token_ids

    def note(self, texts):
        asked[torch.is_grad_enabled()] |= {text for text in texts if text != "yes" and text != "no"}
        return tokenize(self, texts)

    monkeypatch.setattr(Blip, "_token_ids", note)
    commands.train(*quick, f"data.root={table.with_name('worded.csv')}")
    assert asked[True] == asked[False] == {"is the cup red?", "what is it?"}


def test_an_evaluation_inherits_the_runs_flags(commands, quick, data):
    run = commands.train(*quick, "limit=8")
    served = commands.evaluate("method=direct_constrained", f"vision.name={run}", *data)
    assert commands.read(served, "run.json")["partial"]
    assert f"vision.name={run}" in (served / "report.html").read_text()


def test_a_run_has_seen_what_its_base_model_has(commands, quick, models, tmp_path):
    base = shutil.copytree(models["blip"], tmp_path / "blip-vqa-tiny")
    run = commands.train(*quick, f"vision.name={base}")
    described = commands.read(commands.evaluate("method=direct", f"vision.name={run}", "limit=2"), "run.json")
    assert str(base) in described["pretrained"] and "blip-vqa-tiny was trained on" in described["seen"][0]


def test_it_resumes_inside_an_epoch_and_ends_as_an_unbroken_one(commands, models, tmp_path, monkeypatch):
    options = ["model=vision", f"vision.name={models['blip']}", "limit=24", "batch_size=8", "lora.lora_dropout=0.1"]
    options += ["epochs=2"]
    unbroken = commands.train(*options)
    steps = fail_one_step(monkeypatch, VisionFineTuning, nth=5)
    with pytest.raises(MemoryError):
        commands.train(*options, f"out={tmp_path}")
    with pytest.raises(InputError, match="finished run of train"):
        commands.evaluate("method=direct", f"vision.name={tmp_path}")
    commands.train(*options, f"out={tmp_path}")
    assert steps == [0, 1, 2, 3, 4, 4, 5]
    ours, theirs = (load_file(run / "adapter_model.safetensors") for run in (tmp_path, unbroken))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_init_goes_on_from_a_run_with_its_model(commands, blip_run, data):
    options = ["model=vision", f"init={blip_run}", *data, "epochs=1"]
    run = commands.train(*options, "model.lr=0", "size=full")
    torch.testing.assert_close(weights(run / "model.ckpt"), weights(blip_run / "model.ckpt"))
    with pytest.raises(InputError, match="has no effect with init"):
        commands.train(*options, "lora.r=2")


def test_two_processes_train_one_adapter(commands, quick, tmp_path):
    options = [*quick, "size=small", "logger=csv", "trainer.accelerator=cpu", "trainer.devices=2", "model.lr=1e-2"]
    project = Path(compvqa.__file__).parents[1]
    command = [sys.executable, project / "train.py", *options, f"out={tmp_path}"]
    finished = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(project)})
    assert not finished.returncode, finished.stderr
    served = commands.evaluate("method=direct", f"vision.name={tmp_path}", *quick[2:4], "batch_size=2")
    assert confidences(commands, served) == pytest.approx(confidences(commands, tmp_path), abs=1e-3)
    assert answers(commands, served) == answers(commands, tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["tune=full", "lora.r=4"], "'lora.r' has no effect"),
        (["tune=half"], "tune"),
        (["+lora.use_dorra=true"], "Did you mean 'use_dora'"),
        (["lora.r=0"], "peft refuses"),
        (["lora.target_modules=[query,qkv]"], "'qkv', which matches no layer to train. To adapt the image encoder"),
        (["vision=served"], "needs the model's weights"),
        (["vision.device=cpu"], "has no effect"),
        (["vision.name=RUN"], "init=RUN"),
    ],
)
def test_bad_options_are_refused(commands, quick, blip_run, options, message):
    with pytest.raises(InputError, match=message):
        commands.train(*quick, *(option.replace("RUN", str(blip_run)) for option in options))


def test_an_unreadable_photo_and_a_missing_answer_are_passed_over(commands, quick, table, caplog):
    table.with_name("broken.png").write_bytes(table.with_name("0.png").read_bytes()[:60])
    rows = ["broken.png,Bin?,c,train", "0.png,Bin?,ab,train", "1.png,Bin?,,train", "2.png,Bin?,ab,val"]
    table.with_name("faulty.csv").write_text("\n".join(["image,question,answer,split", *rows]))
    run = commands.train(*quick, f"data.root={table.with_name('faulty.csv')}", "batch_size=1")
    assert "Nothing is learned from its questions" in caplog.text and "1 training questions that" in caplog.text
    assert json.loads((run / "run.json").read_text())["finished"]


def test_a_small_set_gets_more_epochs(commands, models, data, monkeypatch):
    monkeypatch.setattr("lightning_modules.vision.fine_tuning.LEAST_STEPS", 3)
    options = ["model=vision", f"vision.name={models['blip']}", *data]
    assert [len(logged(commands.train(*options, f"batch_size={size}"), "val/loss")) for size in (32, 8)] == [3, 2]


def test_an_epoch_has_each_question_once_in_small_groups_about_one_photo():
    questions = [Question(str(number), str(number % 25), "Who?") for number in range(400)]
    samples = SamplesByPhoto(questions, True, group_size=4)
    order = samples.shuffled(0).tolist()
    assert sorted(order) == list(range(400)) and order != samples.shuffled(1).tolist()
    groups = [{index % 25 for index in order[start : start + 4]} for start in range(0, 400, 4)]
    assert all(len(group) == 1 for group in groups)
    assert len(Counter(min(group) for group in groups[:12])) > 6
