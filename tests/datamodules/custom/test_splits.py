"""The splits of a user's own data."""

import pytest

from datamodules.custom import Custom
from datamodules.splits import Split
from vqa_core.errors import InputError


def write(path, rows, header="question,image"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *rows]))
    return path


def texts(root, split):
    return {question.text for question in Split(Custom(root), split).questions}


def test_a_photos_split_depends_on_that_photo_alone(tmp_path):
    path = write(tmp_path / "all.csv", [f"{n}?,shot{n}.jpg" for n in range(200)])
    held_out = texts(path, "val")
    assert 25 < len(held_out) < 55
    assert texts(path, "train") == texts(path, "custom") - held_out
    others = write(tmp_path / "elsewhere" / "some.csv", [f"{n}?,./x/SHOT{n}.png" for n in range(260, 60, -1)])
    assert texts(others, "val") & texts(path, "custom") == held_out & texts(others, "custom")


def test_no_held_out_photo_is_trained_on_as_one_of_two(tmp_path):
    singles = [f"{n}?,{n}.jpg," for n in range(40)]
    pairs = [f"{n} {n + 1}?,{n}.jpg,{n + 1}.jpg" for n in range(39)]
    path = write(tmp_path / "q.csv", singles + pairs, "question,image,image2")
    held_out = {text[:-1] for text in texts(path, "val") if " " not in text}
    assert held_out and not held_out & {photo for text in texts(path, "train") for photo in text[:-1].split()}


@pytest.mark.parametrize("first", range(6))
def test_two_photos_are_enough(tmp_path, first):
    path = write(tmp_path / "q.csv", [f"A?,{first}.jpg", f"B?,{first + 1}.jpg"])
    assert sorted([*texts(path, "train"), *texts(path, "val")]) == ["A?", "B?"]


def test_a_column_of_splits_is_obeyed(tmp_path):
    marks = ["Training", "train2014", "dev", "Validation", "TEST", "hard"]
    path = write(tmp_path / "q.csv", [f"{n}?,a.jpg,{mark}" for n, mark in enumerate(marks)], "question,image,split")
    found = [texts(path, split) for split in ("train", "val", "test", "hard")]
    assert found == [{"0?", "1?"}, {"2?", "3?"}, {"4?"}, {"5?"}]
    with pytest.raises(InputError, match=r"no split 'easy'. It has: hard, test, train, val"):
        texts(path, "easy")


def test_without_val_it_is_drawn_from_train_and_never_from_test(tmp_path):
    rows = [f"{n}?,{n}.jpg,{'train' if n < 30 else 'test'}" for n in range(60)]
    path = write(tmp_path / "q.csv", rows, "question,image,split")
    assert sorted(int(text[:-1]) for split in ("train", "val") for text in texts(path, split)) == list(range(30))


@pytest.mark.parametrize("layout", ["{}.csv", "quiz_{}.csv", "{}/metadata.csv", "data/{}-00000-of-00001.csv"])
def test_a_folder_of_splits_is_obeyed(tmp_path, layout):
    for name in ("train", "validation", "test"):
        write(tmp_path / layout.format(name), [f"{name}?,a.jpg"])
    write(tmp_path / "answers.csv", ["1,red"], "id,prediction")
    assert [texts(tmp_path, split) for split in ("train", "val", "test")] == [{"train?"}, {"validation?"}, {"test?"}]
    assert Split(Custom(tmp_path), "test").questions.ids() == ["1"]
    assert Split(Custom(tmp_path), "custom").questions.ids() == ["test-1", "train-1", "val-1"]


def test_photos_beside_each_splits_metadata(tmp_path):
    for name in ("train", "test"):
        write(tmp_path / name / "metadata.csv", ["Why?,0.jpg"], "question,file_name")
        (tmp_path / name / "0.jpg").touch()
    assert Split(Custom(tmp_path), "test").photos == {"test/0.jpg": (tmp_path / "test" / "0.jpg",)}


def test_unrelated_tables_are_not_merged(tmp_path):
    for name in ("quiz1.csv", "quiz2.csv"):
        write(tmp_path / name, ["Why?,a.jpg"])
    with pytest.raises(InputError, match=r"quiz1.csv, quiz2.csv"):
        Custom(tmp_path)
