import huggingface_hub
import pytest
import torch
import transformers
from PIL import Image

from models.batching import run, together
from models.llm.local import LocalLLM
from models.runtime import hub
from models.vision.base import VisionRequest
from models.vision.blip import Blip
from models.vision.captions import CaptionAnswerer, PatchRelevance
from models.vision.crop_matcher import CropMatcher
from models.vision.detectors import DetrDetector, GroundingDetector
from models.vision.gold_graphs import GoldGraphs
from models.vision.images import Crop, QuestionImage
from tests import tiny_models
from vqa_core.executor import Executor
from vqa_core.language.wording import LEXICON, allowed_answers
from vqa_core.record import Usage
from vqa_core.scene import Scene, SceneObject


@pytest.fixture
def crops(tmp_path):
    Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 20).save(tmp_path / "photo.png")
    photo = QuestionImage([tmp_path / "photo.png"])
    return Crop(photo, photo.whole), Crop(photo, (0, 0, 100, 100))


def test_a_batch_gets_stock_blips_answers_and_encodes_each_picture_once(tmp_path, crops):
    folder = tiny_models.save_blip(tmp_path / "blip")
    ours, stock = Blip(folder), transformers.BlipForQuestionAnswering.from_pretrained(folder)
    asked = [(crop, text) for text in ("is it red?", "what is the longest one?", "who?") for crop in crops]
    inputs = [ours.processor(crop.pixels(), text, return_tensors="pt") for crop, text in asked]
    tokens = [stock.generate(**each, max_new_tokens=10)[0, 1:] for each in inputs]
    encoded = []
    ours.model.vision_model.embeddings.register_forward_hook(lambda _, args, __: encoded.append(len(args[0])))
    readings = [r for part in (asked[:4], asked[4:]) for r in run(together(ours.ask(*p, Usage()) for p in part))]
    assert [r.answer for r in readings] == ours.processor.batch_decode(tokens, skip_special_tokens=True)
    assert len({r.answer for r in readings}) > 1
    assert sum(encoded) == 2


def test_blip_ranks_options_by_the_stock_likelihood(tmp_path, crops):
    ours, options = Blip(tiny_models.save_blip(tmp_path / "blip")), ("ab", "c", "de")
    inputs, probs = ours.processor(crops[0].pixels(), "who?", return_tensors="pt"), []
    for option in options:
        labels = ours.processor.tokenizer(option, return_tensors="pt").input_ids
        labels[0, 0] = ours.model.config.text_config.bos_token_id
        probs.append((-ours.model(**inputs, labels=labels).loss * (labels.shape[1] - 1)).exp().item())
    expected = options[probs.index(max(probs))], pytest.approx(max(probs) / sum(probs), abs=1e-3)
    assert run(ours.choose(crops[0], "who?", options))[:2] == expected


def test_the_llm_reads_seven_captions_that_depend_on_the_question_and_not_on_the_batch(tmp_path, crops):
    relevance = PatchRelevance(tiny_models.save_blip(tmp_path / "itm", transformers.BlipForImageTextRetrieval, 9))
    folder = tiny_models.save_blip(tmp_path / "captioner", transformers.BlipForConditionalGeneration)
    answerer = CaptionAnswerer(folder, relevance, LocalLLM(tiny_models.save_llm(tmp_path / "llm")), 7, seed=0)
    looks = [
        VisionRequest(crops[0], "who?"),
        VisionRequest(crops[1], "who?"),
        VisionRequest(crops[0], "what color?"),
    ]
    with torch.inference_mode():
        captions = answerer.compute(looks)
        assert [answerer.compute([look])[0] for look in looks] == captions
        seen = relevance.encode([crops[0].pixels()])[0]
        first, second = (relevance.weigh(seen, text) for text in ("who?", "what color?"))
    assert len(captions[0]) == 7 and captions[0] != captions[2]
    assert first.shape == (16,) and first.min() >= 0 and not torch.allclose(first, second)
    run(answerer.ask(crops[0], "Who?", usage := Usage()))
    assert usage.prompt_tokens > len("".join(captions[0]))


def test_the_crop_matcher_gives_stock_siglips_logits_without_their_bias(tmp_path, crops):
    folder = tiny_models.save_siglip(tmp_path / "siglip")
    stock = transformers.AutoModel.from_pretrained(folder)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    captions = ["A red hat", "a caption that is longer than the model's context"]
    ids = processor.tokenizer(captions, padding="max_length", max_length=16, truncation=True, return_tensors="pt")
    pixels = processor.image_processor([crop.pixels() for crop in crops], return_tensors="pt")
    expected = stock(ids.input_ids, pixels.pixel_values).logits_per_image - stock.logit_bias

    ours = CropMatcher(folder)
    logits = run(together(ours.match(crop, caption) for crop in crops for caption in captions))
    assert logits == pytest.approx(expected.flatten().tolist(), abs=1e-4)
    assert len({round(logit, 3) for logit in logits}) == 4


