"""Each private PyTorch call against the public way to the same result, on a CPU, at the widths where it runs."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.timing import Result, race
from models.runtime import kernels

ROWS = {"small": 32, "full": 1200}
"""A step of decoding, and a batch's tokens."""


def _compare(ours: Any, stock: Any, inputs: list[Any], what: str, baseline: str) -> Result:
    torch.testing.assert_close(ours(inputs[0]), stock(inputs[0]), atol=1e-3, rtol=1e-3)
    return race(inputs, ours, baseline=stock) | {"input": what, "baseline": baseline}


def _layers(size: str, seed: int) -> tuple[nn.Module, list[Tensor], str]:
    """The feed-forward block of LXMERT and of BLIP."""
    torch.manual_seed(seed)
    block = nn.Sequential(nn.Linear(768, 3072), nn.Linear(3072, 768))
    return block, [torch.randn(ROWS[size], 768) for _ in range(30)], f"{ROWS[size]:,} rows, 768 wide"


@torch.inference_mode()
def packed_linear(size: str = "full", seed: int = 0) -> Result:
    block, inputs, what = _layers(size, seed)
    kernels.pack_linears(packed := copy.deepcopy(block))
    return _compare(packed, block, inputs, what, "`nn.Linear`, both in fp32")


@torch.inference_mode()
def fused_attention(size: str = "full", seed: int = 0) -> Result:
    """SmolLM2's three key heads, each with three query heads, on a prompt of 1,000 tokens."""
    torch.manual_seed(seed)
    keys, values = torch.randn(2, 1, 3, 1000, 64)

    def stock(queries: Tensor) -> Any:
        scores = queries @ keys.mT
        return scores.softmax(-1) @ values, scores.logsumexp(-1)

    def ours(queries: Tensor) -> Any:
        return kernels.fused_attention(queries, keys, values, None)

    inputs = [torch.randn(1, 3, 3 * ROWS[size], 64) / 8 for _ in range(30)]
    return _compare(ours, stock, inputs, f"{ROWS[size]:,} tokens", "products and a softmax, both in fp32")
