"""What must keep its precision in 16 bits, against float64."""

from copy import deepcopy

import pytest
import torch
import transformers
from PIL import Image
from torch.overrides import TorchFunctionMode
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers

from compvqa.config.options import compose_settings
from compvqa.machine.trainers import _auto_precision
from lightning_modules.inference import Placement
from models.batching import run
from models.llm.base import Request
from models.llm.local import LocalLLM
from models.llm.prompt import Prompt
from models.llm.shared_prefix import _attend_to_part
from models.llm.stock import StockEngine
from models.program_parser.seq2seq import Seq2Seq
from models.runtime import kernels
from models.scene_parser.back_ends import build_detector
from models.vision.blip import Blip
from models.vision.captions import PatchRelevance
from models.vision.images import Crop, QuestionImage
from tests import tiny_models
from vqa_core.errors import InputError
from vqa_core.record import Usage

PHOTO = Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 20).convert("RGB")


@pytest.fixture(params=["cpu", "gpu"])
def attention_branch(request, monkeypatch):
    """The attention that GPUs take is made of plain operations, which a CPU can run."""
    if request.param == "gpu":
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_attention_to_keys_with_a_large_bias(attention_branch, dtype, autocast):
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 2, 40, 128)
    query, key, value = (query * 128**-0.5).to(dtype), (key + 27 * torch.randn(128)).to(dtype), value.to(dtype)
    with torch.autocast("cpu", dtype, enabled=autocast):
        attended, total = _attend_to_part(query, key, value, None, None)
    scores = query.double() @ key.double().mT
    expected = scores.softmax(-1) @ value.double()
    assert (attended - expected).norm() / expected.norm() < torch.finfo(dtype).eps
    torch.testing.assert_close(total.double(), scores.logsumexp(-1), atol=1e-3, rtol=0)


def test_an_llm_in_fp16_scores_padded_rows(attention_branch, tmp_path):
    llm = LocalLLM(tiny_models.save_llm(tmp_path))
    llm.dtype = torch.float16
    exact = transformers.AutoModelForCausalLM.from_pretrained(llm.name, dtype=torch.float64)
    prompts = [(*range(3, 14), *range(20, end)) for end in (21, 24, 30)]
    pairs = [(prompt, (*prompt, *ending)) for prompt in prompts for ending in ((9,), (8, 7, 6))]
    assert not isinstance(llm.engine, StockEngine)
    expected = StockEngine(exact, llm.device).log_likelihoods("", pairs)
    assert llm.engine.log_likelihoods("", pairs) == pytest.approx(expected, abs=0.05)


def test_a_model_that_overflows_in_fp16_is_refused(tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_models.save_llm(tmp_path / "llm"))
    model.model.layers[0].mlp.down_proj.weight.data *= 3e4
    model.save_pretrained(tmp_path / "llm")
    llm, requests = LocalLLM(str(tmp_path / "llm")), [Request(Prompt("Say", (), "a"), 2)]
    assert llm.reply(requests)
    (llm := LocalLLM(llm.name)).dtype = torch.float16
    with pytest.raises(InputError, match=r"overflows in fp16\. Set trainer\.precision=32-true"):
        llm.reply(requests)


@pytest.mark.parametrize(
    ("kind", "option", "has_bf16", "precision", "dtype"),
    [
        ("eval", "method=hybrid", True, "bf16-mixed", torch.bfloat16),
        ("eval", "method=hybrid", False, "16-mixed", torch.float16),
        ("eval", "method=direct", False, "16-mixed", torch.float16),
        ("eval", "method=pyramidcoder", False, "16-mixed", torch.float16),
        ("eval", "method=cot", False, "16-mixed", torch.float16),
        ("train", "model=scene_parser", False, "32-true", torch.float32),
    ],
)
def test_a_card_without_bf16_gives_fp16_to_frozen_models_alone(monkeypatch, kind, option, has_bf16, precision, dtype):
    settings = compose_settings(kind, [option])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda _: has_bf16)
    assert _auto_precision(settings, "auto") == precision
    assert Placement(torch.device("cuda"), precision).frozen_dtype == dtype


