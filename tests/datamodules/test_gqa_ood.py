import json
import shutil

import pytest

from datamodules.gqa import GQA
from datamodules.splits import Split
from vqa_core.errors import InputError
from vqa_core.record import Record, Status

ANSWERS = {"1": "red", "2": "red", "3": "red", "4": "tan", "5": "tan"}
"""Red is exactly 1.2 times as common as the average answer, so it is the head."""
PARTS = {"all": "12345", "head": "123", "tail": "45"}


def write(root, parts, **fields):
    for part, ids in parts.items():
        rows = {key: {"question": "Which?", "imageId": f"n{key}", "answer": ANSWERS[key], **fields} for key in ids}
        (root / f"ood_testdev_{part}.json").write_text(json.dumps(rows))


def score(root, part):
    """All but question 5 are answered rightly."""
    split = Split(GQA(root), f"ood_testdev_{part}")
    questions = {question.id: question for question in split.questions}
    records = [Record(key, "blue" if key == "5" else ANSWERS[key], Status.OK) for key in questions]
    scores = split.reader.metrics(questions, split.choices).score(records)
    return [scores.get(name) for name in ("accuracy", "head_accuracy", "tail_accuracy", "head_tail_gap")]


@pytest.mark.parametrize("present", ["all head tail", "all head", "all tail"])
def test_the_head_and_tail_files_part_the_whole(tmp_path, present):
    write(tmp_path, {part: PARTS[part] for part in present.split()})
    assert score(tmp_path, "all") == [80, 100, 50, 100]


def test_without_them_the_groups_do(tmp_path):
    write(tmp_path, {"all": PARTS["all"]}, groups={"local": "cup_color"})
    assert score(tmp_path, "all") == [80, 100, 50, 100]
    write(tmp_path, {"all": PARTS["all"]})
    assert score(tmp_path, "all") == [80, None, None, None]


def test_a_part_is_a_split(tmp_path):
    write(tmp_path, {"tail": PARTS["tail"]})
    assert score(tmp_path, "tail") == [50, None, 50, None]
    with pytest.raises(InputError, match="Did you mean 'ood_testdev_tail'"):
        score(tmp_path, "tails")


def test_files_that_disagree_are_refused(tmp_path):
    write(tmp_path, PARTS | {"head": "1234"})
    with pytest.raises(InputError, match=r"\(4\) are in both or in neither"):
        score(tmp_path, "all")


def test_a_part_of_val_has_vals_inputs_and_flags_and_is_not_trained_on(toy, tmp_path):
    root = shutil.copytree(toy, tmp_path / "gqa")
    key, question = next(iter(json.loads((root / "val_balanced_questions.json").read_text()).items()))
    (root / "ood_val_tail.json").write_text(json.dumps({key: question}))
    reader = GQA(root)
    split = Split(reader, "ood_val_tail")
    assert split.as_images.image_ids == list(split.photos) == [question["imageId"]]
    assert question["imageId"] in split.graphs
    assert key in split.choices

    models = ["unc-nlp/lxmert-base-uncased", "Salesforce/blip-vqa-base"]
    assert [exposure.has_answers for exposure in reader.exposures("ood_val_tail", models)] == [True, False]
    assert reader.exposures("ood_testdev_tail", models) == []
    assert reader.more_training("ood_val_tail") == []
    assert reader.more_training("ood_testdev_tail") == ["val"]
    assert reader.region_source("ood_testdev_all") == reader.region_source("testdev")
