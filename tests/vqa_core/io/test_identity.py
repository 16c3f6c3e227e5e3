import os
import sys
from importlib import import_module

import pytest

from vqa_core.io import identity

FILES = {
    "own_model.py": "def answer(): from own_folder import helper; from own_lazy import VALUE; open('own.toml')",
    "own_folder/helper.py": "WORD = 1",
    "own_lazy.py": "raise SystemExit",
    "own.toml": "word = 1",
    "unnamed.toml": "word = 1",
}


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    os.utime(path, (1e9, 1e9))  # a file that is newer than the process would count as unknown code


def fresh_digest():
    identity._read.cache_clear()
    try:
        return identity.code_digest(import_module("own_model").answer)
    finally:
        sys.modules.pop("own_model")
        sys.modules.pop("own_folder", None)


@pytest.mark.parametrize(
    ("edited", "counts"),
    [("own_folder/helper.py", True), ("own_lazy.py", True), ("own.toml", True), ("unnamed.toml", False)],
)
def test_a_digest_covers_imports_and_named_files_without_running_them(tmp_path, monkeypatch, edited, counts):
    for name, text in FILES.items():
        write(tmp_path / name, text)
    monkeypatch.syspath_prepend(tmp_path)
    before = fresh_digest()
    assert fresh_digest() == before
    write(tmp_path / edited, "other = 2")
    assert (fresh_digest() != before) == counts