@pytest.mark.parametrize("has_bf16", [True, False])
@pytest.mark.parametrize(
    ("kind", "options", "gains"),
    [
        ("eval", ["method=hybrid"], True),
        ("eval", ["method=symbolic", "scenes=pretrained"], True),
        ("eval", ["method=symbolic"], False),
        ("train", ["model=lxmert_exec"], False),
        ("train", ["model=lxmert_exec", "size=full"], True),
    ],
)
def test_a_cpu_takes_bf16_where_it_has_it_and_gains(monkeypatch, kind, options, gains, has_bf16):
    monkeypatch.setattr(kernels, "HAS_BF16", has_bf16)
    expected = "bf16-mixed" if gains and has_bf16 else "32-true"
    assert _auto_precision(compose_settings(kind, options), "cpu") == expected
    (model := Blip("any")).follow(torch.device("cpu"), torch.bfloat16)
    assert (model.dtype == torch.bfloat16) == has_bf16 == (model.identity() != Blip("any").identity())


@torch.no_grad()
def test_proposals_under_autocast_lie_where_float64_puts_them():
    torch.manual_seed(0)
    backbone = {"name": "test_resnet", "stages": [3, 4], "frozen_stages": 0, "width": 8}
    detector = build_detector(kind="torchvision", backbone=backbone, classes=2, side=800, proposals=64, feature_size=8)
    rpn, pixels = detector.eval().rcnn.rpn, torch.zeros(1, 3, 800, 800)
    maps = {
        name: torch.randn(1, 8, 800 // k, 800 // k).bfloat16() for name, k in detector.rcnn.backbone.strides.items()
    }
    with torch.autocast("cpu", torch.bfloat16):
        (proposals,) = detector.propose(pixels, maps)
        _, shifts = concat_box_prediction_layers(*rpn.head([*maps.values()]))
    stock = AnchorGenerator(rpn.anchor_generator.sizes, rpn.anchor_generator.aspect_ratios)
    anchors = stock(ImageList(pixels, [(800, 800)]), [level.double() for level in maps.values()])
    expected = rpn.box_coder.decode(shifts.double(), anchors)[:, 0].clamp(0, 800)
    assert len(proposals) == 64
    assert torch.cdist(proposals.double(), expected, torch.inf).min(1).values.max() < 1e-3


@torch.no_grad()
def test_lstms_under_autocast_equal_float64():
    torch.manual_seed(0)
    ours = Seq2Seq(word_size=16, step_size=16, hidden_size=32, layers=2, dropout=0.0)
    exact, words = deepcopy(ours).double(), torch.randn(3, 30, 16).bfloat16()
    is_word = torch.arange(30) < torch.tensor([[30], [7], [19]])

    def states(network, words):
        memory, first = network.encode(words, is_word)
        return [state.double() for state in (*first, *network.decode(words, memory, first)[1])]

    with torch.autocast("cpu", torch.bfloat16):
        found = states(ours, words)
    torch.testing.assert_close(found, states(exact, words.double()), atol=1e-5, rtol=0)


@torch.inference_mode()
def test_grad_cam_starts_with_the_enc_token_and_ignores_autocast(tmp_path):
    relevance = PatchRelevance(tiny_models.save_blip(tmp_path, transformers.BlipForImageTextRetrieval, 9))
    (model, processor), seen, read = relevance.parts, relevance.encode([PHOTO])[0], []
    model.text_encoder.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0][0].tolist()))
    expected = relevance.weigh(seen, "who?")
    assert read == [[len(tiny_models.WORD_PIECES) - 1, *processor.tokenizer("who?").input_ids[1:]]]
    with torch.autocast("cpu", torch.float16):
        assert torch.equal(relevance.weigh(seen, "who?"), expected)


class AppleGpu(TorchFunctionMode):
    """It has no float64. Only a tensor that has just come to the host may be widened."""

    on_host = None

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if func is torch.Tensor.cpu:
            self.on_host = result
        elif getattr(result, "dtype", None) == torch.float64 and getattr(args[0], "dtype", None) == torch.float32:
            assert args[0] is self.on_host, f"{func.__name__} makes float64 on the device"
        return result


def test_blip_needs_no_float64_on_the_device(tmp_path):
    PHOTO.save(tmp_path / "photo.png")
    blip, image = Blip(tiny_models.save_blip(tmp_path / "blip")), QuestionImage([tmp_path / "photo.png"])
    with AppleGpu():
        assert run(blip.ask(Crop(image, image.whole), "who?", Usage())).confidence > 0
        assert run(blip.choose(Crop(image, image.whole), "who?", ("ab", "c"))).probs
