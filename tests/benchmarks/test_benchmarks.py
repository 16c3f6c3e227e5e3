"""That the benchmarks run, and that their two sides agree. No time is asserted."""

import json
import random
import subprocess
import sys
from importlib import import_module
from inspect import signature
from pathlib import Path

import pytest

from benchmarks import fine_tuning, gpu_check, lxmert, photo_set, scoring, stock_models, survey
from models.llm.engine import Draw
from models.llm.local import LocalLLM
from models.vision.base import VisionRequest
from models.vision.blip import Blip
from models.vision.images import Crop, QuestionImage
from tests import tiny_models
from vqa_core.metrics.gqa import GQAMetrics
from vqa_core.question import Sample

PROJECT = Path(__file__).parents[2]
ALONE = """
import json, sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
from importlib import import_module
from benchmarks.survey import BENCHMARKS
runs = [getattr(import_module("benchmarks." + BENCHMARKS[name]), name) for name in sys.argv[3:]]
options = {"generation": {"llm": sys.argv[2]}}
print(json.dumps([run("small", **options.get(run.__name__, {"batches": 1})) for run in runs]))
"""
APPLICATION = "hydra omegaconf wandb pydantic_monty"
OTHERS = "pytorch_lightning lightning_fabric torchmetrics msgspec chardet platformdirs h5py pyarrow openai"


@pytest.mark.parametrize(
    ("absent", "names"),
    [
        (f"{APPLICATION} {OTHERS}", ["lxmert_eval", "lxmert_train", "generation"]),
        (APPLICATION, ["program_parser_train", "relation_train", "scene_parser_eval"]),
    ],
)
def test_a_single_models_benchmarks_run_without_these_libraries(tmp_path, absent, names):
    command = [sys.executable, "-c", ALONE, absent, tiny_models.save_llm(tmp_path), *names]
    finished = subprocess.run(command, capture_output=True, text=True, cwd=PROJECT)
    assert not finished.returncode, finished.stderr
    for result in json.loads(finished.stdout.splitlines()[-1]):
        assert result["speedup"] == pytest.approx(result["baseline_seconds"] / result["seconds"], rel=0.05, abs=0.01)
        assert {"input", "baseline", "peak_gigabytes", "hardware"} <= result.keys()


def test_the_stock_engine_writes_and_scores_as_ours_does(tmp_path):
    name, rng = tiny_models.save_llm(tmp_path), random.Random(0)
    ours, stock = LocalLLM(name).engine, stock_models.StockLLM(name).engine
    stock.rows, start = 4, tuple(rng.choices(range(1, 200), k=20))
    contexts = [start + tuple(rng.choices(range(1, 200), k=length)) for length in (300, 30, 520)]
    draws = [Draw((*ids, *own), ids, 0.5 * len(own), str(own)) for ids in contexts for own in ((), (5,), (6, 7))]
    written = [engine.generate("", draws, lambda tokens: tokens[-1] % 5 == 0, 6) for engine in (ours, stock)]
    assert written[0] == written[1] and len(set(map(len, written[0]))) > 1
    pairs = [(ids, (*ids, *ending)) for ids in contexts for ending in ((3,), (4, 5, 6))]
    assert ours.log_likelihoods("", pairs) == pytest.approx(stock.log_likelihoods("", pairs), abs=1e-3)


def test_the_stock_blip_answers_and_ranks_as_ours_does(tmp_path):
    name = tiny_models.save_blip(tmp_path / "blip", text_layers=2)
    options = [(), ("ab", "c", "abd"), tuple(letter * (1 + n % 3) for n, letter in enumerate("abcdefghijkl"))]
    samples = photo_set.make_samples(tmp_path, 2, 6, seed=0)
    crops = [Crop(image := QuestionImage(sample.photos), image.whole) for sample in samples]
    requests = [VisionRequest(crop, samples[n].text, options[n % 3]) for n, crop in enumerate(crops)]
    ours, stock = (kind(name).compute(requests) for kind in (Blip, stock_models.StockBlip))
    assert [each.answer for each in ours] == [each.answer for each in stock]
    for a, b in zip(ours, stock, strict=True):
        assert (a.confidence, *a.probs) == pytest.approx((b.confidence, *b.probs), abs=1e-3)


def test_every_benchmark_takes_what_the_survey_gives_it():
    for name, module in survey.BENCHMARKS.items():
        assert {"size", "seed"} <= signature(getattr(import_module(f"benchmarks.{module}"), name)).parameters.keys()


def test_the_survey_tabulates_what_ran_and_names_what_failed(monkeypatch, capsys):
    monkeypatch.setattr(
        survey, "BENCHMARKS", {"scene_parser_eval": "scene_parser", "scoring": "scoring", "no_such": ""}
    )
    monkeypatch.chdir(PROJECT)
    result = survey.survey("small")
    assert result["failed"] == ["no_such --size small"]
    assert result["speedup"] == result["rows"][1]["speedup"]  # a floor does not count
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| `")]
    assert [(len(row), row[1]) for row in rows] == [
        (8, "`size=small`, 4 photos"),
        (8, "12,578 predictions"),
        (8, "small"),
    ]


def test_sides_that_disagree_fail_the_benchmark(monkeypatch):
    monkeypatch.setenv("COMPVQA_CACHE", "")  # the benchmark sets its own
    monkeypatch.setitem(scoring.VAL, "small", (200, 10))
    monkeypatch.setattr(GQAMetrics, "credit", staticmethod(lambda question, answer: 1.0))
    with pytest.raises(AssertionError, match="the scores differ"):
        scoring.scoring("small")
    monkeypatch.setattr(lxmert, "_stock", lxmert._plain_pass)
    with pytest.raises(AssertionError, match="not close"):
        lxmert.lxmert_eval("small", batches=1)
    samples = [Sample(key, "photo", "Who?") for key in "ab"]
    with pytest.raises(AssertionError, match="only 50% are the same"):
        photo_set.agreement(samples, {"a": "man", "b": "dog"}, {"a": "Man.", "b": "cat"}, is_random=False)


def test_the_gpu_check_passes_fails_and_skips(monkeypatch, capsys):
    monkeypatch.chdir(PROJECT)
    training = next(check for check in gpu_check.CHECKS if "lxmert_train" in check.arguments)
    checks = (training, gpu_check.Check("absent", "no_such_library"), gpu_check.Check("broken", "benchmarks no_such"))
    assert gpu_check.main(["--size", "small", "--batches", "1"], checks) == 1
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["pass", "skipped", "FAIL"]
    assert "questions a second" in lines[0] and "hours on GQA" in lines[0] and "needs no_such_library" in lines[1]


def test_fine_tuning_has_the_stock_scripts_loss_and_says_when_it_has_not(tmp_path, monkeypatch):
    name = tiny_models.save_blip(tmp_path / "blip")
    assert fine_tuning.fine_tuning("small", name=name)["speedup"] > 0
    spelled = Blip._spelled
    monkeypatch.setattr(Blip, "_spelled", lambda *given: {text: ids[:-1] for text, ids in spelled(*given).items()})
    with pytest.raises(AssertionError, match="the losses differ"):
        fine_tuning.fine_tuning("small", name=name)
