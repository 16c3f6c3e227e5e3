"""Vision-language models and OWL, against transformers' own way to run them."""

import pytest
import torch
import transformers
from PIL import Image

from models.batching import run, together
from models.vision.base import SHORT_ANSWER
from models.vision.images import Crop, QuestionImage
from models.vision.owl import OwlDetector
from models.vision.vlm import VisionLanguageModel
from models.vision.vlm_prompt import ImageChat
from models.vision.vlm_reading import CachedReading, Reading, SharedReading
from tests import tiny_models
from vqa_core.record import Usage

QUESTIONS = ["Is it red?", "What is the longest thing here?", "Who?"]


@pytest.fixture
def photos(tmp_path):
    Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 20).save(tmp_path / "a.png")
    Image.linear_gradient("L").resize((90, 150)).save(tmp_path / "b.png")
    return [tmp_path / "a.png", tmp_path / "b.png"]


def whole(paths):
    return Crop(image := QuestionImage(paths), image.whole)


def stock_inputs(processor, paths, question):
    content = [{"type": "image", "image": Image.open(path).convert("RGB")} for path in paths]
    messages = [{"role": "user", "content": [*content, {"type": "text", "text": f"{question}\n{SHORT_ANSWER}"}]}]
    return processor.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


@pytest.mark.parametrize("family", ["llava", "idefics3", "qwen3_vl", "SmolVLM"])
def test_greedy_answers_equal_stock_generation(family, photos, tmp_path):
    is_real = family == "SmolVLM"
    name = (
        tiny_models.real("HuggingFaceTB/SmolVLM-256M-Instruct")
        if is_real
        else tiny_models.save_vlm(tmp_path / "m", family)
    )
    ours = VisionLanguageModel(name, processor={"do_image_splitting": False} if is_real else None)
    stock = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
    asked = [(paths, text) for text in QUESTIONS[: 1 if is_real else 3] for paths in (photos[:1], photos)]
    expected = []
    for paths, text in asked:
        tokens = stock.generate(
            **(inputs := stock_inputs(ours.processor, paths, text)), max_new_tokens=16, do_sample=False
        )
        reply = ours.processor.decode(tokens[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        expected.append(reply.strip().rstrip("."))
    assert [each.answer for each in run(together(ours.ask(whole(p), text, Usage()) for p, text in asked))] == expected
    assert ours.reading is SharedReading and (is_real or len(set(expected)) > 2)


@pytest.mark.parametrize("reading", [Reading, CachedReading, SharedReading])
def test_options_are_weighed_by_the_stock_models_probabilities(photos, tmp_path, reading, monkeypatch):
    monkeypatch.setattr("models.vision.vlm_options.NEGLIGIBLE", 0)
    ours = VisionLanguageModel(tiny_models.save_vlm(tmp_path / "m", "llava"))
    ours.reading, inputs = reading, stock_inputs(ours.processor, photos[:1], "ab, ac or d?")

    def prob(text):
        ids = ours.processor.tokenizer.encode(text)
        logits = ours.model(torch.cat([inputs.input_ids, torch.tensor([ids])], 1), inputs.pixel_values).logits
        return logits[0, -len(ids) - 1 : -1].softmax(-1)[range(len(ids)), ids].prod()

    options = ("ab", "ac", "d")
    expected = torch.stack([sum(prob(s + t) for s in ("", " ") for t in (o, o.capitalize())) for o in options])
    probs = run(ours.choose(whole(photos[:1]), "ab, ac or d?", options)).probs
    assert probs == pytest.approx((expected / expected.sum()).tolist(), abs=1e-4)


@pytest.mark.parametrize("family", ["llava", "idefics3", "qwen3_vl"])
def test_every_reading_gives_the_same_replies_after_another_image(family, photos, tmp_path):
    ours, replies = VisionLanguageModel(tiny_models.save_vlm(tmp_path / "m", family)), []
    for kind in (Reading, CachedReading, SharedReading):
        first, second = (kind(ImageChat(ours.model, ours.processor, whole([path]).photos())) for path in photos)
        replies.append([reply for image in (first, second, first) for reply in image.replies(QUESTIONS, 5)])
    for each in replies[1:]:
        assert each == [(ids, pytest.approx(score, abs=1e-3)) for ids, score in replies[0]]


@pytest.mark.parametrize("family", ["owlvit", "owlv2"])
def test_owl_gives_the_stock_best_box_and_encodes_a_photo_once(family, photos, tmp_path):
    ours, crop = OwlDetector(tiny_models.save_owl(tmp_path / "owl", family), threshold=0.0), whole(photos[:1])
    (model, processor), passes = ours.parts, []
    outputs = model(**processor(text=[["a photo of a cup"]], images=crop.pixels(), return_tensors="pt"))
    (stock,) = processor.post_process_grounded_object_detection(outputs, 0.0, [(200, 300)])
    model.base_model.vision_model.register_forward_hook(lambda *_: passes.append(1))
    (box, score), _ = (run(ours.find(crop, phrase))[0] for phrase in ("Cup", "a very long phrase " * 9))
    expected = stock["boxes"][stock["scores"].argmax()].clamp(min=0).minimum(torch.tensor([300, 200] * 2))
    assert [*box, score] == pytest.approx([*expected.tolist(), float(stock["scores"].max())], abs=1e-2)
    assert passes == [1]
