"""The losses of vision models against transformers' own, the known traps of fine-tuning, and stored encodings."""

import os
from pathlib import Path

import pytest
import torch
import transformers
from PIL import Image

from lightning_modules.vision.gradients import mean_loss
from models.batching import run, together
from models.vision.blip import Blip
from models.vision.encodings import EncodingStore
from models.vision.images import Crop, QuestionImage
from models.vision.tunable import Example, PhotoExamples
from models.vision.vlm import VisionLanguageModel
from models.vision.vlm_losses import reply_tokens
from models.vision.vlm_prompt import ImageChat
from tests import tiny_models
from tests.models.vision.test_vlm import stock_inputs
from vqa_core.record import Usage

EXAMPLES = [Example("Who?", "a long one"), Example("What is the longest thing here?", "b"), Example("Is it?", "no")]
FAMILIES = ["blip", "llava", "idefics3", "qwen3_vl"]
RANDOM_ADAPTER = {"r": 2, "init_lora_weights": False}
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    chat_models = {family: tiny_models.save_vlm(folder / family, family) for family in FAMILIES[1:]}
    return chat_models | {"blip": tiny_models.save_blip(folder / "blip", text_layers=2)}


@pytest.fixture
def crops(tmp_path):
    Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 20).save(tmp_path / "a.png")
    Image.linear_gradient("L").resize((90, 150)).save(tmp_path / "b.png")
    images = [QuestionImage([tmp_path / name]) for name in ("a.png", "b.png")]
    return [Crop(image, image.whole) for image in images]


def model_of(family, name, **options):
    return (Blip if family == "blip" else VisionLanguageModel)(str(name), **options)


def ask(model, crops, questions=("Who?", "What is the longest thing here?")):
    return run(together(model.ask(crop, question, Usage()) for crop in crops for question in questions))