def test_detr_matches_phrases_to_its_classes(tmp_path, crops):
    detector = DetrDetector(tiny_models.save_detr(tmp_path / "detr"), threshold=0.0)
    assert [len(run(detector.find(crops[0], phrase))) for phrase in ("tall women", "cup")] == [5, 0]
    assert allowed_answers("What part of the sled is bent?") == ()


def test_grounding_dino_gives_boxes_in_pixels(tmp_path, crops):
    folder = tiny_models.save_grounding_dino(tmp_path / "dino")
    found, _ = run(together(GroundingDetector(folder, threshold=0.0).find(crops[0], text) for text in ("Cup", "a dog")))
    boxes = torch.tensor([box for box, _ in found])
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    assert ((centres > 1) & (centres < torch.tensor([300, 200]))).all()
    assert len(boxes) == 5
    assert run(GroundingDetector(folder, threshold=1.0).find(crops[0], "Cup")) == []


@pytest.fixture(scope="module")
def kitchen():
    objects = [
        SceneObject("man", (0.0, 0.0, 0.4, 1.0), attributes={"tall": 1}, relations={1: {"holding": 1}}),
        SceneObject("cup", (0.3, 0.4, 0.45, 0.5), attributes={"red": 1, "plastic": 1}),
        SceneObject("cup", (0.7, 0.5, 0.8, 0.6), attributes={"blue": 1}, relations={3: {"on": 1}}),
        SceneObject("table", (0.6, 0.6, 1.0, 1.0), attributes={"wood": 1}),
    ]
    return QuestionImage((), Scene(objects, size=(200, 100)))


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What color is the cup on the table?", "blue"),
        ("What is the man holding?", "cup"),
        ("Who is holding the red cup?", "man"),
        ("What is the table made of?", "wood"),
        ("What kind of furniture is this?", "table"),
        ("Is there a dog or a cup?", "yes"),
        ("Is there a green cup?", "no"),
        ("Is the man tall?", "yes"),
        ("Is the red cup on the table?", "no"),
        ("Is the table metal or wood?", "wood"),
        ("On which side is the table?", "right"),
        ("How many cups are there?", "2"),
        ("What color is the dog?", "unknown"),
    ],
)
def test_gold_graphs_answer_simple_questions(kitchen, question, expected):
    graphs = GoldGraphs(Executor(LEXICON))
    assert run(graphs.ask(Crop(kitchen, kitchen.whole), question, Usage())).answer == expected


def test_gold_graphs_show_only_what_is_in_a_crop(kitchen):
    graphs, right = GoldGraphs(Executor(LEXICON)), Crop(kitchen, (100, 0, 200, 100))
    assert [found.box for found in run(graphs.find(right, "cup"))] == [pytest.approx([40, 50, 60, 60])]
    assert run(graphs.find(right, "red cup")) == run(graphs.find(right, "gizmo")) == []
    assert run(graphs.ask(right, "Is there a man?", Usage())).answer == "no"


@pytest.mark.parametrize(
    ("question", "allowed", "barred"),
    [
        ("Is the sled made of wood or maybe of metal?", "metal", "yes"),
        ("Are there any sleds or skis?", "yes", "skis"),
        ("Is the goat to the left or to the right of the barn?", "left", "barn"),
        ("What kind of furniture is made of wood?", "table", "wood"),
        ("What is the sled made of?", "wood", "table"),
        ("Does the photo show three or more sleds?", "yes", "more"),
        ("Could you tell me what shape the sled is?", "round", "yes"),
        ("Which animal is white in color?", "goat", "white"),
    ],
)
def test_the_wording_limits_the_answers(question, allowed, barred):
    assert allowed in allowed_answers(question) and barred not in allowed_answers(question)


@pytest.mark.parametrize("loader", ["AutoModel", "SiglipModel", "AutoProcessor"])
def test_transformers_sends_no_request_for_a_model_that_has_loaded_once(loader, tmp_path, monkeypatch):
    repository = tmp_path / "models--lab--model"
    tiny_models.save_siglip(repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(type(huggingface_hub.get_session()), "send", lambda *_, **__: pytest.fail("asked the hub"))
    monkeypatch.setattr(hub, "is_offline_mode", lambda: False)
    for is_offline in (True, False):  # the first load stands for the download
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", is_offline)
        assert hub.load_pretrained(getattr(transformers, loader), "lab/model")


def test_a_hub_model_that_has_loaded_once_is_read_from_disk_alone(tmp_path, monkeypatch):
    class Loader:
        @staticmethod
        def from_pretrained(name, local_files_only=False):
            if local_files_only and not is_on_disk:
                raise OSError
            return "disk" if local_files_only else "hub"

    is_on_disk, snapshot = True, "first"
    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_: snapshot)
    monkeypatch.setattr(hub, "is_offline_mode", lambda: False)
    assert [hub.load_pretrained(Loader, "a/b") for _ in range(2)] == ["hub", "disk"]
    snapshot = "updated"
    assert [hub.load_pretrained(Loader, "a/b") for _ in range(2)] == ["hub", "disk"]
    is_on_disk = False
    assert hub.load_pretrained(Loader, "a/b") == "hub"
