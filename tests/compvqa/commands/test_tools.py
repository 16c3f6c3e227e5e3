"""Comparing and diagnosing runs, and the installed commands."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import compvqa
from compvqa.commands.compare import compare
from compvqa.commands.diagnose import diagnose
from vqa_core.errors import InputError
from vqa_core.metrics.intervals import difference_interval

PROJECT = Path(__file__).parents[3]


@pytest.fixture
def scored(commands, tmp_path):
    """Makes a run whose answers are right at the places in val that `is_right` accepts."""
    questions = commands.read(commands.root, "val_balanced_questions.json")

    def score(is_right, *options):
        rows = [
            {"questionId": int(key), "prediction": q["answer"] if is_right(n) else "dunno"}
            for n, (key, q) in enumerate(questions.items())
        ]
        (tmp_path / "answers.json").write_text(json.dumps(rows))
        return commands.evaluate("method=predictions", f"predictions={tmp_path / 'answers.json'}", *options)

    return score


def test_runs_are_compared_question_by_question(scored):
    # The first image's eight questions are broken, and those of the last three are fixed.
    first = scored(lambda n: n < 176)
    second = scored(lambda n: n >= 8)
    result = compvqa.compare(first, second).difference
    changes = [-1] * 8 + [0] * 168 + [1] * 24
    assert (result.before, result.after, len(result.fixed), len(result.broken)) == (88, 96, 24, 8)
    assert result.interval == pytest.approx(difference_interval(changes, [n // 8 for n in range(200)]))
    assert "over 25 photos" in str(result)
    assert compare([str(first), str(second), "all"]).count("'dunno'") == 32
    with pytest.raises(InputError, match="different questions: 150 are not the same"):
        compvqa.compare(first, scored(lambda n: True, "limit=50"))


def test_a_comparison_overwrites_only_a_page_of_its_own(scored, tmp_path):
    runs = [str(scored(lambda n: n < 5, "limit=8"))] * 2
    page = tmp_path / "new" / "page.html"
    for _ in range(2):
        assert compare([*runs, f"out={page}"]).endswith(f"Page: {page}")
    page.write_text("mine")
    refused = {page: "not a page of compvqa's", f"{runs[0]}/report.html": "own report", tmp_path: "out=compare.html"}
    for out, message in refused.items():
        with pytest.raises(InputError, match=message):
            compare([*runs, f"out={out}"])
    assert page.read_text() == "mine"
    with pytest.raises(InputError, match="two runs, not 3"):
        compare([*runs, runs[0], f"out={tmp_path / 'other.html'}"])


def test_diagnosis_swaps_each_stage_that_has_a_gold_version(commands, parser_run, toy, tmp_path):
    options = ["method=symbolic", f"programs={parser_run}", "scenes=regions"]
    lines = diagnose([str(commands.evaluate(*options))]).splitlines()
    scores = {line[:26].strip(): float(line[26:31]) for line in lines if line.startswith(("as eval", "gold"))}
    # The parser is nearly perfect, and the region file's labels have no size or material.
    assert scores["gold programs"] == pytest.approx(scores["as evaluated"], abs=3)
    assert scores["as evaluated"] + 10 < scores["gold scenes"] <= scores["gold programs and scenes"] == 100
    root = shutil.copytree(toy, tmp_path / "data", ignore=shutil.ignore_patterns("*Graphs.json"))
    text = diagnose([str(commands.evaluate(*options, f"data.root={root}"))])
    assert "gold programs" in text
    assert "The scenes were not swapped" in text


def test_a_split_without_answers_gives_a_submission_file(commands, parser_run, toy, tmp_path):
    root = shutil.copytree(toy, tmp_path / "data", ignore=shutil.ignore_patterns("*.json"))
    questions = commands.read(toy, "val_balanced_questions.json")
    bare = {key: {"question": q["question"], "imageId": q["imageId"]} for key, q in questions.items()}
    (root / "submission_all_questions.json").write_text(json.dumps(bare))
    run = commands.evaluate("method=symbolic", f"programs={parser_run}", f"data.root={root}", "data.split=submission")
    assert [row["questionId"] for row in commands.read(run, "predictions.json")] == list(questions)
    assert [commands.read(run, "metrics.json")[name] for name in ("accuracy", "questions")] == [None, 200]


def test_the_wheel_works_outside_the_checkout_beside_a_models_package(toy, tmp_path, tiny_llm_options):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path / "work", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "work" / "models").mkdir(parents=True)
    (tmp_path / "work" / "models" / "__init__.py").write_text("raise SystemExit('these are not the models')")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=PROJECT, check=True)
    venv.create(tmp_path / "env")
    programs = tmp_path / "env" / "bin"
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", "--no-deps", *tmp_path.glob("*.whl"))
    names = {path.name for path in packages.iterdir() if "dist-info" not in path.name}
    assert names == {"compvqa", "lightning_modules", "models", "datamodules", "vqa_core"}
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (programs / "monty").symlink_to(Path(sys.executable).with_name("monty"))

    data = ["data=gqa", f"data.root={toy}", "size=small", "logger=csv", "limit=8"]
    run(programs / "compvqa-train", "model=program_parser", "epochs=1", *data)
    run(programs / "compvqa-eval", "method=symbolic", "out=answers", *data)
    assert "+0.0 points" in run(programs / "python", "-m", "compvqa", "compare", "answers", "answers")
    question = "Qu'est-ce que c'est, l'été [2] = ?"
    said = run(programs / "compvqa-ask", toy / "images" / "2000000.jpg", question, "method=codevqa", *tiny_llm_options)
    assert said.startswith(question)
    assert (tmp_path / "work" / said.rpartition("Page: ")[2].strip()).is_file()
    assert not list((tmp_path / "work").rglob("wandb"))


def test_help_imports_nothing_heavy():
    for script in ("train.py", "eval.py", "ask.py"):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", PROJECT / script, "--help"], capture_output=True, text=True
        )
        assert done.stdout.startswith("Usage")
        assert "torch" not in done.stderr
