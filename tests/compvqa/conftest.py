import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from compvqa.commands.evaluate import evaluate
from compvqa.commands.train import train
from compvqa.pipeline.options import compose_settings, last_of_each
from tests import tiny_models

KEY = "example-key-0123456789"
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


class Mock(BaseHTTPRequestHandler):
    """Fails with the server's `faults` in turn, then gives its `reply`."""

    def do_POST(self):
        server = self.server
        with server.lock:
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status = server.faults.pop(0) if server.faults else 200
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(0.01)
        choice = {"message": {"role": "assistant", "content": server.reply}, "text": server.reply}
        body = {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 5}}
        error = {"error": {"message": f"fault {status} for {self.headers['Authorization']}"}}
        with server.lock:
            server.busy -= 1
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body if status == 200 else error).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("LLM_API_KEY", KEY)
    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Mock) as mock:
        mock.lock, mock.bodies, mock.faults, mock.busy, mock.most_busy = threading.Lock(), [], [], 0, 0
        mock.reply = "Sure!\n```python\nanswer = 'yes'\n```"
        mock.options = ["llm=served", "llm.name=mock", f"llm.url=http://127.0.0.1:{mock.server_port}/v1"]
        mock.options += ["method.coder.examples.selection=fixed"]
        threading.Thread(target=mock.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield mock
        mock.shutdown()
