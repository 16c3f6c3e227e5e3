"""The README's commands make chains: one on a user's own file, and one on GQA."""

import re
from pathlib import Path

import pytest

from compvqa.config.options import compose_settings

README = (Path(__file__).parents[2] / "README.md").read_text()
BLOCKS = re.findall(r"```\n(.*?)```", README, re.DOTALL)


@pytest.mark.parametrize("data", ["data=custom", "data=gqa"])
def test_each_run_is_used_and_the_compared_runs_have_the_same_questions(data):
    (block,) = (each for each in BLOCKS if data in each)
    compared = set(map(Path, re.search(r"compvqa compare (.*)", block)[1].split()))
    made = set()
    used = set()
    samples = set()
    for kind, options in re.findall(r"^python (train|eval)\.py (.*)$", block, re.MULTILINE):
        settings = compose_settings(kind, options.split())
        used |= {Path(name) for name in settings.named.values() if name and "/" in name}
        assert used <= made
        made.add(settings.out)
        if kind == "eval":
            assert "data.split" in settings.given  # or each method may move to another
        if kind == "eval" or settings.out in compared:
            samples.add(tuple(settings.data[key] for key in ("split", "limit", "seed")))
    assert used | compared == made
    assert len(samples) == 1
