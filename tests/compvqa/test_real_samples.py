"""Checks on real GQA samples. They skip when the samples are absent."""

import json

import pytest


def test_scores_equal_the_official_scorers(commands, samples):
    folder = samples / "scoring" / "gqa"
    run = commands.evaluate("method=predictions", f"data.root={folder}", f"predictions={folder / 'predictions.json'}")
    scores = commands.read(run, "metrics.json")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if isinstance(expected, dict):
            assert scores[name] == {key: pytest.approx(pair, abs=1e-4) for key, pair in expected.items()}
        else:
            assert scores[name] == pytest.approx(expected, abs=1e-4)


def test_the_executor_answers_97_per_cent_on_gold_graphs(commands, samples):
    right = total = 0
    for name in ("gqa-execution", "gqa-execution-edgeless"):
        run = commands.evaluate("method=symbolic", "programs=gold", "scenes=gold", f"data.root={samples / name}")
        scores = commands.read(run, "metrics.json")
        right += scores["accuracy"] * scores["questions"]
        total += scores["questions"]
    assert total == 500
    assert right / total >= 97


@pytest.mark.parametrize("dataset", ["vqav2", "nlvr2"])
def test_other_data_sets_scores_equal_their_official_scorers(commands, samples, dataset):
    folder = samples / "scoring" / dataset
    options = ["method=predictions", f"data={dataset}", f"data.root={folder}"]
    run = commands.evaluate(*options, f"predictions={next(folder.glob('predictions.*'))}")
    again = commands.evaluate(*options, f"predictions={next(run.glob('predictions.*'))}")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        for scored in (run, again):
            assert commands.read(scored, "metrics.json")[name] == pytest.approx(expected, abs=1e-4)
