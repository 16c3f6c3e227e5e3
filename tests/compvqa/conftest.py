import json

import pytest

from compvqa.config import compose_config
from compvqa.evaluation import evaluate_method
from compvqa.training import train_model

TINY_PARSER = ["model.network.hidden_size=48", "model.network.embedding_size=48", "model.network.layers=1"]


class Commands:
    """`train.py` and `eval.py` on one data folder, without starting a process for each."""

    def __init__(self, root, runs):
        self.root, self.runs = root, runs

    def config(self, command, *arguments):
        common = ["data=gqa", f"data.root={self.root}", f"runs={self.runs}", "size=small", "logger=csv"]
        given = {argument.partition("=")[0]: argument for argument in (*common, *arguments)}
        return compose_config(command, [*given.values(), "trainer.accelerator=cpu"])

    def train(self, *arguments):
        return train_model(self.config("train", *arguments))

    def evaluate(self, *arguments):
        return evaluate_method(self.config("eval", *arguments))

    @staticmethod
    def read(folder, name):
        text = (folder / name).read_text()
        return [json.loads(line) for line in text.splitlines()] if name.endswith("l") else json.loads(text)


@pytest.fixture(scope="session")
def commands(toy, tmp_path_factory):
    return Commands(toy, tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="session")
def parser_run(commands):
    return commands.train("model=program_parser", *TINY_PARSER, "epochs=12", "batch_size=16", "model.lr=1e-2")


@pytest.fixture(scope="session")
def lxmert_run(commands):
    return commands.train("model=lxmert_exec", "epochs=2", "min_questions=0")
