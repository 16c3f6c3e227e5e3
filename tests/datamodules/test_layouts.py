"""The forms in which users have their data, and the limits on it."""

import json
import multiprocessing
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image
from torch.utils.data import DataLoader

from datamodules.custom import Custom
from datamodules.gqa import reader
from tests.data import split_of, task_of
from vqa_core.errors import InputError
from vqa_core.io.photos import open_photo
from vqa_core.question import Needs

QUESTIONS = "val_balanced_questions.json"


@pytest.fixture
def official(toy):
    return json.loads((toy / QUESTIONS).read_text())


def questions(root, split="val", **options):
    return list(split_of(root, split, **options).questions)


def test_archives_in_folders_of_their_own_and_shards(toy, official, tmp_path):
    (shards := tmp_path / "questions1.2" / "train_all_questions").mkdir(parents=True)
    (shards.parent / "val_balanced_questions.JSON").write_text(json.dumps(official))
    for number in (0, 1):
        part = dict(list(official.items())[100 * number :][:100])
        (shards / f"train_all_questions_{number}.json").write_text(json.dumps(part))
    assert questions(tmp_path) == questions(tmp_path, "train", subset="all") == questions(toy)
    shutil.copy(shards / "train_all_questions_0.json", shards / "train_all_questions_2.json")
    with pytest.raises(InputError, match="repeats 100 ids"):
        questions(tmp_path, "train", subset="all")


def test_a_runs_predicted_graphs_are_never_taken_for_true_ones(toy, tmp_path):
    (run := tmp_path / "runs" / "parser").mkdir(parents=True)
    (run / "run.json").write_text("{}")
    shutil.copy(toy / "val_sceneGraphs.json", run)
    with pytest.raises(InputError, match="is missing"):
        _ = split_of(tmp_path).graphs


def test_the_parquet_copy(toy, official, tmp_path):
    rows = []
    for key, record in official.items():
        mentions = [{"objectId": place, "value": value} for place, value in record["annotations"]["question"].items()]
        rows.append(record | {"id": key, "entailed": "[]", "annotations": {"question": mentions}})
    photos = [{"id": p.stem, "image": {"bytes": p.read_bytes(), "path": None}} for p in toy.glob("images/2*")]
    for name, table in (("instructions", rows), ("images", photos)):
        (folder := tmp_path / f"testdev_balanced_{name}").mkdir()
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(table), folder / "testdev-00000-of-00001.parquet")
    assert questions(tmp_path, "testdev") == questions(toy)
    (photo,) = task_of(tmp_path, Needs.PHOTO, split="testdev").evaluation_samples[0].photos
    assert photo.read_bytes() == (toy / "images" / photo.name).read_bytes()


def test_questions_are_prepared_once_by_one_of_many_and_again_after_a_change(official, tmp_path, monkeypatch):
    reads, read = [], reader.read_questions
    monkeypatch.setattr(reader, "read_questions", lambda path: reads.append(path) or read(path))
    (tmp_path / QUESTIONS).write_text(json.dumps(official))
    with ThreadPoolExecutor(4) as pool:
        assert [len(found) for found in pool.map(questions, [tmp_path] * 4)] == [200] * 4
    assert len(reads) == 1
    (tmp_path / QUESTIONS).write_text(json.dumps(dict(list(official.items())[:5])))
    assert len(questions(tmp_path)) == 5


@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_workers_read_the_right_rows(toy, start):
    samples = task_of(toy, Needs.PROGRAM | Needs.SCENE | Needs.REGIONS, "gold").evaluation_samples
    expected = [samples[index] for index in range(len(samples))]  # opens every file before the workers start
    loader = DataLoader(samples, 8, collate_fn=list, num_workers=2, multiprocessing_context=start)
    for ours, gold in zip((sample for batch in loader for sample in batch), expected, strict=True):
        assert (ours.id, ours.program, ours.scene.objects) == (gold.id, gold.program, gold.scene.objects)
        np.testing.assert_array_equal(ours.regions.features, gold.regions.features)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"question": "Why? " * 101}, "question 7, has 504 characters, and the limit is 500"),
        ({"semantic": [{"operation": "select", "argument": "cup"}] * 65}, "65 program steps"),
    ],
)
def test_a_question_past_a_limit_is_refused(tmp_path, record, message):
    (tmp_path / QUESTIONS).write_text(json.dumps({"7": {"question": "Why?", "imageId": 1} | record}))
    with pytest.raises(InputError, match=message):
        questions(tmp_path)


