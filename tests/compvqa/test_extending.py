"""The examples of docs/extending.md, from a folder of the user's own, and Hydra's flags."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image
from pytorch_lightning import Trainer
from torchmetrics import Metric

import compvqa
from compvqa.commands.results import results
from compvqa.config.options import compose_settings
from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from lightning_modules.lxmert_exec.module import LxmertExec
from tests.commands import TINY_SCENE_PARSER
from vqa_core.errors import InputError

PROJECT = Path(__file__).parents[2]
SUBCLASS = """
from lightning_modules.lxmert_exec.module import LxmertExec
from msgspec.structs import replace

class Loud(LxmertExec):
    def predict_step(self, batch):
        return [replace(record, answer=record.answer.upper()) for record in super().predict_step(batch)]
"""


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """The working folder, with every file that the page shows."""
    for text in re.findall(r"```(?:python|yaml|toml)\n(.*?)```", (PROJECT / "docs/extending.md").read_text(), re.S):
        path = tmp_path / re.search(r"^# ([\w/]+\.\w+)$", text, re.M)[1]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def installed(command, *arguments):
    """Runs one of the package's console scripts, and returns its output."""
    done = subprocess.run(
        [Path(sys.executable).with_name(command), *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_method_of_ones_own_is_swept_over_seeds_on_one_sample(own_folder, commands):
    options = ["--config-dir", "conf", "-m", "method=largest", "scenes=gold,regions", "seed=1,2"]
    options += ["limit=40", "logger=csv", "data=gqa", f"data.root={commands.root}", "out=sweep"]
    installed("compvqa-eval", *options)
    runs = sorted(own_folder.glob("sweep/*"))
    assert [commands.read(run, "run.json")["stage"] for run in runs] == ["largest"] * 4
    assert len({str([r["question_id"] for r in commands.read(run, "records.jsonl")]) for run in runs}) == 1
    assert installed("compvqa-eval", *options).count("is finished already") == 4
    scores = commands.read(runs[0], "metrics.json")
    accuracy = f"{scores['accuracy']:.2f} ± {scores['standard_errors']['accuracy']:.2f} (sd 0.00)"
    assert results(["sweep"]).splitlines()[:3:2] == [
        "| method | scenes | runs | photos | accuracy | flags |",
        f"| largest | gold | 2 | {scores['photos']} | {accuracy} | partial |",
    ]
    assert "_target_: largest.Largest" in installed("compvqa-eval", "-cd", "conf", "method=largest", "--cfg", "job")


def test_a_variant_carries_its_own_name(own_folder):
    (own_folder / "conf/method/mine.yaml").write_text("# @package _global_\ndefaults: [codevqa, _self_]")
    assert compose_settings("eval", ["--config-dir=conf", "method=mine"]).name == "mine"


def test_a_data_set_and_a_vision_model_of_ones_own(own_folder, commands, parser_run):
    shutil.copytree(commands.root / "images", own_folder / "images")
    shutil.copy(commands.root / "val_sceneGraphs.json", own_folder)
    (own_folder / "val.txt").write_text("2000000 / When is it? / day\n2000001 / Is there a cone? / night")
    options = ["--config-dir=conf", "data=quiz", "data.root=."]
    run = commands.evaluate(*options, "method=direct", "vision=day_or_night")
    assert commands.read(run, "metrics.json")["accuracy"] == 50
    assert commands.read(run, "run.json")["config"]["dataset"] == "quiz"
    run = commands.evaluate(*options, "method=symbolic", f"programs={parser_run}", "scenes=gold")
    assert commands.read(run, "records.jsonl")[1]["program"][0] == {"operation": "select", "argument": "cone"}
    asker = compvqa.Asker("--config-dir=conf", method="direct", vision="day_or_night")
    assert asker("images/2000000.jpg", "When?").answer == "day"


def test_a_tool_reaches_the_prompt_the_sandbox_and_the_trace(own_folder, commands, server):
    server.reply = "answer = brightness(crop(img, [0, 0, 96, 192])) > 0.3"
    options = ["tools=[brightness.brightness]", "method.coder.examples.file=examples.toml", *server.options]
    (record,) = commands.read(commands.evaluate("method=codevqa", "limit=1", *options), "records.jsonl")
    first, example, _ = (message["content"] for message in server.bodies[0]["messages"])
    assert "# brightness(image): Returns how bright" in first
    assert example == "answer = brightness(img) < 0.3"
    step = record["trace"][1]
    assert (record["answer"], step["action"], step["marks"][0]["box"]) == ("yes", "brightness()", [0, 0, 0.5, 1])
    with pytest.raises(InputError, match="needs a `plan`"):
        commands.evaluate("method=cot", *options)
    with pytest.raises(InputError, match=r"Cannot import the tool brightness\.darkness"):
        commands.evaluate("method=codevqa", "tools=[brightness.darkness]", *server.options)


def test_the_notebook(own_folder):
    names = runpy.run_path("notebook.py")
    assert names["scores"]["test/accuracy"] > 70
    assert names["scores"]["test/questions"] == 80
    assert sum(map(len, names["batches_of_records"])) == 80
    assert {"val/loss", "val/function_accuracy", "lr"} <= names["trainer"].callback_metrics.keys()
    assert isinstance(names["parser"].metrics, Metric)


@pytest.mark.parametrize(
    "options", [["model=lxmert_exec", "min_questions=0"], TINY_SCENE_PARSER], ids=["lxmert", "scenes"]
)
def test_a_plain_trainer_scores_as_the_command_does(own_folder, commands, options):
    data = DataModule(GQA(commands.root), limit=12)
    module = commands.settings("train", *options).module.build(data=data)
    pretraining = module.pretraining(data)
    if pretraining:
        Trainer(max_epochs=1, accelerator="cpu").fit(pretraining[1])
    trainer = Trainer(max_epochs=1, accelerator="cpu")
    trainer.fit(module, data)
    (scores,) = trainer.validate(module, data)
    path = trainer.checkpoint_callback.best_model_path
    gold = ["programs=gold", "scenes=regions"] if module.answers_questions else []
    run = commands.evaluate(options[0].replace("model", "method"), f"checkpoint={path}", "limit=12", *gold)
    name = "accuracy" if module.answers_questions else "predcls_recall@20"
    assert scores[f"val/{name}"] == pytest.approx(commands.read(run, "metrics.json")[name], abs=1e-4)
    assert scores["val/loss"] > 0
    torch.testing.assert_close(type(module).load_from_checkpoint(path).state_dict(), module.state_dict())


def test_a_subclasss_checkpoint_loads_as_that_subclass(own_folder, commands):
    (own_folder / "loud.py").write_text(SUBCLASS)
    (own_folder / "conf/model").mkdir()
    config = "# @package _global_\ndefaults: [lxmert_exec, _self_]\nmodel: {_target_: loud.Loud.for_data}"
    (own_folder / "conf/model/loud.yaml").write_text(config)
    run = commands.train("--config-dir=conf", "model=loud", "epochs=1", "limit=8", "min_questions=0")
    del sys.modules["loud"]
    again = commands.evaluate("method=lxmert_exec", f"checkpoint={run}", "programs=gold", "scenes=regions", "limit=8")
    assert all(record["answer"].isupper() for record in commands.read(again, "records.jsonl"))
    saved = torch.load(run / "model.ckpt")
    saved["compvqa"]["module"] = "this"  # of the standard library, and it prints when it is imported
    torch.save(saved, "other.ckpt")
    with pytest.raises(InputError, match=r"holds this\.Loud"):
        LxmertExec.load("other.ckpt")
    assert "this" not in sys.modules


def test_a_detector_scorers_and_an_operation_of_ones_own(own_folder):
    photo = Image.new("RGB", (100, 100), "gray")
    for box, color in [((5, 10, 35, 40), "red"), ((50, 70, 60, 80), "#300"), ((70, 20, 80, 30), "green")]:
        photo.paste(color, box)
    photo.save("fruit.png")
    options = ["--config-dir", "conf", "size=small", "vision=day_or_night", "detector=fruit"]
    options += ["attribute_scorers=[predicates.ripeness]", "relation_scorers=[predicates.alignment]"]
    asker = compvqa.Asker(*options, "operations=[predicates.largest]")
    for question, expected in [
        ("How many tomatoes are there?", "2"),
        ("Is the largest tomato ripe?", "yes"),
        ("Is the lime ripe?", "no"),
        ("Is the lime aligned with the largest tomato?", "yes"),
        ("Is the lime aligned with the smallest tomato?", "no"),
    ]:
        record = asker("fruit.png", question).record
        assert (record.answer, record.decided_by in ("program", "both")) == (expected, True), question
        assert ("largest" in [step.action for step in record.trace]) == ("largest" in question)
