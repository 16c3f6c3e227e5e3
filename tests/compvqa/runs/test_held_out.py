"""No evaluation scores a checkpoint on its training photos, unless the user names the split."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from compvqa.commands.compare import compare
from compvqa.runs.resuming import is_finished
from datamodules.custom import Custom
from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from datamodules.seen_photos import SeenPhotos
from datamodules.splits import Split
from tests.commands import Commands
from vqa_core.errors import InputError

SIZES = [f"model.network.{size}" for size in ("hidden_size=8", "embedding_size=8", "layers=1")]
TRAINING = ["model=program_parser", "epochs=1", "data=custom"]


def write_file(folder, numbers, splits=None, shade=0, photos=True, thing="cup"):
    """Writes a question about each photo `1.png`, `2.png` ... Another `shade` gives other photos these names."""
    folder.mkdir(exist_ok=True)
    lines = ["id,image,question,answer,program" + (",split" if splits else "")]
    for place, number in enumerate(numbers):
        if photos:
            Image.new("RGB", (4, 4), (number, shade, 0)).save(folder / f"{number}.png")
        row = f"q{number},{number}.png,Is there a {thing}?,yes,select: {thing} -> exist: ?"
        lines.append(f"{row},{splits[place]}" if splits else row)
    (folder / "q.csv").write_text("\n".join(lines))
    return folder / "q.csv"


def whole(file):
    return Split(Custom(file), "custom")


class CommandsWithParser(Commands):
    def __init__(self, root, runs):
        super().__init__(root, runs)
        self.parser = self.train(*TRAINING, *SIZES)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Commands on a file of six photos, and a parser that was trained on the first four."""
    folder = tmp_path_factory.mktemp("own")
    file = write_file(folder / "data", range(1, 7), ["train"] * 4 + ["val"] * 2)
    return CommandsWithParser(file, folder / "runs")


def evaluate(own, *options):
    return own.evaluate("method=program_parser", "data=custom", f"checkpoint={own.parser}", *options)


def scored(run):
    """Returns the numbers of the photos that a run evaluated."""
    return sorted(int(record["image_id"].removesuffix(".png")) for record in Commands.read(run, "records.jsonl"))


def test_by_default_only_other_photos_are_scored_and_the_run_says_so(own, capsys, tmp_path):
    run = evaluate(own, f"out={tmp_path / 'run'}")
    description = own.read(run, "run.json")
    assert (scored(run), description["seen"], description["partial"]) == ([5, 6], [], False)
    for text in (capsys.readouterr().out, (run / "report.html").read_text()):
        assert "Left out: 4 of the split" in text
    options = ["method=program_parser", "data=custom", f"checkpoint={own.parser}", f"out={run}"]
    assert is_finished(own.settings("eval", *options))


def test_an_evaluation_that_leaves_out_photos_builds_one_datamodule(own, monkeypatch):
    built = []
    init = DataModule.__init__

    def noting(self, *arguments, **options):
        built.append(self)
        init(self, *arguments, **options)

    monkeypatch.setattr(DataModule, "__init__", noting)
    assert scored(evaluate(own)) == [5, 6]
    assert len(built) == 1


def test_a_named_split_is_scored_whole_and_flagged(own):
    run = evaluate(own, "data.split=custom")
    assert scored(run) == [1, 2, 3, 4, 5, 6]
    assert own.read(run, "run.json")["seen"] == [f"checkpoint={own.parser} has seen 4 of these 6 photos"]
    assert own.read(evaluate(own, "data.split=val"), "run.json")["seen"] == []


def test_a_file_of_seen_photos_alone_is_refused(own, tmp_path):
    with pytest.raises(InputError, match=r"every photo .* name data\.split=custom"):
        evaluate(own, f"data.root={write_file(tmp_path, [1, 2])}")


def test_a_moved_checkpoint_knows_the_photos_of_the_run_that_it_started_from(own, tmp_path):
    later = write_file(tmp_path / "later", [7, 1, 8], ["train", "val", "val"])
    tuned = own.train(*TRAINING, f"init={own.parser}", f"data.root={later}")
    assert scored(tuned) == [8]
    moved = shutil.copy(tuned / "model.ckpt", tmp_path / "moved.ckpt")
    every = write_file(tmp_path / "every", range(1, 9))
    assert scored(evaluate(own, f"checkpoint={moved}", f"data.root={every}")) == [5, 6, 8]


def test_a_copy_of_a_training_photo_is_not_validated_on_and_a_shared_one_is_flagged(own, tmp_path):
    file = write_file(tmp_path, [1, 2, 3, 4], ["train", "train", "val", "val"])
    shutil.copy(tmp_path / "1.png", tmp_path / "3.png")
    file.write_text(file.read_text() + "\nagain,2.png,Is there a dog?,no,select: dog -> exist: ?,val")
    run = own.train(*TRAINING, *SIZES, f"data.root={file}")
    assert (scored(run), own.read(run, "run.json")["seen"]) == ([2, 4], ["this training has seen 1 of these 2 photos"])


def test_another_method_gets_the_same_questions(own, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "fixtures" / "release-0.5")
    vision = ["data=custom", "limit=1", "vision._target_=stubs.Optimist"]
    hybrid = own.evaluate("method=hybrid", f"programs={own.parser}", "detector._target_=stubs.CupFinder", *vision)
    direct = own.evaluate("method=direct", f"data.unseen_by={own.parser}", *vision)
    assert scored(hybrid) == scored(direct) in ([5], [6])
    assert own.read(hybrid, "run.json")["config"]["data"]["unseen_by"] == [str(own.parser / "model.ckpt")]
    compare([str(direct), str(hybrid), f"out={tmp_path / 'page.html'}"])
    assert "a sample of 1 of the split&#39;s 2" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("had_photos", [True, False])
@pytest.mark.parametrize("has_photos", [True, False])
def test_photos_are_known_in_a_file_that_was_moved_extended_and_reordered(tmp_path, had_photos, has_photos):
    seen = SeenPhotos.of(whole(write_file(tmp_path / "first", [1, 2], photos=had_photos)))
    later = whole(write_file(tmp_path / "second", [3, 2, 4, 1], photos=has_photos))
    assert SeenPhotos.unpacked(seen.packed()).among(later) == {"1.png", "2.png"}
    other = whole(write_file(tmp_path / "third", [1, 2], shade=9, photos=has_photos, thing="dog"))
    assert seen.among(other) == set()


def test_a_photo_goes_by_its_bytes_and_not_by_its_name(tmp_path):
    seen = SeenPhotos.of(whole(write_file(tmp_path / "first", [1, 2])))
    namesakes = write_file(tmp_path / "second", [1, 2, 3], shade=9)
    shutil.copy(tmp_path / "first" / "1.png", tmp_path / "second" / "3.png")
    assert seen.among(whole(namesakes)) == {"3.png"}


def test_a_data_sets_sample_is_known_by_its_ids_and_in_a_users_file(toy, tmp_path):
    sample = Split(GQA(toy), "train", limit=5)
    seen = SeenPhotos.of(sample)
    assert seen.among(Split(GQA(toy), "train").as_images) == set(sample.image_ids)
    assert seen.among(Split(GQA(toy), "val")) == set()
    assert sum(map(len, seen.packed().values())) < 24 * len(sample.image_ids)
    file = write_file(tmp_path, [1, 2])
    shutil.copy(toy / "images" / f"{sample.image_ids[0]}.jpg", tmp_path / "2.png")
    assert seen.among(whole(file)) == {"2.png"}
