import json
import shutil

import h5py
import numpy as np
import pytest

from datamodules.formats.gqa import read_scenes
from datamodules.formats.region_files import read_region_files
from datamodules.gqa.questions import read_questions
from datamodules.loaders import make_loader
from datamodules.tasks.practice import Practice
from tests.data import split_of, task_of
from vqa_core.errors import InputError
from vqa_core.executor import Executor
from vqa_core.language.grammar import dependencies
from vqa_core.language.lexicon import Lexicon, built_in_entries
from vqa_core.question import Needs

QUESTIONS = "val_balanced_questions.json"
EVERYTHING = Needs.PROGRAM | Needs.SCENE | Needs.REGIONS | Needs.PHOTO


@pytest.fixture
def root(toy, tmp_path):
    return shutil.copytree(toy, tmp_path / "data")


def served(root, needs=EVERYTHING, scenes="regions", **options):
    samples = task_of(root, needs, scenes, **options).evaluation_samples
    return [samples[index] for index in range(len(samples))]


def to_official_format(root):
    images = list(read_region_files([root / "obj36.tsv"]))
    (root / "objects").mkdir()
    info = {}
    for number, part in enumerate((images[::2], images[1::2])):
        with h5py.File(root / "objects" / f"gqa_objects_{number}.h5", "w") as file:
            for name, rows in (("features", [i.features for i in part]), ("bboxes", [i.boxes for i in part])):
                file[name] = [np.pad(array, ((0, 100 - len(array)), (0, 0))) for array in rows]
        for index, image in enumerate(part):
            place = {"file": number, "idx": index, "objectsNum": len(image.boxes)}
            info[image.image_id] = place | {"width": image.width, "height": image.height}
    (root / "objects" / "gqa_objects_info.json").write_text(json.dumps(info))
    (root / "obj36.tsv").unlink()


def assert_same_regions(ours, theirs):
    for first, second in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(first.regions.features, second.regions.features)
        np.testing.assert_array_equal(first.regions.boxes, second.regions.boxes)


def test_a_method_gets_what_it_needs_and_never_the_answer(root):
    for name in ("obj36.tsv", "val_sceneGraphs.json", "train_balanced_questions.json"):
        (root / name).write_text("never opened")
    sample = served(root, Needs.PHOTO)[0]
    assert sample.photos[0].is_file()
    assert (sample.answer, sample.program, sample.scene, sample.regions) == (None, (), None, None)


def test_both_feature_formats_give_the_same_regions(toy, root):
    to_official_format(root)
    assert_same_regions(served(root, Needs.REGIONS), served(toy, Needs.REGIONS))
    with pytest.raises(InputError, match=r"no labels\. Use scenes=gold"):
        served(root)


def test_the_store_is_made_once_outside_the_data_and_again_when_the_source_changes(root):
    before = set(root.rglob("*"))
    path = split_of(root).file_regions.path
    written = path.stat().st_mtime_ns
    assert split_of(root).file_regions.path.stat().st_mtime_ns == written
    assert set(root.rglob("*")) == before
    (root / "obj36.tsv").write_text("".join((root / "obj36.tsv").read_text().splitlines(True)[1:]))
    assert "1000000" not in split_of(root).file_regions


def test_workers_read_the_right_rows_after_the_parent_has_read(toy):
    samples = task_of(toy, Needs.REGIONS).evaluation_samples
    samples.store.regions("2000000")
    assert_same_regions([sample for batch in make_loader(samples, list, 32, 2) for sample in batch], served(toy))


def test_limit_is_a_seeded_sample(toy):
    def ids(**options):
        return [sample.id for sample in served(toy, Needs.TEXT_ONLY, **options)]

    assert ids(limit=10) == ids(limit=10) != ids(limit=10, seed=1)
    assert len(ids(limit=10)) == 10
    assert ids(limit=10) != ids()[:10]


def test_shuffling_gives_every_image_other_features(toy):
    for ours, gold in zip(served(toy, shuffle_features=True), served(toy), strict=True):
        assert not np.array_equal(ours.regions.features, gold.regions.features)
        np.testing.assert_array_equal(ours.regions.boxes, gold.regions.boxes)


