import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings

from datamodules.toy import write_toy_set
from tests.browser import CHROMIUM, Browser

KEY = "example-key-0123456789"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache_and_no_credentials(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COMPVQA_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("NETRC", str(tmp_path_factory.mktemp("home") / "netrc"))
        patch.delenv("WANDB_API_KEY", raising=False)
        patch.delenv("WANDB_MODE", raising=False)
        yield


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A small toy set. Tests that change it work on a copy."""
    root = tmp_path_factory.mktemp("toy")
    write_toy_set(root, train_images=60, val_images=25, seed=1)
    return root


@pytest.fixture(scope="session")
def samples():
    """The folder of real GQA samples, which are not part of the project."""
    folder = Path(os.environ.get("COMPVQA_SAMPLES", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs real GQA samples: set COMPVQA_SAMPLES to their folder")
    return folder


class Mock(BaseHTTPRequestHandler):
    """Fails with the server's `faults` in turn, then gives its `reply`, or what its `habit` makes of a request."""

    def do_POST(self):
        server = self.server
        with server.lock:
            server.bodies.append(asked := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status = server.faults.pop(0) if server.faults else 200
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(0.01)
        choice = {"message": {"role": "assistant", "content": server.reply}, "text": server.reply}
        body = {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 5}}
        error = {"error": {"message": f"fault {status} for {self.headers['Authorization']}"}}
        if server.habit:
            status, body = _, error = server.habit(asked)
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
        mock.habit, mock.url = None, f"http://127.0.0.1:{mock.server_port}/v1"
        mock.options = ["llm=served", "llm.name=mock", f"llm.url={mock.url}"]
        mock.options += ["method.coder.examples.selection=fixed"]
        threading.Thread(target=mock.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture(scope="session")
def commands(toy, tmp_path_factory):
    from tests.commands import Commands  # the models' own tests need neither Hydra nor Lightning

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
    from tests.commands import TINY_PARSER

    return commands.train("model=program_parser", *TINY_PARSER, "epochs=12", "batch_size=16", "model.lr=1e-2")


@pytest.fixture(scope="session")
def lxmert_run(commands):
    return commands.train("model=lxmert_exec", "epochs=2", "min_questions=0")


@pytest.fixture(scope="session")
def tiny_llm_options(tmp_path_factory):
    from tests import tiny_models

    folder = tmp_path_factory.mktemp("models")
    return [
        f"llm.name={tiny_models.save_llm(folder / 'llm')}",
        f"vision.name={tiny_models.save_blip(folder / 'blip')}",
        f"detector.name={folder / 'never needed'}",
        f"method.coder.examples.encoder.name={tiny_models.save_encoder(folder / 'encoder')}",
        "method.coder.examples.count=2",
        "method.coder.max_code_tokens=8",
    ]
