"""That the benchmarks run, and that their two sides agree. No time is asserted."""

import json
import random
import subprocess
import sys
from importlib import import_module
from inspect import signature
from pathlib import Path

import pytest
import torch

from benchmarks import fine_tuning, generation, gpu_check, lxmert, photo_set, program_parser, stock_models, survey
from models.llm.engine import Draw, Engine
from models.llm.local import LocalLLM
from models.program_parser.copying import CopyingParser
from models.vision.base import VisionRequest
from models.vision.blip import Blip
from models.vision.images import Crop, QuestionImage
from tests import tiny_models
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
        survey, "BENCHMARKS", {"scene_parser_eval": "scene_parser", "packed_linear": "kernels", "no_such": ""}
    )
    monkeypatch.chdir(PROJECT)
    result = survey.survey("small")
    assert result["failed"] == ["no_such --size small"]
    assert result["speedup"] == result["rows"][1]["speedup"]  # a floor does not count
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| `")]
    assert [(len(row), row[1]) for row in rows] == [
        (8, "`size=small`, 4 photos"),
        (8, "32 rows, 768 wide"),
        (8, "small"),
    ]


@pytest.fixture
def bf16(monkeypatch):
    """Runs the benchmarks in bf16, whatever the CPU."""
    for module in (generation, lxmert):
        monkeypatch.setattr(module, "DTYPE", torch.bfloat16)
    for module in (lxmert, program_parser):
        monkeypatch.setattr(module, "product_precision", lambda *_: torch.autocast(lxmert.DEVICE.type, torch.bfloat16))


def test_generation_fails_in_bf16_if_the_engine_loses_a_prompts_start(bf16, tmp_path, monkeypatch):
    name = tiny_models.save_llm(tmp_path)
    assert generation.generation("small", llm=name)["error"] > 0
    decode = Engine.decode

    def forgetful(engine, task, draws, *rest):
        return decode(engine, task, [draw._replace(prompt=draw.prompt[-40:]) for draw in draws], *rest)

    monkeypatch.setattr(Engine, "decode", forgetful)
    with pytest.raises(AssertionError, match="the logits differ"):
        generation.generation("small", llm=name)


def test_lxmert_fails_in_bf16_if_the_steps_are_left_out(bf16, monkeypatch):
    assert lxmert.lxmert_train("small", batches=1)["error"] > 0
    monkeypatch.setattr(lxmert, "_ours", lxmert._plain_pass)
    for benchmark in (lxmert.lxmert_eval, lxmert.lxmert_train):
        with pytest.raises(AssertionError, match="the logits differ"):
            benchmark("small", batches=1)


def test_the_parser_fails_in_bf16_if_programs_are_mixed_up(bf16, monkeypatch):
    monkeypatch.setattr(program_parser, "LEARNING_STEPS", 0)
    parse = CopyingParser.parse
    monkeypatch.setattr(CopyingParser, "parse", lambda parser, questions: parse(parser, questions)[::-1])
    with pytest.raises(AssertionError, match="the programs differ"):
        program_parser.program_parser_eval("small", batches=1)


@pytest.mark.parametrize("has_bf16", [False, True])
def test_answers_must_agree_even_with_random_weights(has_bf16, monkeypatch):
    monkeypatch.setattr(photo_set, "HAS_BF16", has_bf16)
    samples = [Sample(key, "photo", "Who?") for key in "ab"]
    sides = {"a": "man", "b": "dog"}, {"a": "Man.", "b": "cat"}
    with pytest.raises(AssertionError, match="only 50% are the same"):
        photo_set.agreement(samples, *sides, is_random=True, answer_in_fp32=lambda _: sides)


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
    spelled = Blip._answer_tokens
    monkeypatch.setattr(
        Blip, "_answer_tokens", lambda *given: {text: ids[:-1] for text, ids in spelled(*given).items()}
    )
    with pytest.raises(AssertionError, match="the losses differ"):
        fine_tuning.fine_tuning("small", name=name)