def test_files_as_people_save_them_read_the_same(toy, root):
    questions = json.loads((root / QUESTIONS).read_text())
    for question in questions.values():
        question |= {"imageId": int(question["imageId"]), "answer": question["answer"].title(), "note": 1}
    (root / QUESTIONS).write_text(json.dumps(questions, indent=1))
    for name in (QUESTIONS, "obj36.tsv", "objects_vocab.txt"):
        (root / name).write_bytes(b"\xef\xbb\xbf" + (root / name).read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    (root / "images" / "2000000.jpg").rename(root / "images" / "2000000.JPG")
    assert list(read_questions(root / QUESTIONS)) == list(read_questions(toy / QUESTIONS))
    assert_same_regions(served(root), served(toy))
    assert served(root)[0].scene.objects == served(toy)[0].scene.objects


def test_an_edge_to_a_missing_object_is_skipped_and_counted(tmp_path, caplog):
    relations = [{"name": "on", "object": 1}, {"name": "near", "object": "gone"}]
    thing = {"name": "Cup", "x": 10, "y": 0, "w": 20, "h": 50}
    graph = {
        "width": 100,
        "height": 50,
        "weather": {"name": "foggy"},
        "objects": {"0": thing | {"relations": relations}, "1": thing},
    }
    (tmp_path / "graphs.json").write_text(json.dumps({"7": graph}))
    scene = dict(read_scenes(tmp_path / "graphs.json"))["7"]
    cup = scene.objects[0]
    assert (cup.name, cup.box, cup.relations, scene.attributes) == (
        "cup",
        (0.1, 0, 0.3, 1),
        {1: {"on": 1}},
        {"foggy": 1},
    )
    assert "skipped 1 relations" in caplog.text


def cut(path):
    path.write_bytes(path.read_bytes()[:-101])


def drop_last_line(path):
    path.write_text("".join(path.read_text().splitlines(True)[:-1]))


def writing(text):
    return lambda path: path.write_text(text)


def remove(path):
    path.unlink()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (QUESTIONS, remove, f"{QUESTIONS} is missing.*questions1.2.zip"),
        (QUESTIONS, cut, f"{QUESTIONS} is not valid JSON.*fetch it again"),
        (QUESTIONS, writing("{}"), "holds no questions"),
        (QUESTIONS, writing("[]"), "Expected `object`, got `array`"),
        (QUESTIONS, writing('{"07": {"question": "Why?"}}'), "record 07: .*`imageId`"),
        (QUESTIONS, writing('{"07": {"question": "Why?", "imageId": 2000000}}'), r"no program \(07\)"),
        ("obj36.tsv", remove, "no region features"),
        ("obj36.tsv", cut, "obj36.tsv, line 85"),
        ("obj36.tsv", drop_last_line, "8 questions have no region features.*2000024"),
        ("objects_vocab.txt", remove, "objects_vocab.txt"),
        ("objects_vocab.txt", drop_last_line, "outside the 5 lines of objects_vocab.txt"),
        ("images/2000003.jpg", remove, "8 questions have no photo.*2000003"),
    ],
)
def test_bad_input_is_named(root, name, damage, message):
    damage(root / name)
    with pytest.raises(InputError, match=message):
        served(root)


def test_inferred_dependencies_are_gqas_own(samples):
    path = samples / "gqa-programs" / "train_balanced_questions.json"
    written = json.loads(path.read_text())
    for question in read_questions(path):
        expected = [step["dependencies"] for step in written[question.id]["semantic"]]
        assert list(map(list, dependencies(question.program))) == expected


def test_practice_asks_training_questions_about_other_training_images(toy):
    executor = Executor(Lexicon(built_in_entries()))
    task = task_of(toy, Needs.TEXT_ONLY, "gold", Practice(executor, 480 + 300))
    real = {question.id: question.image_id for question in task.data.training.questions}
    made = [sample for sample in task.training_samples if sample.image_id != real[sample.id]]
    assert len(made) == 300
    assert {sample.image_id for sample in made} <= set(real.values())
    assert all(executor.run(sample.program, sample.scene).answer == sample.answer for sample in made)
    answers = [sample.answer for sample in made]
    assert abs(answers.count("yes") - answers.count("no")) <= 3 < answers.count("yes")


def test_evaluation_takes_an_images_questions_together_whatever_the_files_order(toy, tmp_path):
    root = shutil.copytree(toy, tmp_path / "data")
    questions = list(json.loads((path := root / "val_balanced_questions.json").read_text()).items())
    path.write_text(json.dumps(dict(questions[::2] + questions[1::2])))
    samples = served(root)
    assert len({id(sample.regions) for sample in samples}) == len({sample.image_id for sample in samples}) == 25