def stock_loss(ours, crop, example):
    """One unpadded example's summed loss and its number of tokens, by the model's own forward pass."""
    tokenizer = ours.processor.tokenizer
    if isinstance(ours, Blip):
        labels = tokenizer(example.answer, return_tensors="pt").input_ids
        labels[0, 0] = ours.model.decoder_start_token_id  # where `generate` starts, and not [CLS]
        inputs = ours.processor(crop.pixels(), example.question, return_tensors="pt")
        tokens = labels.shape[1] - 1
    else:
        inputs = stock_inputs(ours.processor, crop.image.paths, example.question)
        reply = torch.tensor([[*tokenizer.encode(example.answer), tokenizer.eos_token_id]])
        labels = torch.cat([torch.full_like(inputs.input_ids, -100), reply], 1)  # no label for prompt or image
        inputs["input_ids"] = torch.cat([inputs.input_ids, reply], 1)
        inputs["attention_mask"] = torch.ones_like(labels)
        if "mm_token_type_ids" in inputs:
            inputs["mm_token_type_ids"] = torch.cat([inputs.mm_token_type_ids, torch.zeros_like(reply)], 1)
        tokens = reply.shape[1]
    return ours.model(**inputs, labels=labels).loss * tokens, tokens


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("lora", [RANDOM_ADAPTER, None], ids=["lora", "full"])
@pytest.mark.parametrize("tune_image_encoder", [False, True])
def test_a_batch_has_the_loss_and_gradients_of_its_examples_unpadded(folders, crops, family, lora, tune_image_encoder):
    """So labels are shifted once, padding and the image have none, and the end token has one though it also pads."""
    ours = model_of(family, folders[family])
    weights = list(ours.start_training(lora, tune_image_encoder).values())
    photos = [PhotoExamples(crops[0], EXAMPLES), PhotoExamples(crops[1], [Example("a", "c")])]
    parts = [stock_loss(ours, crop, example) for crop, examples in photos for example in examples]
    expected = sum(total for total, _ in parts) / sum(tokens for _, tokens in parts)
    gradients = torch.autograd.grad(expected, weights, materialize_grads=True)

    for _ in ("encoded", "from the disk"):
        loss = mean_loss(ours.losses(photos), weights, scale=128.0)
        torch.testing.assert_close(loss, expected, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(torch.autograd.grad(loss, weights), gradients, atol=1e-3, rtol=1e-2)
    assert ours.trains_image_encoder == tune_image_encoder
    assert family == "blip" or ours.shares_prefix_in_training


def test_a_model_that_cannot_share_a_prefix_is_trained_on_whole_passes(folders, crops, monkeypatch):
    ours = model_of("llava", folders["llava"])
    ours.start_training(RANDOM_ADAPTER, False)
    monkeypatch.setattr(transformers.DynamicCache, "batch_repeat_interleave", lambda cache, _: cache.crop(1))
    totals = [part.total for part in ours.losses([PhotoExamples(crops[0], EXAMPLES)])]
    assert ours.shares_prefix_in_training is False
    torch.testing.assert_close(totals, [stock_loss(ours, crops[0], example)[0] for example in EXAMPLES])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_trained_model_stops_after_its_answer_in_a_batch_of_other_lengths(folders, crops, family, tmp_path):
    ours = model_of(family, folders[family])
    weights = list(ours.start_training(None, False).values())
    optimizer = torch.optim.Adam(weights, 5e-3)
    examples = [Example("Who?", "ab"), Example("What is the longest thing here?", "d")]
    for _ in range(100 if family == "blip" else 40):
        optimizer.zero_grad()
        mean_loss(ours.losses([PhotoExamples(crops[0], examples)]), weights).backward()
        optimizer.step()
    ours.save(tmp_path / "tuned")
    assert [each.answer for each in ask(model_of(family, tmp_path / "tuned"), crops[:1])] == ["ab", "d"]


def test_smolvlm_learns_a_reply_as_its_template_writes_it(crops):
    name = tiny_models.real("HuggingFaceTB/SmolVLM-256M-Instruct")
    processor = transformers.AutoProcessor.from_pretrained(name)
    model = torch.nn.Module()
    model.generation_config = transformers.GenerationConfig.from_pretrained(name)
    tokens = reply_tokens(ImageChat(model, processor, [crops[0].pixels()]), "Is it?", "teddy bear")
    assert processor.decode(tokens) == " teddy bear<end_of_utterance>"


def test_multiple_choice_is_learned_in_both_prompts_that_answering_uses(folders, crops):
    ours = model_of("llava", folders["llava"])
    ours.start_training(RANDOM_ADAPTER, False)
    (loss,) = ours.losses([PhotoExamples(crops[0], [Example("Who?", "ab", ("ab", "cd"))])])
    prompts = ("Who?", "Who? Choose from: ab, cd.")
    torch.testing.assert_close(loss.total, sum(stock_loss(ours, crops[0], Example(text, "ab"))[0] for text in prompts))


def test_blip_gives_an_answer_as_the_training_data_spells_it(folders, crops, tmp_path, monkeypatch, caplog):
    ours = model_of("blip", folders["blip"])
    ours.start_training({}, False)
    ours.expect_answers({"A.b", "café", "red", "猫", "a b c d e f g h i j k"})
    assert "can never give 2 of the training answers" in caplog.text
    ours.save(tmp_path / "tuned")
    monkeypatch.setattr(Blip, "_text", lambda *_: "a. b")
    assert ask(model_of("blip", tmp_path / "tuned"), crops)[0].answer == "a.b"
    assert ours.spellings["cafe"] == "café"


def count_encoded(model):
    tower = model.model.vision_model.embeddings if isinstance(model, Blip) else model.model.get_encoder("image")
    calls = []
    tower.register_forward_hook(lambda *_: calls.append(1))
    return calls


@pytest.mark.parametrize("family", ["blip", "qwen3_vl"])
def test_stored_encodings_serve_training_and_answering_and_change_no_answer(folders, crops, family, tmp_path):
    trained = model_of(family, folders[family])
    trained.start_training(RANDOM_ADAPTER, False)
    encoded = count_encoded(trained)
    for _ in range(2):
        list(trained.losses([PhotoExamples(crop, EXAMPLES) for crop in crops]))
    trained.save(tmp_path / "tuned")
    assert len(encoded) == 2

    for name in (folders[family], tmp_path / "tuned"):
        model = model_of(family, name)
        encoded = count_encoded(model)
        from_disk = ask(model, crops)
        assert not encoded
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("COMPVQA_CACHE", str(tmp_path / "unused"))
            assert ask(model_of(family, name, cache_gigabytes=0), crops) == from_disk
    assert not list((tmp_path / "unused").glob("encodings*"))


@pytest.mark.parametrize(
    ("family", "lora", "tune_image_encoder"),
    [("blip", RANDOM_ADAPTER, True), ("llava", {"modules_to_save": ["multi_modal_projector"]}, False)],
)
def test_a_trained_encoder_or_projector_is_in_the_adapter_and_gets_its_own_encodings(
    folders, crops, tmp_path, family, lora, tune_image_encoder
):
    before = ask(model_of(family, folders[family]), crops)
    trained = model_of(family, folders[family])
    for name, weights in trained.start_training(lora, tune_image_encoder).items():
        if "projector" in name:
            weights.data.normal_()
    expected = ask(trained, crops)
    trained.save(tmp_path / "tuned")
    served = ask(model_of(family, tmp_path / "tuned"), crops)
    assert [each.answer for each in served] == [each.answer for each in expected]
    assert [each.confidence for each in served] == pytest.approx([each.confidence for each in expected], rel=1e-2)
    assert served != before


def test_the_store_keeps_to_its_size_and_gives_up_only_what_earlier_runs_left(tmp_path):
    def kept(store, photos):
        return [photo for photo in photos if store.get("encoder", photo, CPU)]

    def fill(photos):
        store = EncodingStore(gigabytes=350e3 / 1e9)
        for photo in photos:
            store.put("encoder", photo, {"patches": torch.zeros(25_000)})
        return store

    def files():
        return list(Path(tmp_path, "cache").glob("encodings*/*"))

    assert kept(fill("abcde"), "abcde") == ["a", "b", "c"]
    for path in files():
        os.utime(path, (0, 0))
    assert kept(EncodingStore(1), "b") == ["b"]
    assert kept(fill("fg"), "abcdefg") == ["b", "f", "g"]
    assert sum(path.stat().st_size for path in files()) <= 350e3

    for path in files():
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    assert kept(EncodingStore(1), "bfg") == []
