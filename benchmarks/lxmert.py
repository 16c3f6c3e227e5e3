"""Recurrent LXMERT at the paper's size, with random weights, against a loop over the stock model.

Both sides start from lists of token ids, regions and selections, so packing and padding are timed too.
"""

import random
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning_fabric.utilities import move_data_to_device
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import LxmertConfig

from benchmarks.stock_lxmert import stock_forward
from benchmarks.timing import DEVICE, product_precision, race
from models.lxmert.packing import pack
from models.lxmert.recurrent import RecurrentLxmert
from vqa_core.scene import Regions

BATCH_SIZE, REGIONS, ANSWERS = 32, 36, 1842

# Counted on 3,739 GQA testdev questions with scenes=regions: 11.8 word pieces, 1.9 steps, 3.4 regions a step.
# For each number of selecting steps, how many questions have 6, 7, 8, ... word pieces.
LENGTHS = {
    1: [7, 80, 163, 231, 183, 71, 87, 37, 15, 12, 15, 19, 11, 3, 4, 1, 0, 1],
    2: [39, 71, 168, 328, 259, 246, 226, 274, 221, 151, 103, 55, 39, 27, 17, 7, 10, 4, 2, 3, 0, 1],
    3: [0, 0, 0, 14, 22, 40, 40, 44, 44, 56, 45, 40, 25, 21, 15, 16, 7, 4, 5, 2],
    4: [0, 0, 0, 2, 19, 11, 15, 14, 11, 11, 5, 6, 5, 3, 1, 0, 0, 0, 1, 1, 1, 0, 1],
}
SELECTION_SIZES = {0: 706, 1: 1544, 2: 1393, 3: 1040, 4: 635, 5: 352, 6: 300, 7: 205, 8: 970, 36: 50}


class Questions(NamedTuple):
    tokens: list[list[int]]
    regions: list[Regions]
    selections: list[list[list[int]]]


def _draw_batch(rng: random.Random, config: LxmertConfig) -> Questions:
    """Every question has an image of its own."""
    shapes = {(steps, 6 + i): count for steps, counts in LENGTHS.items() for i, count in enumerate(counts)}
    arrays = np.random.default_rng(rng.getrandbits(32))
    batch = Questions([], [], [])
    for steps, length in rng.choices(list(shapes), list(shapes.values()), k=BATCH_SIZE):
        sizes = rng.choices(list(SELECTION_SIZES), list(SELECTION_SIZES.values()), k=steps)
        batch.tokens.append(rng.choices(range(1, config.vocab_size), k=length))
        batch.regions.append(Regions(*(arrays.random((REGIONS, w), np.float32) for w in (4, config.visual_feat_dim))))
        batch.selections.append([rng.sample(range(REGIONS), size) for size in sizes])
    return batch


def _fast_forward(model: RecurrentLxmert, *questions: Any) -> Tensor:
    return model(move_data_to_device(pack(*questions), DEVICE))


def _prepare(batches: int, seed: int) -> tuple[RecurrentLxmert, list[Questions], float]:
    """The model, the batches, and how far the two sides' fp32 scores differ on the first."""
    torch.manual_seed(seed)
    rng, config = random.Random(seed), LxmertConfig()
    model = RecurrentLxmert(config, answers=ANSWERS, recurrence="paper").to(DEVICE).eval()
    items = [_draw_batch(rng, config) for _ in range(batches + 1)]
    with torch.no_grad():
        ours, stock = _fast_forward(model, *items[0]), stock_forward(model, *items[0])
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=1e-4)
    return model, items, float((ours - stock).abs().max())


def lxmert_eval(batches: int = 8, seed: int = 0) -> dict[str, Any]:
    model, items, difference = _prepare(batches, seed)
    with torch.inference_mode(), product_precision():
        result = race(lambda batch: _fast_forward(model, *batch), lambda batch: stock_forward(model, *batch), items)
    return result | {"largest_difference": difference}


def lxmert_train(batches: int = 4, seed: int = 0) -> dict[str, Any]:
    """A whole step: forward with dropout, backward, clipping, and the same fused AdamW on both sides."""
    model, items, difference = _prepare(batches, seed)
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)
    targets = torch.randint(ANSWERS, (BATCH_SIZE,), device=DEVICE)

    def step(forward: Any, batch: Questions) -> None:
        with product_precision():
            loss = cross_entropy(forward(model, *batch), targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()

    result = race(lambda batch: step(_fast_forward, batch), lambda batch: step(stock_forward, batch), items)
    return result | {"largest_difference": difference}
