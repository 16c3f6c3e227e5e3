import json

import numpy as np
from PIL import Image

from datamodules.toy import write_toy_set
from tests.data import split_of, task_of
from vqa_core.executor import Executor
from vqa_core.executor.operations import OPERATIONS
from vqa_core.language.lexicon import Lexicon, built_in_entries
from vqa_core.question import Needs

GQA_FAMILIES = set(OPERATIONS) - {"count", "compare", "not", "the", "all", "both", "pick", "holds"}


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*.*")}


def test_the_seed_decides_everything(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_toy_set(tmp_path / name, 3, 2, seed)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


def test_both_splits_have_all_twelve_families_and_share_no_picture(toy):
    pictures = []
    for split in ("train", "val"):
        questions = split_of(toy, split).questions
        assert {step.family for question in questions for step in question.program} == GQA_FAMILIES
        pictures.append({path.read_bytes() for (path,) in split_of(toy, split).photos.values()})
    assert len(GQA_FAMILIES) == 12
    assert [len(pictures[0]), len(pictures[1]), len(pictures[0] & pictures[1])] == [60, 25, 0]


def test_the_executor_finds_every_answer_in_the_gold_graphs(toy):
    samples = task_of(toy, Needs.PROGRAM | Needs.SCENE, "gold").training_samples
    executor = Executor(Lexicon(built_in_entries()))
    assert [executor.run(s.program, s.scene).answer for s in samples] == [sample.answer for sample in samples]


def test_answers_are_among_the_choices(toy):
    choices = split_of(toy).choices
    assert all(question.answer in choices[question.id].valid for question in split_of(toy).questions)


def test_features_are_the_pixels_of_their_box(toy):
    image_id = next(iter(json.loads((toy / "val_sceneGraphs.json").read_text())))
    regions = split_of(toy).file_regions.regions(image_id)
    with Image.open(toy / "images" / f"{image_id}.jpg") as picture:
        for box, features in zip(regions.boxes, regions.features, strict=True):
            patch = picture.crop((box * picture.width).round().tolist()).resize((12, 12), Image.Resampling.BOX)
            assert np.abs(np.ravel(patch) / 127.5 - 1 - features).mean() < 0.05
