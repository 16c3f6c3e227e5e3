"""The README's commands on GQA make one chain."""

import re
from pathlib import Path

from compvqa.config.options import compose_settings

README = (Path(__file__).parents[2] / "README.md").read_text()


def test_each_run_is_used_and_the_evaluations_can_be_compared():
    made = []
    used = set()
    samples = set()
    for kind, options in re.findall(r"^python (train|eval)\.py (.*data=gqa.*)$", README, re.MULTILINE):
        settings = compose_settings(kind, options.split())
        used |= {Path(name) for name in settings.named.values() if name and "/" in name}
        assert used <= set(made)
        made.append(settings.out)
        if kind == "eval":
            assert "data.split" in settings.given  # or each method may move to another
            samples.add(tuple(settings.data[key] for key in ("split", "limit", "seed")))
    compared = re.search(r"compvqa compare (.*)", README)[1].split()
    assert used | set(map(Path, compared)) == set(made)
    assert len(samples) == 1
