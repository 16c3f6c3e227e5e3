"""The private kernels, at the widths where they run."""

import copy

import pytest
import torch
from torch import nn

from models import kernels

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture
def block(monkeypatch):
    monkeypatch.setattr(kernels, "IS_AMD", True)
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(768, 3072), nn.Linear(3072, 64, bias=False), nn.Linear(64, 8))


@pytest.mark.parametrize("shape", [(1,), (5, 7), (300,)])
def test_packed_layers_equal_plain_ones(block, shape):
    kernels.pack_linears(packed := copy.deepcopy(block).requires_grad_(False))
    assert [type(layer) for layer in packed] == [kernels.PackedLinear, kernels.PackedLinear, nn.Linear]
    inputs = torch.randn(*shape, 1536)[..., ::2]
    torch.testing.assert_close(packed(inputs), block(inputs))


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
