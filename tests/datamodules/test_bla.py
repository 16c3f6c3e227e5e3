import json
from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from compvqa.config.options import compose_settings
from compvqa.runs.evaluation import evaluate
from datamodules.bla import BLA
from datamodules.splits import Split
from vqa_core.errors import InputError
from vqa_core.metrics.bla import BLAMetrics
from vqa_core.question import Question
from vqa_core.record import Record, Status

FIELDS = ("True1", "True2", "False1", "False2")
TEXTS = ("a cat chases a hen", "a hen is chased by a cat", "a hen chases a cat", "a cat is chased by a hen")


def write(folder, photos, task="coordination", fields=FIELDS, images=None):
    images = images or folder / "images"
    for each in (folder, images):
        each.mkdir(parents=True, exist_ok=True)
    for photo in photos:
        Image.new("RGB", (8, 8)).save(images / f"{photo}.jpg")
    entries = [{"image_id": photo, "caption_group": [dict(zip(fields, TEXTS, strict=True))]} for photo in photos]
    path = folder / f"{task}_captions.json"
    path.write_text(json.dumps(entries))
    return path


def read(root, split="val", limit=None, **options):
    return Split(BLA(root, **options), split, limit)


def test_split_folders_are_obeyed(tmp_path):
    write(tmp_path / "train", [1, 2])
    write(tmp_path / "val", [3])
    write(tmp_path / "val", ["4"], "active_passive")
    assert set(read(tmp_path, "train").photos) == {"1", "2"}
    assert Counter(q.category for q in read(tmp_path).questions) == {"coordination": 4, "active_passive": 4}
    with pytest.raises(InputError, match="train, val"):
        list(read(tmp_path, "test").questions)


@pytest.mark.parametrize("root", ["", "BLA", "BLA/annotations", "BLA/annotations/coordination_captions.json"])
def test_the_archive_is_read_whole_from_any_level(tmp_path, root):
    write(tmp_path / "BLA/annotations", [1, 2], images=tmp_path / "BLA/images")
    split = read(tmp_path / root)
    assert set(split.photos) == {"1", "2"}
    assert {(q.text, q.answer) for q in split.questions} == set(zip(TEXTS, ["yes", "yes", "no", "no"], strict=True))


def test_a_training_parts_files_without_splits_by_photo(tmp_path):
    write(tmp_path, range(40))
    options = ["model=program_parser", "data=bla", f"data.root={tmp_path}"]
    reader = compose_settings("train", options).reader.build()
    train, val = (set(Split(reader, name).image_ids) for name in ("train", "val"))
    assert train.isdisjoint(val)
    assert len(train) + len(val) == 40


def test_ids_and_order_do_not_depend_on_which_captions_are_true(tmp_path):
    plain = read(write(tmp_path / "a", range(9))).questions
    flipped = read(write(tmp_path / "b", range(9), fields=FIELDS[::-1])).questions
    assert [(q.id, q.text) for q in plain] == [(q.id, q.text) for q in flipped]
    assert all(one.answer != other.answer for one, other in zip(plain, flipped, strict=True))


def test_a_limit_takes_whole_sets(tmp_path):
    questions = read(write(tmp_path, range(9)), limit=10).questions
    assert list(Counter(q.group for q in questions).values()) == [4, 4]


def test_bad_files_are_named(tmp_path):
    with pytest.raises(InputError, match=r"has none of active_passive_captions\.json"):
        list(read(tmp_path).questions)
    write(tmp_path, [1], fields=("True1", "True2", "False1", "Other"))
    with pytest.raises(InputError, match=r"coordination_captions\.json.*`False2`.*\[0\]"):
        list(read(tmp_path).questions)


def score(*replies):
    """The replies are to the two true captions, and then to the two false ones."""
    truths = ["yes", "yes", "no", "no"]
    questions = {str(n): Question(str(n), "1", "", truth, group="set", category="a") for n, truth in enumerate(truths)}
    records = [Record(str(n), answer, Status.OK, confidence=sure) for n, (answer, sure) in enumerate(replies)]
    scores = BLAMetrics(questions).score(records)
    return scores["sentence_accuracy"], scores["set_accuracy"], scores["accuracy"]


YES, NO, FAILED = ("yes", None), ("no", None), (None, None)


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([YES, YES, NO, NO], (100, 100, 100)),
        ([YES, YES, YES, YES], (50, 100 / 6, 50)),
        ([YES, YES, YES, NO], (200 / 3, 100 / 3, 75)),
        ([("no", 0.6), ("no", 0.7), ("no", 0.8), ("no", 0.9)], (100, 100, 50)),
        ([("yes", 0.9), ("yes", 0.6), ("yes", 0.7), ("no", 0.6)], (50, 0, 75)),
        ([FAILED] * 4, (0, 0, 0)),
        ([YES, YES, NO, ("cat", 0.9)], (50, 0, 75)),
    ],
)
def test_scores_by_hand(replies, expected):
    assert score(*replies) == pytest.approx(expected)


@given(st.lists(st.sampled_from([0.5, 0.7, 1.0]), min_size=4, max_size=4))
def test_ties_earn_the_mean_over_all_orders(probabilities):
    tops = [sorted(order, key=probabilities.__getitem__)[2:] for order in permutations(range(4))]
    right = [sum((n in top) == (n < 2) for n in range(4)) for top in tops]
    expected = 25 * sum(right) / 24, 100 * right.count(4) / 24
    assert score(*(("yes", each) for each in probabilities))[:2] == pytest.approx(expected)


def test_a_run_has_each_tasks_scores_with_errors_over_photos(tmp_path):
    write(tmp_path / "bla", [1, 2])
    write(tmp_path / "bla", [1, 2], "relative_clause")
    rows = [
        {"question_id": q.id, "prediction": "yes" if (q.category, q.image_id) == ("coordination", "1") else q.answer}
        for q in read(tmp_path / "bla").questions
    ]
    (tmp_path / "given.json").write_text(json.dumps(rows))
    options = ["method=predictions", f"predictions={tmp_path}/given.json", "data=bla", f"data.root={tmp_path}/bla"]
    run = evaluate(compose_settings("eval", [*options, f"out={tmp_path}/run", "logger=csv"]))
    scores = json.loads((run / "metrics.json").read_text())
    assert scores["sentence_accuracy"] == 87.5
    assert scores["coordination_sentence_accuracy"] == 75
    assert scores["relative_clause_set_accuracy"] == 100
    assert scores["standard_errors"]["sentence_accuracy"] == pytest.approx(12.5)
