import re
import shlex
import shutil
from pathlib import Path

import pytest

import compvqa.config
from benchmarks.survey import BENCHMARKS
from compvqa import tables
from compvqa.config import compose_ask_config, compose_config, describe_options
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


DOCS = "\n".join(path.read_text() for path in (PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")))


@pytest.mark.parametrize("arguments", sorted(set(re.findall(r"python ask\.py ([^`#\n]+)", DOCS))))
def test_documented_questions_compose(arguments):
    assert compose_ask_config([word for word in shlex.split(arguments) if "=" in word]).dataset == "custom"


@pytest.mark.parametrize("arguments", sorted(set(re.findall(r"-m compvqa (table \d [^`#\n]*)", DOCS))))
def test_every_cell_of_the_documented_tables_composes(arguments, monkeypatch, tmp_path):
    def compose_only(cell):
        return {"accuracy": len(compose_config("eval", cell).stage), "standard_errors": {}}

    monkeypatch.setattr(tables, "_evaluate", compose_only)
    assert "| PyramidCoder" in tables.table([*shlex.split(arguments)[1:], f"out={tmp_path}"])


def test_documented_tools_and_benchmarks_exist():
    assert set(re.findall(r"-m compvqa (\w+)", DOCS)) == {"compare", "diagnose", "table"}
    assert set(re.findall(r"-m benchmarks ([a-z_]+)", DOCS)) <= {"all", *BENCHMARKS}
    assert set(re.findall(r"^\| `([a-z_]+)", (PROJECT / "docs/speed.md").read_text(), re.M)) == set(BENCHMARKS)
    for arguments in re.findall(r"-m compvqa diagnose (method=[^`#\n]*)", DOCS):
        compose_config("eval", shlex.split(arguments))


def test_the_documented_new_method_runs(commands, tmp_path, monkeypatch):
    code, config = re.findall(r"```(?:python|yaml)\n(.*?)```", (PROJECT / "docs/architecture.md").read_text(), re.S)
    (tmp_path / "largest.py").write_text(code)
    configs = shutil.copytree(compvqa.config.CONFIGS, tmp_path / "configs")
    (configs / "method" / "largest.yaml").write_text(config.replace("lightning_modules.largest", "largest"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(compvqa.config, "CONFIGS", configs)
    assert 0 < commands.read(commands.evaluate("method=largest", "scenes=gold"), "metrics.json")["accuracy"] < 20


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
