"""Options: every documented command composes, and a mistake gets a message that says what was meant."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.survey import BENCHMARKS
from compvqa.api.ask_settings import ask_settings
from compvqa.commands.table import table
from compvqa.config.options import compose_settings
from compvqa.config.usage import describe_options
from compvqa.runs import paper_tables
from vqa_core.errors import InputError

PROJECT = Path(__file__).parents[3]
DOCUMENTED = sorted(
    {
        match
        for path in (PROJECT / "README.md", PROJECT / "Makefile", *(PROJECT / "docs").glob("*.md"))
        for match in re.findall(r"python (train|eval)\.py ((?:model|method)=[^`#\n\\]*)", path.read_text())
        if " -m" not in match[1]
    }
)


@pytest.mark.parametrize(("command", "arguments"), DOCUMENTED)
def test_documented_commands_compose(command, arguments):
    stage = arguments.split()[0].partition("=")[2]
    assert compose_settings(command, shlex.split(arguments)).name == stage


DOCS = "\n".join(path.read_text() for path in (PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")))


@pytest.mark.parametrize("arguments", sorted(set(re.findall(r"python ask\.py ([^`#\n]+)", DOCS))))
def test_documented_questions_compose(arguments):
    assert ask_settings([word for word in shlex.split(arguments) if "=" in word]).dataset == "custom"


@pytest.mark.parametrize("arguments", sorted(set(re.findall(r"-m compvqa (table \d [^`#\n]*)", DOCS))))
def test_every_cell_of_the_documented_tables_composes(arguments, monkeypatch, tmp_path):
    def compose_only(cell):
        return {"accuracy": len(compose_settings("eval", cell).name), "standard_errors": {}}

    monkeypatch.setattr(paper_tables, "_evaluate", compose_only)
    assert "| PyramidCoder" in table([*shlex.split(arguments)[1:], f"out={tmp_path}"])


def test_documented_tools_and_benchmarks_exist():
    assert set(re.findall(r"-m compvqa (\w+)", DOCS)) == {"cache", "results", "compare", "diagnose", "table", "refit"}
    assert set(re.findall(r"-m benchmarks ([a-z_]+)", DOCS)) <= {"all", *BENCHMARKS}
    assert set(re.findall(r"^\| `([a-z_]+)", (PROJECT / "docs/speed.md").read_text(), re.M)) == set(BENCHMARKS)
    for arguments in re.findall(r"-m compvqa diagnose (method=[^`#\n]*)", DOCS):
        compose_settings("eval", shlex.split(arguments))


def test_toy_data_implies_small_and_real_data_full():
    toy, real = (compose_settings("eval", ["method=pyramidcoder", *data]) for data in ([], ["data=gqa", "data.root=x"]))
    assert (toy.module.options["llm"]["name"], toy.data["limit"]) == ("HuggingFaceTB/SmolLM2-135M-Instruct", 16)
    assert (real.module.options["llm"]["name"], real.data["limit"]) == ("Qwen/Qwen3-4B-Instruct-2507", None)
    model = compose_settings("train", ["model=lxmert_exec", "data=gqa", "data.root=x"]).module.options
    assert (model["pretrained"], model["recurrence"], model["lr"]) == ("unc-nlp/lxmert-base-uncased", "paper", 1e-5)


@pytest.mark.parametrize("path", ["runs/Zoë's [new], run=2", "2024", "yes", "a b\\c"])
def test_paths_are_taken_as_typed(path):
    assert compose_settings("train", ["model=lxmert_exec", f"out={path}"]).out == Path(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a model: model=hybrid"),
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
        ("model=lxmert_exec seed=1,2", "add -m"),
        ("model=lxmert_exec +limt=5", "no effect.*Did you mean 'limit'"),
        ("model=lxmert_exec +checkpoint=RUN", "no effect.*Did you mean 'init'"),
        ("model=lxmert_exec size.program_parser.lr=1", "no effect on model=lxmert_exec"),
        ("model=lxmert_exec epochs=2 trainer.max_epochs=3", "'epochs' has no effect"),
        ("model=lxmert_exec trainer.logger=false", "Did you mean 'logger'"),
        ("model=lxmert_exec llm=served", "not an option"),
        ("model=program_parser +scenes=gold", "no effect"),
        ("method=direct llm=served", "'llm' has no effect on method=direct. Did you mean 'vision'"),
        ("method=direct llm.name=other", "Did you mean 'vision.name'"),
        ("method=direct detector=detr", "no effect"),
        ("method=codevqa query=captions vision.name=other", "no effect"),
        ("method=symbolic query=vqa", "not an option"),
        ("method=symbolic +init=RUN", "no effect"),
        ("method=symbolic trainer.max_epochs=3", "no effect"),
    ],
)
def test_a_mistake_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        compose_settings("eval" if arguments.startswith("method") else "train", arguments.split())


def test_help_lists_a_models_options():
    assert "recurrence=paper" in describe_options("train", ["model=lxmert_exec", "data=gqa"])


def test_an_option_that_a_target_lacks_is_refused_with_the_nearest(commands):
    with pytest.raises(InputError, match=r"'vision.devise' is not an option here. Did you mean 'vision.device'"):
        commands.evaluate("method=direct", "+vision.devise=cpu")
    with pytest.raises(InputError, match=r"Cannot import nowhere\.Model"):
        commands.evaluate("method=direct", "vision._target_=nowhere.Model")


def test_direct_needs_no_llm_and_no_sandbox():
    code = (
        "import sys, lightning_modules.direct; print([m for m in sys.modules if 'llm' in m.split('.') or 'monty' in m])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(("llm", "selection"), [("small", "shared"), ("gpt35", "retrieved")])
def test_a_server_keeps_the_prompts_that_its_stored_replies_answer(llm, selection):
    coder = compose_settings("eval", ["method=pyramidcoder", f"llm={llm}"]).module.options["coder"]
    assert coder["examples"]["selection"] == selection
