"""Files in the layouts of public benchmarks and of the usual tools."""

import base64
import json

import pyarrow
import pyarrow.parquet
import pytest

from datamodules.custom import Custom
from datamodules.splits import Split
from vqa_core.errors import InputError
from vqa_core.metrics.custom import POPE

JPEG = b"\xff\xd8\xff\xe0" + bytes(60)


def split_of(path, content, **options):
    path.write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, content)))
    return Split(Custom(path, **options), "custom")


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def test_pope_with_its_photos_elsewhere(tmp_path):
    rows = [{"question_id": n, "image": "x.jpg", "text": "Is there an owl?", "label": "no"} for n in (4, 5)]
    photo = touch(tmp_path / "coco" / "val2014" / "x.jpg")
    split = split_of(tmp_path / "pope.json", rows, photos=photo.parent)
    assert [(q.id, q.answer, q.detailed_type) for q in split.questions] == [("4", "no", POPE), ("5", "no", POPE)]
    assert split.photos == {"x.jpg": (photo,)}
    with pytest.raises(InputError, match=r"data\.photos=DIR"):
        _ = split_of(tmp_path / "pope.json", rows).photos


def test_vsr_with_photos_in_two_folders(tmp_path):
    photos = [touch(tmp_path / "coco" / "train2017" / "0.jpg"), touch(tmp_path / "coco" / "val2017" / "1.jpg")]
    rows = [{"image": f"{n}.jpg", "caption": "The owl is on the bus.", "label": n, "relation": "on"} for n in (0, 1)]
    split = split_of(tmp_path / "test.jsonl", rows, photos=tmp_path / "coco")
    assert [(q.answer, q.category) for q in split.questions] == [("no", "on"), ("yes", "on")]
    assert [path for (path,) in map(split.photos.get, split.image_ids)] == photos
    touch(tmp_path / "coco" / "val2017" / "0.jpg")
    with pytest.raises(InputError, match=r"may be .*train2017.* or .*val2017"):
        split.find_photos()


def test_tallyqas_counts_stay_numbers(tmp_path):
    photos = [touch(tmp_path / "all" / "vg" / "VG_100K" / "1.jpg"), touch(tmp_path / "all" / "val2014" / "2.jpg")]
    rows = [
        {"image": "VG_100K/1.jpg", "image_id": 91, "question": "How many owls?", "answer": 0, "issimple": True},
        {"image": "val2014/2.jpg", "image_id": 92, "question": "Count the owls.", "answer": 1, "issimple": False},
    ]
    split = split_of(tmp_path / "test.json", json.dumps(rows), photos=tmp_path / "all")
    assert [(q.answer, q.category) for q in split.questions] == [("0", "simple"), ("1", "complex")]
    assert [path for (path,) in map(split.photos.get, split.image_ids)] == photos


def test_labels_and_counts_in_one_file(tmp_path):
    rows = "question,image,answer\nIs it day?,a,1\nOwls?,a,1\nOwls?,b,2\nCan you say how many owls fly?,a,0"
    assert [q.answer for q in split_of(tmp_path / "q.csv", rows).questions] == ["yes", "1", "2", "0"]


def test_vlmevalkits_letters_and_shared_photos(tmp_path):
    rows = [
        "index\tquestion\thint\tA\tB\tC\tanswer\timage",
        f"7\tWhich door is open?\tLook left.\tB\tA\t\tA\t{base64.b64encode(JPEG).decode()}",
        "8\tWhat flies?\t\towl\t\tbat\tC\t7",
    ]
    split = split_of(tmp_path / "bench.tsv", "\n".join(rows))
    assert [(q.choices, q.answer) for q in split.questions] == [(("B", "A"), "b"), (("owl", "None", "bat"), "bat")]
    ((photo,),) = split.photos.values()
    assert photo.read_bytes() == JPEG


def test_parquet_shards_whose_question_ids_repeat(tmp_path):
    (tmp_path / "data").mkdir()
    for n in (0, 1):
        row = {"id": str(n), "question_id": "1", "question": "Why?", "image": {"bytes": JPEG + bytes(n), "path": None}}
        table = pyarrow.Table.from_pylist([row])
        pyarrow.parquet.write_table(table, tmp_path / "data" / f"test-0000{n}-of-00002.parquet")
    split = Split(Custom(tmp_path), "test")
    assert [q.id for q in split.questions] == ["0", "1"]
    assert [split.photos[q.image_id][0].read_bytes() for q in split.questions] == [JPEG, JPEG + bytes(1)]


def test_each_exchange_of_a_conversation_is_a_question(tmp_path):
    texts = ["<image>\nIs it day?\nOne word, please.", "Yes, it is.", "What flies? A. owl B. bat", "B"]
    turns = [{"from": speaker, "value": text} for speaker, text in zip(["human", "gpt"] * 2, texts, strict=True)]
    rows = [{"id": "t", "conversations": turns}, {"id": "c", "image": "a.jpg", "conversations": turns}]
    assert [(q.id, q.text, q.answer, q.choices) for q in split_of(tmp_path / "chat.json", rows).questions] == [
        ("c-1", "Is it day?", "yes", ()),
        ("c-2", "What flies?", "bat", ("owl", "bat")),
    ]


@pytest.mark.parametrize(
    "answers", ["['red' 'dark pink']", [{"answer": "red", "answer_confidence": "yes"}, {"answer": "dark pink"}]]
)
def test_several_answers(tmp_path, answers):
    (question,) = split_of(tmp_path / "q.jsonl", [{"question": "Hue?", "image": "a", "answers": answers}]).questions
    assert question.answers == ("red", "dark pink")


def test_answers_that_are_positions(tmp_path):
    rows = "question,image,choices,answer\nWhich?,a,2|1|5,1\nWhich?,a,x|y|z,{}"
    assert [q.answer for q in split_of(tmp_path / "zero.csv", rows.format(0)).questions] == ["1", "x"]
    assert [q.answer for q in split_of(tmp_path / "one.csv", rows.format(3)).questions] == ["2", "z"]
    with pytest.raises(InputError, match="from 0 or from 1"):
        _ = split_of(tmp_path / "either.csv", rows.format(2)).questions


def test_two_columns_for_one_field_must_agree_or_one_be_named(tmp_path):
    rows = "Frage,image,answer,label\nIs it?,a,Yes,1\nIs it?,b,no,{}"
    named = {"question": "Frage"}
    assert len(split_of(tmp_path / "same.csv", rows.format(0), columns=named).questions) == 2
    with pytest.raises(InputError, match=r"row 3: both `answer` and `label`.*data\.columns\.answer"):
        _ = split_of(tmp_path / "q.csv", rows.format(1), columns=named).questions
    split = split_of(tmp_path / "q.csv", rows.format(1), columns=named | {"answer": "label"})
    assert [q.answer for q in split.questions] == ["yes", "yes"]
    with pytest.raises(InputError, match=r"no such column.*Did you mean 'label'"):
        _ = split_of(tmp_path / "q.csv", rows.format(1), columns=named | {"answer": "lable"}).questions


def test_the_columns_are_printed_from_the_cache_too(tmp_path, caplog, monkeypatch):
    caplog.set_level("INFO")
    _ = split_of(tmp_path / "q.csv", "text,file_name,label\nWhy?,a.jpg,so").questions
    monkeypatch.setattr(Custom, "read_questions", lambda *_: pytest.fail("read again"))
    _ = Split(Custom(tmp_path / "q.csv"), "custom").questions
    assert caplog.text.count("question=text, image=file_name, answer=label") == 2
