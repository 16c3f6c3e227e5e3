"""Frozen models on a device that is too small for their batches, or for them."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from compvqa.api.ask_settings import ask_settings
from lightning_modules.scene_parser.module import SceneParser
from models.llm.base import Request
from models.llm.local import LocalLLM
from models.llm.prompt import Prompt
from models.llm.stock import StockEngine
from models.runtime.memory import halving_on_oom
from models.scene_parser.vocabulary import SceneVocabulary
from models.vision.base import ImageModel, VisionRequest
from models.vision.blip import Blip
from models.vision.detectors import GroundingDetector
from models.vision.images import Crop, QuestionImage
from models.vision.owl import OwlDetector
from tests import tiny_models
from vqa_core.errors import InputError
from vqa_core.question import ImageSample
from vqa_core.scene import Scene, SceneObject

PHOTO = Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 20)


def limit_rows(layer, rows):
    """The layer runs out of memory on more rows than that. Returns the sizes of the batches that it refused."""
    refused = []

    def check(_, inputs):
        if len(inputs[0]) > rows:
            refused.append(len(inputs[0]))
            raise torch.OutOfMemoryError

    layer.register_forward_pre_hook(check)
    return refused


def first_convolution(model):
    return next(layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d))


def test_finished_items_are_not_computed_again_and_one_item_is_tried_after_a_release():
    batches, held = [], []

    def compute(batch):
        batches.append(batch)
        for item in batch:
            if len(held) == 2:
                raise torch.OutOfMemoryError
            held.append(item)
            yield -item

    assert list(halving_on_oom(compute, [1, 2, 3, 4, 5], "It", "", held.clear)) == [-1, -2, -3, -4, -5]
    assert batches == [[1, 2, 3, 4, 5], [3, 4, 5], [5]]
    held.append(0)
    assert list(halving_on_oom(compute, [6], "It", "", held.clear)) == [-6]


@pytest.mark.parametrize("options", [(), ("yes", "no")])
def test_an_llm_gives_the_same_replies_in_halves(tmp_path, options):
    llm = LocalLLM(tiny_models.save_llm(tmp_path))
    requests = [Request(Prompt("Say", (), "ab" * n), 6, (), n % 2, str(n), options) for n in range(1, 8)]
    expected = llm.reply(requests)
    refused = limit_rows(llm.engine.model.get_input_embeddings(), 2)
    for found, whole in zip(llm.reply(requests), expected, strict=True):
        assert (found.text, found.likelihoods) == (whole.text, pytest.approx(whole.likelihoods, abs=1e-3))
    assert refused
    limit_rows(llm.engine.model.get_input_embeddings(), 0)
    with pytest.raises(InputError, match=r"runs out of memory on a single input.*size=small.*llm\.device"):
        llm.reply(requests)


def test_an_llm_that_runs_out_of_memory_while_its_engine_is_chosen_still_gets_the_fast_one(tmp_path):
    llm = LocalLLM(tiny_models.save_llm(tmp_path))
    model = llm.load(transformers.AutoModelForCausalLM)
    stock, faults = model.config._attn_implementation, [torch.OutOfMemoryError]

    def fail_once(*_):
        if model.config._attn_implementation != stock and faults:
            raise faults.pop()

    model.register_forward_pre_hook(fail_once)
    assert llm.reply([Request(Prompt("Say", (), "a"), 2)])
    assert not faults and not isinstance(llm.engine, StockEngine)


@pytest.mark.parametrize("kind", ["blip", "owl", "grounding_dino"])
def test_a_vision_model_gives_the_same_results_in_halves(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(ImageModel, "crops_per_batch", 8)  # as on a GPU
    PHOTO.save(tmp_path / "photo.png")
    photo, name = QuestionImage([tmp_path / "photo.png"]), getattr(tiny_models, f"save_{kind}")(tmp_path / "model")
    requests = [VisionRequest(Crop(photo, (x, 0, x + 100, 100)), text) for x in (0, 90, 150) for text in ("a.", "b.")]

    def make():
        return Blip(name) if kind == "blip" else (OwlDetector if kind == "owl" else GroundingDetector)(name, 0.0)

    with torch.inference_mode():
        expected = (whole := make()).compute(requests)
    layer = first_convolution(whole.model if kind == "blip" else whole.parts[0])
    refused = limit_rows(layer, 1)
    for found, right in zip(make().work(requests), expected, strict=True):
        if kind == "blip":
            assert found[:2] == (right.answer, pytest.approx(right.confidence, rel=1e-3))
        else:
            np.testing.assert_allclose(*([[*box, score] for box, score in each] for each in (found, right)), atol=1e-2)
    assert refused
    limit_rows(layer, 0)
    with pytest.raises(InputError, match=r"runs out of memory on a single input.*size=small.*vision\.device"):
        make().work([requests[0]._replace(text="c.")])


@torch.no_grad()
def test_a_scene_parsers_detector_finds_the_same_regions_in_halves(tmp_path):
    samples = []
    for n in range(3):
        PHOTO.rotate(40 * n).save(tmp_path / f"{n}.png")
        samples.append(ImageSample(str(n), (tmp_path / f"{n}.png",), Scene([SceneObject("cube", (n / 4, 0, 1, 1))])))
    words = SceneVocabulary.of([each.gold for each in samples], names=1, attributes=1, relations=1, sideways=False)
    backbone = {"name": "test_resnet", "stages": [2, 3], "frozen_stages": 0, "width": 8}
    detector = {"kind": "torchvision", "backbone": backbone, "side": 64, "proposals": 8, "feature_size": 8}
    graph = {"width": 8, "layers": 1, "pairs": 8, "dropout": 0.0, "prior": "bias", "by_category": True}
    options = {"file_extractor": None, "max_objects": 4, "learn_left_right": False, "lr": 0.0, "weight_decay": 0.0}
    torch.manual_seed(0)
    parser = SceneParser(words=words.words(), detector=detector, graph=graph | {"feature_size": 8}, **options).eval()
    expected = list(parser.read_photos(batch := parser.photo_collator()(samples)))
    refused = limit_rows(first_convolution(parser.detector), 2)
    for pair, whole in zip(parser.read_photos(batch), expected, strict=True):
        for found, right in zip(pair, whole, strict=True):
            np.testing.assert_allclose(found.boxes, right.boxes, atol=1e-4)
            np.testing.assert_allclose(found.features, right.features, atol=1e-4)
    assert refused == [3]


def test_a_model_that_does_not_fit_names_the_options(tmp_path, monkeypatch):
    def refuse(*_):
        raise torch.OutOfMemoryError

    llm = LocalLLM(tiny_models.save_llm(tmp_path))
    monkeypatch.setattr(transformers.PreTrainedModel, "to", refuse)
    with pytest.raises(InputError, match=r"does not fit in the free memory of cpu.*size=small.*llm\.device"):
        llm.reply([Request(Prompt("Say", (), "a"))])


@pytest.mark.parametrize(
    ("gibibytes", "options", "photos", "is_full"),
    [
        (10.7, [], 1, False),
        (10.7, ["size=full"], 1, True),
        (11.7, [], 1, True),
        (15.7, [], 2, False),
        (15.7, ["method=pyramidcoder"], 1, False),
        (15.7, ["llm=openai"], 1, True),
        (23.6, [], 2, True),
    ],
)
def test_ask_takes_the_size_that_the_card_holds(monkeypatch, gibibytes, options, photos, is_full):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=gibibytes * 2**30))
    assert ("Qwen3-VL" in ask_settings(options, photos).module.text) == is_full
