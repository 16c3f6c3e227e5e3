"""That the benchmarks run, and that their two sides agree. No time is asserted."""

import json
import subprocess
import sys
from importlib import import_module
from inspect import signature
from pathlib import Path

import pytest

from benchmarks import gpu_check, lxmert, scoring, survey
from tests import tiny_models
from vqa_core.metrics.gqa import GQAMetrics

PROJECT = Path(__file__).parents[2]
ALONE = """
import json, sys
sys.modules.update(dict.fromkeys(["hydra", "omegaconf", "wandb", "pydantic_monty"]))
from benchmarks import generation, lxmert, program_parser, scene_parser
runs = [lxmert.lxmert_eval, lxmert.lxmert_train, program_parser.program_parser_train]
runs += [scene_parser.relation_train, scene_parser.scene_parser_eval]
print(json.dumps([run("small", batches=1) for run in runs] + [generation.generation("small", llm=sys.argv[1])]))
"""


def test_a_single_models_benchmarks_need_no_hydra_wandb_or_sandbox(tmp_path):
    llm = tiny_models.save_llm(tmp_path)
    finished = subprocess.run([sys.executable, "-c", ALONE, llm], capture_output=True, text=True, cwd=PROJECT)
    assert not finished.returncode, finished.stderr
    for result in json.loads(finished.stdout.splitlines()[-1]):
        assert result["speedup"] == pytest.approx(result["baseline_seconds"] / result["seconds"], rel=0.05, abs=0.01)
        assert {"input", "baseline", "peak_gigabytes", "hardware"} <= result.keys()


def test_every_benchmark_takes_what_the_survey_gives_it():
    for name, module in survey.BENCHMARKS.items():
        assert {"size", "seed"} <= signature(getattr(import_module(f"benchmarks.{module}"), name)).parameters.keys()


def test_the_survey_tabulates_what_ran_and_names_what_failed(monkeypatch, capsys):
    monkeypatch.setattr(survey, "BENCHMARKS", {"symbolic": "symbolic", "scoring": "scoring", "no_such": ""})
    monkeypatch.chdir(PROJECT)
    result = survey.survey("small")
    assert result["failed"] == ["no_such --size small"]
    assert result["speedup"] == result["rows"][1]["speedup"]  # a floor does not count
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| `")]
    assert [(len(row), row[1]) for row in rows] == [(8, "12,578 questions"), (8, "12,578 predictions"), (8, "small")]


def test_sides_that_disagree_fail_the_benchmark(monkeypatch):
    monkeypatch.setenv("COMPVQA_CACHE", "")  # the benchmark sets its own
    monkeypatch.setitem(scoring.VAL, "small", (200, 10))
    monkeypatch.setattr(GQAMetrics, "credit", staticmethod(lambda question, answer: 1.0))
    with pytest.raises(AssertionError, match="the scores differ"):
        scoring.scoring("small")
    monkeypatch.setattr(lxmert, "_stock", lxmert._plain_pass)
    with pytest.raises(AssertionError, match="not close"):
        lxmert.lxmert_eval("small", batches=1)


def test_the_gpu_check_passes_fails_and_skips(monkeypatch, capsys):
    monkeypatch.chdir(PROJECT)
    training = next(check for check in gpu_check.CHECKS if "lxmert_train" in check.arguments)
    checks = (training, gpu_check.Check("absent", "no_such_library"), gpu_check.Check("broken", "benchmarks no_such"))
    assert gpu_check.main(["--size", "small", "--batches", "1"], checks) == 1
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["pass", "skipped", "FAIL"]
    assert "questions a second" in lines[0] and "hours on GQA" in lines[0] and "needs no_such_library" in lines[1]
