"""The table of `results`, and the scores that a run prints and reports."""

import json
import shutil
import threading
from functools import partial
from pathlib import Path

import pytest
from PIL import Image

from compvqa.commands.results import results
from compvqa.report import page, photos
from compvqa.report.tables import formatted
from tests.commands import Commands
from vqa_core.errors import InputError


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Scores predictions for four yes/no questions about four photos, of which three are answered rightly."""
    monkeypatch.chdir(tmp_path)
    rows = ["1,a.jpg,Is it?,yes,items", "2,b.jpg,Is it?,no,items", "3,c.jpg,Is it?,yes,a<b", "4,d.jpg,Is it?,yes,a<b"]
    Path("q.csv").write_text("\n".join(["id,image,question,answer,category", *rows]))
    Path("p.json").write_text(json.dumps(dict.fromkeys("1234", "yes")))
    return partial(Commands("q.csv", "runs").evaluate, "method=predictions", "data=custom", "predictions=p.json")


def table(*arguments):
    """Returns the rows of the Markdown table, each by its columns' names."""
    heading, _, *rows = (line[2:-2].split(" | ") for line in results(arguments).split("\n\n")[0].splitlines())
    return [dict(zip(heading, row, strict=True)) for row in rows]


def write_run(folder, score, finished="2", kind="eval", **config):
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps({"format": 3, "kind": kind, "finished": finished, "config": config}))
    (folder / "metrics.json").write_text(json.dumps({"accuracy": score, "standard_errors": {"accuracy": score / 10}}))


def test_runs_are_grouped_by_the_options_that_differ(tmp_path):
    runs = [("a", "x_1", 0, 40), ("a", "x_1", 1, 44), ("a", "=y|z", 0, 50), ("b", "x_1", 0, 60)]
    for number, (method, name, seed, score) in enumerate(runs):
        options = {"stage": method, "seed": seed, "out": str(number), "llm": {"name": name}, "method": {"n": method}}
        write_run(tmp_path / str(number), score, **options)
    assert results([str(tmp_path), "format=csv"]).splitlines() == [
        "method,llm.name,runs,photos,accuracy_mean,accuracy_std,accuracy_se",
        "a,x_1,2,,42.00,2.83,4.20",
        "a,'=y|z,1,,50.00,,5.00",
        "b,x_1,1,,60.00,,6.00",
    ]
    assert r"a & x\_1 & 2 &  & 42.00 $\pm$ 4.20 (sd 2.83) \\" in results([str(tmp_path), "format=latex"])
    assert r"| a | =y\|z | 1 |  | 50.00 ± 5.00 |" in results([str(tmp_path)])


def test_two_schedulers_are_two_experiments(tmp_path):
    for name in ("linear", "cosine"):
        write_run(tmp_path / name, 50, stage="a", seed=0, scheduler={"_target_": f"schedules.{name}", "warmup": 0.1})
    assert [(row["scheduler"], row["runs"]) for row in table(str(tmp_path))] == [("cosine", "1"), ("linear", "1")]


def test_a_checkpoints_seeds_fall_together_unless_it_was_trained_anew(tmp_path):
    for seed, finished in enumerate("113"):
        write_run(tmp_path / f"trained/{seed}", 1, finished, "train", stage="a", seed=seed)
        write_run(tmp_path / f"scored/{seed}", 50, stage="a", seed=0, checkpoint=str(tmp_path / f"trained/{seed}"))
    assert [row["runs"] for row in table(str(tmp_path / "scored"))] == ["2", "1"]


def test_seeds_of_a_method_that_draws_nothing_keep_their_standard_error(evaluate):
    evaluate("seed=0")
    evaluate("seed=1")
    (row,) = table("runs")
    assert (row["runs"], row["photos"], row["accuracy"]) == ("2", "4", "75.00 ± 25.00 (sd 0.00)")
    figures = [row[name].split()[0] for name in ("precision", "recall", "f1", "yes_ratio")]
    assert figures == ["75.00", "100.00", "85.71", "100.00"]
    assert "standard error over the photos" in results(["runs"])
    assert "over their seeds" in results(["runs"])


def test_the_same_run_twice_is_not_two_seeds(evaluate, caplog):
    shutil.copytree(evaluate(), "runs/copy")
    evaluate()
    assert [row["runs"] for row in table("runs")] == ["1"]
    assert "the same seed" in caplog.text


@pytest.mark.parametrize(("file", "old", "new"), [("q.csv", ",no,", ",yes,"), ("p.json", '"2": "yes"', '"2": "no"')])
def test_runs_on_a_file_that_has_changed_are_not_averaged(evaluate, file, old, new):
    evaluate("seed=0", "out=runs/a")
    Path(file).write_text(Path(file).read_text().replace(old, new))
    evaluate("seed=1", "out=runs/b")
    first, second = table("runs")
    assert (first["accuracy"], second["accuracy"]) == ("75.00 ± 25.00", "100.00")
    assert list(first.values())[:2] != list(second.values())[:2]


def test_other_samples_are_not_averaged(evaluate):
    evaluate("seed=0", "limit=2")
    evaluate("seed=1", "limit=2")
    assert sorted(row["data.seed"] for row in table("runs")) == ["0", "1"]


def test_categories_are_printed_reported_and_tabulated_as_text(evaluate, capsys):
    run = evaluate()
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("accuracy  75.0 ± 25.0  (95% interval", "photos  4", "items  50.0 of 2"))
    assert 'title="items"' in (run / "report.html").read_text()
    for asked in ("by_category", "metrics=by_category"):
        (row,) = table("runs", asked)
        assert (row["category: items"], row[r"category: a\<b"]) == ("50.00 ± 50.00", "100.00")
    with pytest.raises(InputError, match="by_category"):
        results(["runs", "metrics=by_categry"])


def test_latex_text_stays_text():
    text = formatted("latex", [["a"], ["[x]<y>|z--w"]], "")
    assert r"{[}x]\textless{}y\textgreater{}\textbar{}z-{}-w \\" in text


def test_large_photos_are_decoded_one_at_a_time(tmp_path, monkeypatch):
    threads = {}
    monkeypatch.setattr(photos, "LARGE_PIXELS", 50)
    monkeypatch.setattr(photos, "_thumbnail", lambda paths: threads.update({paths[0].stem: threading.current_thread()}))
    for name, side in (("large", 8), ("small", 7)):
        Image.new("RGB", (side, side)).save(tmp_path / f"{name}.png")
    page.render("", [], {path.stem: [path] for path in tmp_path.glob("*.png")}, {})
    assert threads["large"] is threading.current_thread() is not threads["small"]