def test_a_repeated_id_a_crowded_scene_and_a_huge_photo_are_refused(tmp_path):
    (tmp_path / QUESTIONS).write_text('{"7": {"question": "A?", "imageId": 1}, "7": {"question": "B?", "imageId": 1}}')
    with pytest.raises(InputError, match=r"repeats 1 ids \(7\)"):
        questions(tmp_path)
    objects = {key: {"name": "cup", "x": 0, "y": 0, "w": 1, "h": 1} for key in range(501)}
    (tmp_path / "val_sceneGraphs.json").write_text(json.dumps({"1": {"width": 9, "height": 9, "objects": objects}}))
    with pytest.raises(InputError, match="graph 1, has 501 objects"):
        _ = split_of(tmp_path).graphs
    Image.new("1", (12_000, 11_000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match=r"huge\.png has 132,000,000 pixels"):
        open_photo(tmp_path / "huge.png")


def test_photos_in_any_mode_and_orientation_look_the_same(tmp_path):
    grey = Image.linear_gradient("L").resize((64, 32))
    turned = Image.Exif()
    turned[0x0112] = 6
    see_through = grey.convert("RGBA")
    see_through.paste((0, 0, 0, 0), (0, 31, 64, 32))
    forms = [(grey.convert(mode), "TIFF", {}) for mode in ("L", "RGB", "CMYK", "LA", "F")]
    forms += [(Image.fromarray(np.asarray(grey, np.uint16) * 257), "PNG", {}), (see_through, "PNG", {})]
    forms += [(grey.rotate(90, expand=True), "JPEG", {"exif": turned, "quality": 100})]
    for photo, kind, options in forms:
        photo.save(tmp_path / "photo.jpg", kind, **options)
        assert np.abs(np.asarray(open_photo(tmp_path / "photo.jpg"), int) - np.asarray(grey)[..., None]).max() <= 5


CUSTOM = {
    "q.csv": 'question,image,answer\n"Is it red, or not?",a.jpg,yes\nCombien de cafés?,sub/b.png,3\n',
    "q.CSV": "\ufeff Question ;IMAGE;Answer;note\r\n;;;\r\n"
    "Is it red, or not?;A.JPG;TRUE;x\r\nCombien de cafés?; sub\\b.png;3.0\r\n\r\n",
    "q.jsonl": '{"question": "Is it red, or not?", "image": "a", "answer": true, "id": 1}\n\n'
    '{"question": "Combien de cafés?", "image": "sub/b.png", "answer": 3, "id": 2}',
}


@pytest.mark.parametrize("name", CUSTOM)
def test_a_users_own_questions(tmp_path, name):
    (tmp_path / "sub").mkdir()
    photos = [tmp_path / "a.jpg", tmp_path / "sub" / "b.png"]
    for path in photos:
        path.touch()
    (tmp_path / name).write_bytes(CUSTOM[name].encode())
    for root in (tmp_path, tmp_path / name):
        task = task_of(root, Needs.PHOTO, reader=Custom, split="custom")
        samples = task.join(task.split, Needs.PHOTO, training=True)
        assert [(s.id, s.text, s.answer, *s.photos) for s in (samples[0], samples[1])] == [
            ("1", "Is it red, or not?", "yes", photos[0]),
            ("2", "Combien de cafés?", "3", photos[1]),
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,image\nIs it red, or not?,a.jpg", "row 2: more cells"),
        ("question,shot\nWhy?,a.jpg", "row 1, has no column for the image.*question, shot.*data.columns.image"),
        ("id,question,image\n1,Why?,a.jpg\n1,How?,a.jpg", "row 3 repeats the id 1 of .*row 2"),
        ("question,image\nWhy?,gone.jpg", "no photo.*gone.jpg"),
        ("", "holds no questions"),
    ],
)
def test_a_mistake_in_them_is_named(tmp_path, text, message):
    (tmp_path / "q.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        task_of(tmp_path, Needs.PHOTO, reader=Custom, split="custom").check(training=False)
