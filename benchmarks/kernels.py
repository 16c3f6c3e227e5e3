"""Our linear layer for CPUs against `nn.Linear`, in the feed-forward block of LXMERT and of BLIP."""

import copy

import torch
from torch import nn

from benchmarks.timing import Result, race
from models.runtime.kernels import pack_linears

ROWS = {"small": 32, "full": 1200}
"""A step of decoding, and a batch's tokens."""


@torch.inference_mode()
def packed_linear(size: str = "full", seed: int = 0) -> Result:
    torch.manual_seed(seed)
    stock = nn.Sequential(nn.Linear(768, 3072), nn.Linear(3072, 768))
    inputs = [torch.randn(ROWS[size], 768) for _ in range(30)]
    packed = copy.deepcopy(stock)
    pack_linears(packed)
    torch.testing.assert_close(packed(inputs[0]), stock(inputs[0]), atol=1e-3, rtol=1e-3)
    result = race(inputs, packed, baseline=stock)
    return result | {"input": f"{ROWS[size]:,} rows, 768 wide", "baseline": "`nn.Linear`, both in fp32"}
