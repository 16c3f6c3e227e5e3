"""The manual's notebook, cell by cell."""

import ast
import csv
import re
from pathlib import Path

from tests import tiny_models

CELLS = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[3] / "docs/notebook.md").read_text(), re.DOTALL)


def test_the_manuals_notebook_scores_fine_tunes_compares_and_names_a_cause(commands, tmp_path, monkeypatch, capsys):
    # A folder with a model's name is taken before the hub's, so the cells run as they are written.
    monkeypatch.chdir(tmp_path)
    tiny_models.save_blip(tmp_path / "Salesforce/blip-vqa-base")
    tiny_models.save_owl(tmp_path / "google/owlvit-base-patch32")
    questions = list(commands.read(commands.root, "val_balanced_questions.json").values())[::5]
    rows = [(commands.root / f"images/{each['imageId']}.jpg", each["question"], each["answer"]) for each in questions]
    with Path("questions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "question", "answer"), *rows])

    names = {}
    drawn = []
    for cell in CELLS:
        exec(cell, names)
        last = ast.unparse(ast.parse(cell).body[-1])
        if not last.startswith("print"):
            drawn.append(eval(last, names)._repr_html_())

    assert len(drawn) == 4
    assert all(each.startswith("<iframe") for each in drawn)
    assert "/9j/" in drawn[2]
    assert len(names["whole"].records) == len(rows) > len(names["after"].records)
    assert not names["after"].description["seen"]
    assert "vision.name" in names["after"].description["rests_on"]
    diagnosis = names["diagnosis"]
    wrong = [record for record in names["after"].records if record.credit < 1]
    assert sum(diagnosis.causes.values()) == len(wrong)
    assert f"The commonest cause: {max(diagnosis.causes, key=diagnosis.causes.get)}" in capsys.readouterr().out
