"""The private kernels, at the widths where they run."""

import copy

import pytest
import torch
from torch import nn

from models.runtime import kernels

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture
def block(monkeypatch):
    monkeypatch.setattr(kernels, "IS_AMD", True)
    monkeypatch.setattr(kernels, "HAS_AVX512", True)
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(768, 3072), nn.Linear(3072, 64, bias=False), nn.Linear(64, 8))


@pytest.mark.parametrize("shape", [(1,), (5, 7), (300,)])
def test_packed_layers_equal_plain_ones(block, shape):
    kernels.pack_linears(packed := copy.deepcopy(block).requires_grad_(False))
    assert [type(layer) for layer in packed] == [kernels.PackedLinear, kernels.PackedLinear, nn.Linear]
    inputs = torch.randn(*shape, 1536)[..., ::2]
    torch.testing.assert_close(packed(inputs), block(inputs))


@pytest.mark.parametrize(
    ("cpu", "dtype"),
    [
        ({"HAS_AVX512": False, "HAS_BF16": False}, torch.float32),
        ({"IS_AMD": False, "HAS_BF16": True}, torch.float32),
        ({"IS_AMD": False, "HAS_BF16": True}, torch.bfloat16),
    ],
)
def test_a_cpu_without_a_measured_gain_keeps_the_stock_layers(block, monkeypatch, cpu, dtype):
    for name, value in cpu.items():
        monkeypatch.setattr(kernels, name, value)
    kernels.pack_linears(block.to(dtype))
    assert [type(layer) for layer in block] == [nn.Linear] * 3
    assert not isinstance(kernels.fastest_linear(block[0].weight, 768), kernels.OneDnnLinear)


def test_onednn_gives_the_plain_gradients(block):
    def gradients():
        return torch.autograd.grad(block(inputs).sin().sum(), [inputs, *block.parameters()])

    inputs = torch.randn(9, 4, 768, requires_grad=True)
    with kernels.fastest_linear(inputs, 768) as mode:
        ours = gradients()
    assert isinstance(mode, kernels.OneDnnLinear)
    torch.testing.assert_close(ours, gradients(), atol=1e-4, rtol=1e-4)


def test_fused_attention_equals_a_softmax():
    query, key, value = torch.randn(3, 2, 3, 40, 64)
    scores = query @ key.mT + (mask := torch.randn(2, 1, 40, 40))
    expected = scores.softmax(-1) @ value, scores.logsumexp(-1)
    torch.testing.assert_close(kernels.fused_attention(query, key, value, mask), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("most_scores", [100, 3000, 1 << 20])
def test_attention_in_blocks_equals_a_softmax(monkeypatch, most_scores):
    for name, value in {"IS_AMD": True, "HAS_BF16": True, "MAX_SCORES": most_scores}.items():
        monkeypatch.setattr(kernels, name, value)
    torch.manual_seed(0)
    query, (key, value) = torch.randn(5, 3, 12, 64).bfloat16(), torch.randn(2, 5, 3, 40, 64).bfloat16()
    sees = torch.rand(5, 1, 12, 40) > 0.3
    scores = (query.double() @ key.double().mT / 8).masked_fill(~sees, -torch.inf)
    expected, close = scores.softmax(-1) @ value.double(), {"atol": 0.03, "rtol": 0, "check_dtype": False}
    torch.testing.assert_close(kernels.attention(query, key, value, sees).transpose(1, 2), expected, **close)
    attended, totals = kernels.fused_attention(query / 8, key, value, ~sees * -1e30)
    torch.testing.assert_close(attended, expected, **close)
    torch.testing.assert_close(totals.double(), scores.logsumexp(-1), atol=1e-4, rtol=0)
