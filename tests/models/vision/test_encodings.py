"""A detector's encodings in the vision model's store."""

import numpy as np
import pytest
import torch
from PIL import Image

from lightning_modules.inference import Placement
from lightning_modules.stage import Stage
from models.batching import run
from models.vision.blip import Blip
from models.vision.images import Crop, QuestionImage
from models.vision.owl import OwlDetector
from tests import tiny_models
from vqa_core.record import Usage


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def photo(tmp_path):
    Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 20).save(tmp_path / "photo.png")
    image = QuestionImage([tmp_path / "photo.png"])
    return Crop(image, image.whole)


@pytest.fixture
def owl(tmp_path):
    return tiny_models.save_owl(tmp_path / "owl")


def method_with(detector, vision="never/loaded", **options):
    method = Stage()
    method.detector = detector
    method.vision = Blip(vision, **options)
    method.place(Placement())
    return method


def stored_files(cache):
    return list(cache.glob("encodings*/*"))


@pytest.mark.parametrize("family", ["owlvit", "owlv2"])
def test_a_second_method_encodes_nothing_and_finds_the_same(family, photo, tmp_path, monkeypatch):
    name = tiny_models.save_owl(tmp_path / "owl", family)
    boxes = [(0.1, 0.2, 0.5, 0.9)]
    run(method_with(OwlDetector(name, 0.1)).detector.candidates(photo, "dog"))

    second = method_with(OwlDetector(name, 0.2)).detector
    with monkeypatch.context() as patch:
        patch.setattr(OwlDetector, "encode", lambda *_: pytest.fail("encoded again"))
        found = run(second.candidates(photo, "cup"))
        features = run(second.features(photo, boxes))

    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path / "empty"))
    alone = OwlDetector(name, 0.2)
    assert found == run(alone.candidates(photo, "cup"))
    np.testing.assert_array_equal(features, run(alone.features(photo, boxes)))


def test_other_weights_and_another_precision_get_encodings_of_their_own(photo, owl, cache, tmp_path):
    run(method_with(OwlDetector(owl, 0.1)).detector.candidates(photo, "a"))
    with torch.autocast("cpu", torch.bfloat16):
        run(method_with(OwlDetector(owl, 0.1)).detector.candidates(photo, "b"))
    tiny_models.save_owl(tmp_path / "owl", "owlv2")
    run(method_with(OwlDetector(owl, 0.1)).detector.candidates(photo, "c"))
    assert len(stored_files(cache)) == 3


def test_the_vision_models_limit_holds_for_both_models_together(photo, owl, cache, tmp_path):
    blip = tiny_models.save_blip(tmp_path / "blip")

    def store_both(gigabytes, text):
        for path in stored_files(cache):
            path.unlink()
        method = method_with(OwlDetector(owl, 0.1), blip, cache_gigabytes=gigabytes)
        run(method.vision.ask(photo, text, Usage()))
        run(method.detector.candidates(photo, text))
        return [path.stat().st_size for path in stored_files(cache)]

    sizes = store_both(1, "a")
    assert len(sizes) == 2
    assert len(store_both((sum(sizes) - 1) / 1e9, "b")) == 1
    assert store_both(0, "c") == []


class OwnOwl(OwlDetector):
    def encode(self, images):
        return [tuple(patches) for patches in super().encode(images)]


def test_neither_a_crop_nor_the_encoding_of_a_users_detector_is_stored(photo, owl, cache):
    assert run(method_with(OwnOwl(owl, 0.1)).detector.candidates(photo, "cup"))
    assert run(method_with(OwlDetector(owl, 0.1)).detector.candidates(Crop(photo.image, (0, 0, 99, 99)), "cup"))
    assert not stored_files(cache)
