import json

import pytest

from compvqa.commands.evaluate import evaluate
from compvqa.commands.train import train
from compvqa.pipeline.options import compose_settings, last_of_each
from tests import tiny_models
from tests.browser import CHROMIUM, Browser

TINY_PARSER = ["model.network.hidden_size=48", "model.network.embedding_size=48", "model.network.layers=1"]
TINY_SCENE_PARSER = [
    "model=scene_parser",
    "model.pretrained=false",
    "model.backbone.name=resnet10t",
    "model.backbone.stages=[1,2]",
    "model.backbone.frozen_stages=0",
    "model.backbone.width=16",
    "model.rcnn.side=64",
    "model.rcnn.proposals=24",
    "model.rcnn.feature_size=64",
    "model.graph.width=32",
    "model.graph.dropout=0.0",
    "model.graph.by_category=false",
    "detector_training.batch_size=4",
    "batch_size=8",
]


class Commands:
    """`train.py` and `eval.py` on one data folder, without starting a process for each."""

    def __init__(self, root, runs):
        self.root, self.runs = root, runs

    def settings(self, command, *arguments):
        common = [
            "data=gqa",
            f"data.root={self.root}",
            f"runs={self.runs}",
            "size=small",
            "logger=csv",
            "trainer.accelerator=cpu",
        ]
        return compose_settings(command, last_of_each([*common, *arguments]))

    def train(self, *arguments):
        return train(self.settings("train", *arguments))

    def evaluate(self, *arguments):
        return evaluate(self.settings("eval", *arguments))

    @staticmethod
    def read(folder, name):
        text = (folder / name).read_text()
        return [json.loads(line) for line in text.splitlines()] if name.endswith("l") else json.loads(text)


@pytest.fixture(scope="session")
def commands(toy, tmp_path_factory):
    return Commands(toy, tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    with browser.process:  # it ends when its pipes are closed
        yield browser


@pytest.fixture(scope="session")
def parser_run(commands):
    return commands.train("model=program_parser", *TINY_PARSER, "epochs=12", "batch_size=16", "model.lr=1e-2")


@pytest.fixture(scope="session")
def lxmert_run(commands):
    return commands.train("model=lxmert_exec", "epochs=2", "min_questions=0")


@pytest.fixture(scope="session")
def tiny_llm_options(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return [
        f"llm.name={tiny_models.save_llm(folder / 'llm')}",
        f"vision.name={tiny_models.save_blip(folder / 'blip')}",
        f"detector.name={folder / 'never needed'}",
        f"method.coder.examples.encoder.name={tiny_models.save_encoder(folder / 'encoder')}",
        "method.coder.examples.count=2",
        "method.coder.max_code_tokens=8",
    ]
