"""The scene parser through the commands. Those on `scene_run` run on each back end that is installed."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from PIL import Image

import compvqa
from compvqa.config.options import compose_settings
from datamodules.datamodule import DataModule
from datamodules.formats import gqa as gqa_formats
from datamodules.toy import write_toy_set
from lightning_modules.scene_parser import SceneParser, parsed_scenes, region_cache
from lightning_modules.scene_parser.detector_training import DetectorTraining
from tests import tiny_models
from tests.commands import TINY_SCENE_PARSER as TINY
from vqa_core.errors import InputError

HAS_DETECTRON2 = find_spec("detectron2") is not None
needs_detectron2 = pytest.mark.skipif(not HAS_DETECTRON2, reason="run by `make test-detectron2`")


def read_scenes(path):
    return dict(gqa_formats.read_scenes(path))


@pytest.fixture(scope="module", params=["torchvision", pytest.param("detectron2", marks=needs_detectron2)])
def back_end(request):
    return f"model.detector={request.param}"


@pytest.fixture(scope="module")
def photos_only(tmp_path_factory):
    """A toy set without a region file."""
    root = tmp_path_factory.mktemp("photos")
    write_toy_set(root, train_images=300, val_images=20, seed=3)
    (root / "obj36.tsv").unlink()
    return f"data.root={root}"


@pytest.fixture(scope="module")
def scene_run(commands, back_end, photos_only):
    return commands.train(*TINY, back_end, photos_only, "detector_training.epochs=6", "graph_epochs=4")


def test_it_learns_to_parse_unseen_pictures(commands, scene_run):
    scores = commands.read(scene_run, "metrics.json")
    assert scores["predcls_learned_recall@20"] > 95
    assert scores["detection_map"] > 50
    assert scores["sgdet_recall@50"] > 25
    assert (scores["images"], scores["accuracy"]) == (20, None)
    weights = torch.load(scene_run / "model.ckpt")["state_dict"]
    assert {int(count) for name, count in weights.items() if name.endswith("num_batches_tracked")} == {0}
    assert sorted(path.name for path in scene_run.glob("*.ckpt")) == ["model.ckpt"]


def test_batch_size_changes_no_prediction(commands, scene_run, photos_only, monkeypatch, tmp_path):
    monkeypatch.setattr(region_cache, "PHOTOS_PER_BATCH", 1)
    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path))
    run = commands.evaluate("method=scene_parser", f"checkpoint={scene_run}", photos_only, "batch_size=1")
    ours, theirs = (read_scenes(folder / "val_sceneGraphs.json") for folder in (run, scene_run))
    assert [s.objects for s in ours.values()] == [s.objects for s in theirs.values()]
    assert any(node.relations for scene in ours.values() for node in scene.objects)
    assert (
        commands.read(run, "metrics.json")["sgdet_recall@50"]
        == commands.read(scene_run, "metrics.json")["sgdet_recall@50"]
    )


def test_the_network_beats_the_prior_alone(commands, scene_run, photos_only):
    run = commands.evaluate("method=scene_parser", f"checkpoint={scene_run}", photos_only, "method.prior_alone=true")
    assert commands.read(run, "metrics.json")["predcls_learned_recall@20"] < 80


def test_graphs_are_parsed_once_and_answer_questions(commands, scene_run, photos_only, monkeypatch):
    first = commands.evaluate("method=symbolic", "programs=gold", photos_only)
    description = commands.read(first, "run.json")
    assert (description["config"]["scenes"], description["gold_scenes"]) == (str(scene_run), False)
    assert commands.read(first, "metrics.json")["accuracy"] > 55
    monkeypatch.delattr(SceneParser, "parse")
    second = commands.evaluate("method=symbolic", "programs=gold", photos_only)
    assert commands.read(second, "records.jsonl") == commands.read(first, "records.jsonl")


def test_lxmert_reads_the_parsers_own_regions_and_no_others(commands, scene_run, photos_only, lxmert_run):
    run = commands.train(
        "model=lxmert_exec", "epochs=1", "min_questions=0", "limit=60", f"scenes={scene_run}", photos_only
    )
    evaluate = ["method=lxmert_exec", "programs=gold", "limit=60"]
    again = commands.evaluate(*evaluate, f"checkpoint={run}", photos_only)
    assert commands.read(again, "predictions.json") == commands.read(run, "predictions.json")
    with pytest.raises(InputError, match=r"trained on other region features \(scene parser"):
        commands.evaluate(*evaluate, f"checkpoint={run}", "regions=file", "scenes=gold")
    with pytest.raises(InputError, match=r"trained on other region features \(obj36"):
        commands.evaluate(*evaluate, f"checkpoint={lxmert_run}", f"regions={scene_run}")
    mixed = commands.evaluate(*evaluate, f"checkpoint={lxmert_run}", f"scenes={scene_run}")
    assert commands.read(mixed, "run.json")["config"]["regions"] == "file"


def test_your_own_photos_get_the_answers_of_an_evaluation(commands, scene_run, photos_only, parser_run, tmp_path):
    stages = [f"programs={parser_run}", f"scenes={scene_run}"]
    lxmert = commands.train("model=lxmert_exec", "epochs=1", "min_questions=0", "limit=60", stages[1], photos_only)
    for options in (["method=symbolic", *stages], ["method=lxmert_exec", f"checkpoint={lxmert}", *stages]):
        records = commands.read(commands.evaluate(*options, photos_only), "records.jsonl")[:8]
        photo = shutil.copy(Path(photos_only.partition("=")[2]) / "images" / "2000000.jpg", tmp_path / "mine.jpg")
        (tmp_path / "broken.jpg").write_bytes(photo.read_bytes()[:900])
        rows = ["question,image", *(f"{record['question']},mine.jpg" for record in records), "Is it red?,broken.jpg"]
        (tmp_path / "mine.csv").write_text("\n".join(rows))
        *mine, broken = commands.read(
            commands.evaluate(*options, "data=custom", f"data.root={tmp_path}"), "records.jsonl"
        )
        asked = compvqa.Asker(*options, "trainer.accelerator=cpu").ask_all(
            photo, [record["question"] for record in records]
        )
        assert [r["answer"] for r in records] == [r["answer"] for r in mine] == [answer.answer for answer in asked]
        assert (broken["answer"], broken["status"]) == (None, "unreadable_photo")
        assert "broken.jpg" in broken["trace"][0]["result"]
    assert f"Answer: {asked[0].answer}" in repr(asked[0]) and "<iframe sandbox" in asked[0]._repr_html_()
    parsed = commands.evaluate("method=scene_parser", f"checkpoint={scene_run}", "data=custom", f"data.root={tmp_path}")
    assert list(read_scenes(parsed / "custom_sceneGraphs.json")) == ["mine.jpg"]


def test_lxmert_and_the_scene_parser_are_fine_tuned(commands, scene_run, photos_only, parser_run, tmp_path):
    lxmert = commands.train(
        "model=lxmert_exec", "epochs=1", "min_questions=0", "limit=60", f"scenes={scene_run}", photos_only
    )
    photos = sorted(Path(photos_only.partition("=")[2]).glob("images/2*"))[:10]
    (tmp_path / "mine.csv").write_text(
        "\n".join(["question,image,answer", *(f"Whose cone?,{p},theirs" for p in photos)])
    )
    own = ["data=custom", f"data.root={tmp_path}", "epochs=8", "model.lr=1e-2", "model.restrict_answers=false"]
    run = commands.train("model=lxmert_exec", f"init={lxmert}", f"programs={parser_run}", "min_questions=0", *own)
    assert {record["answer"] for record in commands.read(run, "records.jsonl")} == {"theirs"}
    options = [f"init={scene_run}", "epochs=1", "detector_training.lr=0", "model.lr=0", "limit=20", photos_only]
    scores = commands.read(commands.train("model=scene_parser", *options), "metrics.json")
    assert scores["detection_map"] > 50


@pytest.fixture
def odd_root(toy, tmp_path):
    """The first images of each split have no object, one, no relation, bad boxes, and odd photos."""
    root = shutil.copytree(toy, tmp_path / "data")
    for split in ("train", "val"):
        path = root / f"{split}_sceneGraphs.json"
        keys, graphs = zip(*list(json.loads(path.read_text()).items())[:8], strict=True)
        for graph in graphs[:4]:
            for node in graph["objects"].values():
                node["relations"] = []
        graphs[0]["objects"] = graphs[1]["objects"] = {}
        graphs[2]["objects"] = dict([graphs[2]["objects"].popitem()])
        boxes = ({"w": 0, "h": 0}, {"x": -40, "w": 500}, {"x": 300, "y": 300, "w": -5})
        for node, box in zip(graphs[4]["objects"].values(), boxes, strict=False):
            node.update(box)
        path.write_text(json.dumps(dict(zip(keys, graphs, strict=True))))
        for key, change in ((keys[5], lambda p: p.convert("L")), (keys[6], lambda p: p.resize((50, 50)))):
            change(Image.open(root / "images" / f"{key}.jpg")).save(root / "images" / f"{key}.jpg")
    return root


@pytest.mark.parametrize("detector", ["torchvision", "regions", pytest.param("detectron2", marks=needs_detectron2)])
def test_odd_images_give_finite_weights_and_valid_graphs(commands, odd_root, detector):
    options = [f"model.detector={detector}", f"data.root={odd_root}", "batch_size=1", "detector_training.batch_size=1"]
    run = commands.train(*TINY, *options, "epochs=1")
    assert all(value.isfinite().all() for value in torch.load(run / "model.ckpt")["state_dict"].values())
    assert len(read_scenes(run / "val_sceneGraphs.json")) == 8
    assert all(value == value for value in commands.read(run, "metrics.json").values())


def test_a_photo_of_another_shape_is_skipped_and_counted(commands, odd_root, monkeypatch, caplog):
    train, val = (list(read_scenes(odd_root / f"{split}_sceneGraphs.json")) for split in ("train", "val"))
    for key in (train[3], val[3]):
        Image.new("RGB", (192, 100)).save(odd_root / "images" / f"{key}.jpg")
    seen = {DetectorTraining: set(), SceneParser: set()}
    for stage, step in {stage: stage.training_step for stage in seen}.items():

        def noting(self, batch, *, step=step):
            seen[type(self)].update(batch.ids if hasattr(batch, "ids") else (each.id for each in batch.samples.all))
            return step(self, batch)

        monkeypatch.setattr(stage, "training_step", noting)
    options = [*TINY, f"data.root={odd_root}", "batch_size=1", "detector_training.batch_size=1", "epochs=1"]
    run = commands.train(*options)
    assert [*seen.values()] == [set(train) - {train[3]}] * 2
    assert commands.read(run, "metrics.json")["by_status"] == {"ok": 7, "unreadable_photo": 1}
    assert "Skipping 1 of 8 train photos" in caplog.text
    for key in train[:5]:
        Image.new("RGB", (192, 100)).save(odd_root / "images" / f"{key}.jpg")
    with pytest.raises(InputError, match=r"is 192 x 100 pixels, but its scene graph is for 192 x 192.* 5 of 8 photos"):
        commands.train(*options)


def test_on_a_region_file_it_learns_left_and_right_and_needs_no_photos(commands, toy, tmp_path):
    root = shutil.copytree(toy, tmp_path / "data", ignore=shutil.ignore_patterns("images"))
    options = ["model.detector=regions", "model.learn_left_right=true", f"data.root={root}", "model.lr=1e-2"]
    run = commands.train(*TINY, *options, "graph_epochs=12", "trainer.check_val_every_n_epoch=12")
    assert commands.read(run, "metrics.json")["sgdet_recall@20"] > 90
    (root / "val_sceneGraphs.json").unlink()
    (root / "objects_vocab.txt").write_text((root / "objects_vocab.txt").read_text().replace("cone", "tent"))
    unlabelled = commands.evaluate("method=scene_parser", f"data.root={root}")
    assert commands.read(unlabelled, "metrics.json")["sgdet_recall@20"] is None
    assert len(read_scenes(unlabelled / "val_sceneGraphs.json")) == 25
    assert '"tent"' in (unlabelled / "val_sceneGraphs.json").read_text()


@pytest.fixture(scope="module")
def owl_run(commands, tmp_path_factory):
    """The pretrained model is gone afterwards."""
    owl = tiny_models.save_owl(tmp_path_factory.mktemp("owl"))
    run = commands.train("model=scene_parser", f"model.owl.name={owl}", "epochs=1", "limit=8")
    shutil.rmtree(owl)
    return run


def test_owl_is_the_small_default_and_stays_frozen_in_a_checkpoint_that_stands_alone(commands, owl_run, odd_root):
    tuned = commands.train("model=scene_parser", f"init={owl_run}", "epochs=1", f"data.root={odd_root}")
    before, after = (torch.load(run / "model.ckpt", weights_only=True) for run in (owl_run, tuned))
    assert before["hyper_parameters"]["detector"]["kind"] == "owl"
    changed = [key for key, value in before["state_dict"].items() if not value.equal(after["state_dict"][key])]
    assert "graph.relation_head.weight" in changed and not any(key.startswith("detector.") for key in changed)
    assert not any("text_model" in key for key in before["state_dict"])
    again = commands.evaluate("method=scene_parser", f"checkpoint={owl_run}", "limit=8")
    assert commands.read(again, "val_sceneGraphs.json") == commands.read(owl_run, "val_sceneGraphs.json")


def test_owls_graphs_and_regions_answer_questions(commands, owl_run, toy):
    inputs = [f"scenes={owl_run}", f"regions={owl_run}", "limit=8"]
    lxmert = commands.train("model=lxmert_exec", "epochs=1", "min_questions=0", *inputs)
    symbolic = commands.evaluate("method=symbolic", "programs=gold", f"scenes={owl_run}", "limit=8")
    assert all(len(commands.read(run, "records.jsonl")) == 8 for run in (lxmert, symbolic))
    parsed = parsed_scenes.ParsedScenes(SceneParser.load(owl_run / "model.ckpt"))
    scene, regions = parsed.parse_photos((toy / "images" / "2000000.jpg",))
    assert regions.features.shape == (len(scene.objects), parsed.parser.detector.feature_size)


@pytest.mark.parametrize("options", [["data=toy"], ["data=gqa", "data.root=anywhere", "size=full"]], ids=str)
def test_the_toy_set_and_the_full_size_train_their_detector(options):
    assert compose_settings("train", ["model=scene_parser", *options]).module.options["detector"] == "torchvision"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["detector_training.epochs=2"], "'detector_training.epochs' has no effect on model.detector=owl"),
        (["model.backbone.width=8"], "'model.backbone.width' has no effect on model.detector=owl"),
        (["model.pretrained=false", "model.owl.name=mine"], "no effect on model.detector=torchvision"),
        (["model.pretrained=false", "model.detector=owl"], "needs its pretrained weights"),
    ],
)
def test_options_of_another_detector_are_refused(commands, options, message):
    settings = commands.settings("train", "model=scene_parser", *options)
    with pytest.raises(InputError, match=message):
        settings.module.build(data=DataModule(settings.reader.build(), None, **settings.data), given=settings.given)


@pytest.mark.skipif(HAS_DETECTRON2, reason="needs an environment without detectron2")
def test_without_detectron2_the_error_gives_the_install_command(commands):
    with pytest.raises(InputError, match="make detectron2"):
        commands.train(*TINY, "model.detector=detectron2")


@needs_detectron2
def test_a_zoo_config_starts_from_its_weights_and_sees_as_detectron2_does(commands, tmp_path):
    from detectron2 import model_zoo
    from detectron2.modeling import build_model

    name = "COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml"
    config = model_zoo.get_config(name)
    config.MODEL.DEVICE = "cpu"
    stock = build_model(config).eval()
    for key, value in stock.state_dict().items():
        if key.endswith(("conv3.norm.weight", "stem.conv1.norm.weight")):
            value.fill_(0.01)  # keeps random activations in range
    torch.save({"model": stock.state_dict()}, tmp_path / "zoo.pth")
    options = [f"model.detectron2.config={name}", f"model.detectron2.weights={tmp_path / 'zoo.pth'}", "limit=4"]
    run = commands.train(
        *TINY, "model.detector=detectron2", *options, "model.pretrained=true", "epochs=1", "detector_training.lr=0"
    )
    (tmp_path / "zoo.pth").unlink()
    pixels = torch.randint(256, (1, 3, 64, 64), dtype=torch.uint8)
    expected = stock.backbone(stock.preprocess_image([{"image": pixels[0].flip(0)}]).tensor)
    torch.testing.assert_close(SceneParser.load(run / "model.ckpt").detector.eval().backbone_features(pixels), expected)
