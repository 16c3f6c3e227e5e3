"""Runs the commands without starting a process for each."""

import json

from compvqa.config.options import compose_settings
from compvqa.config.overrides import last_of_each
from compvqa.runs.evaluation import evaluate
from compvqa.runs.training import train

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
