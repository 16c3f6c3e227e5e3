import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from datamodules.tasks.answering import Answering
from vqa_core.errors import InputError
from vqa_core.question import Needs


class Mirror(BaseHTTPRequestHandler):
    """Serves `files`, with ranges. It hangs up after `most` bytes, and once `budget` is spent it sends nothing."""

    def do_GET(self):
        server, name = self.server, self.path[1:]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * server.takes_ranges
        server.asked.append((name, start))
        if name not in server.files:
            return self.send_error(404)
        rest = server.files[name][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(rest)))
        self.end_headers()
        sent = rest[: min(server.most, server.budget)]
        server.budget -= len(sent)
        self.wfile.write(sent)

    def log_message(self, *_):
        pass


def zipped(root, pattern, prefix=""):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path in root.glob(pattern):
            archive.write(path, prefix + path.name)
    return buffer.getvalue()


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("datamodules.storage.download.sleep", taken.append)
    return taken


@pytest.fixture
def mirror(toy, pauses):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.most, server.budget, server.takes_ranges = [], 10**9, 10**9, True
        server.files = {path.name: path.read_bytes() for path in toy.glob("*.txt")} | {
            "questions1.2.zip": zipped(toy, "*_questions.json"),
            "sceneGraphs.zip": zipped(toy, "*Graphs.json"),
            "images.zip": zipped(toy, "images/*", "images/"),
            "vg_gqa_obj36.zip": zipped(toy, "obj36.tsv", "vg_gqa_imgfeat/vg_gqa_"),
        }
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


def load(mirror, root, needs):
    reader = GQA(root, download=True, mirror=f"http://127.0.0.1:{mirror.server_port}/")
    return Answering(DataModule(reader), needs).evaluation_samples


def test_only_what_is_needed_is_fetched_once_and_its_size_is_told(mirror, tmp_path, caplog):
    caplog.set_level("INFO")
    for _ in range(2):
        assert load(mirror, tmp_path / "new", Needs.PHOTO)[0].photos[0].is_file()
    assert [name for name, _ in mirror.asked] == ["questions1.2.zip", "images.zip"]
    assert f"images.zip: {len(mirror.files['images.zip']) / 1e6:.1f} MB to go" in caplog.text
    assert load(mirror, tmp_path / "new", Needs.SCENE)[0].scene.objects
    assert [name for name, _ in mirror.asked[2:]] == ["vg_gqa_obj36.zip", "objects_vocab.txt", "attributes_vocab.txt"]


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_broken_download_leaves_nothing_in_place_and_resumes(mirror, toy, tmp_path, takes_ranges):
    mirror.most, mirror.budget = 30_000, 70_000
    with pytest.raises(InputError, match="Run the command again to resume"):
        load(mirror, tmp_path, Needs.TEXT_ONLY)
    assert [path.name for path in tmp_path.iterdir()] == [".downloads"]
    mirror.asked, mirror.most, mirror.budget, mirror.takes_ranges = [], 10**9, 10**9, takes_ranges
    load(mirror, tmp_path, Needs.TEXT_ONLY)
    assert mirror.asked == [("questions1.2.zip", 70_000 * takes_ranges)]
    assert (tmp_path / "val_balanced_questions.json").read_bytes() == (toy / "val_balanced_questions.json").read_bytes()


def test_tries_that_bring_nothing_are_ever_further_apart(mirror, pauses, tmp_path):
    mirror.budget = 100
    with pytest.raises(InputError, match="closed early"):
        load(mirror, tmp_path, Needs.TEXT_ONLY)
    assert pauses == [1, 2, 4, 8, 16]


def test_a_damaged_or_missing_archive_is_a_clear_error(mirror, tmp_path):
    mirror.files["questions1.2.zip"] = mirror.files["questions1.2.zip"].replace(b"imageId", b"imageID", 1)
    with pytest.raises(InputError, match="did not give a sound archive"):
        load(mirror, tmp_path, Needs.TEXT_ONLY)
    assert [path.name for path in tmp_path.iterdir()] == [".downloads"]
    del mirror.files["questions1.2.zip"]
    with pytest.raises(InputError, match="404"):
        load(mirror, tmp_path, Needs.TEXT_ONLY)
