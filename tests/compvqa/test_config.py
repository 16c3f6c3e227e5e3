import re
import shlex
from pathlib import Path

import pytest

from compvqa.config import compose_config, describe_options
from vqa_core.errors import InputError

PROJECT = Path(__file__).parents[2]
DOCUMENTED = sorted(
    {
        match
        for path in (PROJECT / "README.md", PROJECT / "Makefile", *(PROJECT / "docs").glob("*.md"))
        for match in re.findall(r"python (train|eval)\.py ((?:model|method)=[^`#\n]*)", path.read_text())
    }
)


@pytest.mark.parametrize(("command", "arguments"), DOCUMENTED)
def test_documented_commands_compose(command, arguments):
    stage = arguments.split()[0].partition("=")[2]
    assert compose_config(command, shlex.split(arguments)).stage == stage


def test_toy_data_implies_small_and_real_data_full():
    toy, real = (compose_config("eval", ["method=pyramidcoder", *data]) for data in ([], ["data=gqa", "data.root=x"]))
    assert (toy.llm.name, toy.limit) == ("HuggingFaceTB/SmolLM2-135M-Instruct", 16)
    assert (real.llm.name, real.limit) == ("Qwen/Qwen2.5-Coder-7B", None)
    model = compose_config("train", ["model=lxmert_exec", "data=gqa", "data.root=x"]).model
    assert (model.pretrained, model.recurrence, model.lr) == ("unc-nlp/lxmert-base-uncased", "paper", 1e-5)


@pytest.mark.parametrize("path", ["runs/Zoë's [new], run=2", "2024", "yes", "a b\\c"])
def test_paths_are_taken_as_typed(path):
    assert compose_config("train", ["model=lxmert_exec", f"out={path}"]).out == path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a model: model=lxmert_exec"),
        ("model=lxmert", "Did you mean 'lxmert_exec'"),
        ("model=lxmert_exec size=smal", "Did you mean 'small'"),
        ("model=lxmert_exec recurence=none", "Did you mean 'recurrence'"),
        ("model=lxmert_exec data.spilt=val", "Did you mean 'data.split'"),
        ("model=lxmert_exec data=gqa", "data.root is not set"),
        ("model=lxmert_exec data.root=x", "Add data=gqa"),
        ("model=lxmert_exec limit=ten", "whole number"),
        ("model=lxmert_exec limit=0", "1 or more"),
        ("model=lxmert_exec model.lr=fast", "must be a number"),
        ("model=lxmert_exec seed=(", "Cannot read the options"),
    ],
)
def test_a_mistake_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        compose_config("train", arguments.split())


def test_help_lists_a_models_options():
    assert "recurrence=paper" in describe_options("train", ["model=lxmert_exec", "data=gqa"])
