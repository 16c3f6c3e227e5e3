"""Recurrent LXMERT with random weights, against a loop over the stock model.

Both sides start from lists of token ids, regions and selections, so packing and padding are timed too.
"""

import copy
import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils._pytree import tree_map_only
from transformers import LxmertConfig

from benchmarks.agreement import require_as_exact
from benchmarks.stock_lxmert import stock_forward
from benchmarks.timing import DEVICE, DTYPE, ON_GPU, Result, product_precision, race
from models.lxmert.packing import pack
from models.lxmert.recurrent import RecurrentLxmert
from vqa_core.scene import Regions

BATCH_SIZE = 32
REGIONS = 36
ANSWERS = 1842
GQA_STEPS = 4 * 943_000 / BATCH_SIZE
"""The paper's four epochs."""
SMALL = {"hidden_size": 128, "num_attention_heads": 4, "intermediate_size": 256}
SMALL |= {"l_layers": 1, "r_layers": 1, "x_layers": 1}
BASELINE = "a loop over the stock layers, with the selected regions gathered"

# Counted on 3,739 GQA testdev questions with scenes=regions: 11.8 word pieces, 1.9 steps, 3.4 regions a step.
# For each number of selecting steps, how many questions have 6, 7, 8, ... word pieces.
LENGTHS = {
    1: [7, 80, 163, 231, 183, 71, 87, 37, 15, 12, 15, 19, 11, 3, 4, 1, 0, 1],
    2: [39, 71, 168, 328, 259, 246, 226, 274, 221, 151, 103, 55, 39, 27, 17, 7, 10, 4, 2, 3, 0, 1],
    3: [0, 0, 0, 14, 22, 40, 40, 44, 44, 56, 45, 40, 25, 21, 15, 16, 7, 4, 5, 2],
    4: [0, 0, 0, 2, 19, 11, 15, 14, 11, 11, 5, 6, 5, 3, 1, 0, 0, 0, 1, 1, 1, 0, 1],
}
SELECTION_SIZES = {0: 706, 1: 1544, 2: 1393, 3: 1040, 4: 635, 5: 352, 6: 300, 7: 205, 8: 970, 36: 50}


class QuestionBatch(NamedTuple):
    tokens: list[list[int]]
    regions: list[Regions]
    selections: list[list[list[int]]]


def draw_batch(rng: random.Random, config: LxmertConfig, questions_per_image: int = 1) -> QuestionBatch:
    """Draws a batch with GQA's lengths, in the order of its images. Every question has selections of its own."""
    shapes = {(steps, 6 + i): count for steps, counts in LENGTHS.items() for i, count in enumerate(counts)}
    arrays = np.random.default_rng(rng.getrandbits(32))
    batch = QuestionBatch([], [], [])
    for steps, length in rng.choices(list(shapes), list(shapes.values()), k=BATCH_SIZE):
        sizes = rng.choices(list(SELECTION_SIZES), list(SELECTION_SIZES.values()), k=steps)
        batch.tokens.append(rng.choices(range(1, config.vocab_size), k=length))
        if not batch.regions or rng.random() < 1 / questions_per_image:
            image = Regions(*(arrays.random((REGIONS, width), np.float32) for width in (4, config.visual_feat_dim)))
        batch.regions.append(image)
        batch.selections.append([rng.sample(range(REGIONS), size) for size in sizes])
    return batch


Forward = Callable[[RecurrentLxmert, QuestionBatch], Tensor]


def _ours(model: RecurrentLxmert, batch: QuestionBatch) -> Tensor:
    return model(tree_map_only(Tensor, lambda part: part.to(DEVICE), pack(*batch, static=model.is_compiled)))


def _stock(model: RecurrentLxmert, batch: QuestionBatch) -> Tensor:
    return stock_forward(model, *batch)


def _plain_pass(model: RecurrentLxmert, batch: QuestionBatch) -> Tensor:
    """Runs LXMERT with no steps, and so with no explanation."""
    return stock_forward(model, batch.tokens, batch.regions, [[]] * BATCH_SIZE)


def _build(size: str, seed: int, compile: bool) -> RecurrentLxmert:
    torch.manual_seed(seed)
    model = RecurrentLxmert(LxmertConfig(**SMALL if size == "small" else {}), answers=ANSWERS, recurrence="paper")
    if compile:
        model.compile_passes()
    return model.to(DEVICE)


def _race(
    ours: Callable[[QuestionBatch], object],
    stock: Callable[[Forward, QuestionBatch], object],
    items: list[QuestionBatch],
    compile: bool,
) -> Result:
    if compile:
        for batch in items * 3:  # each shape is compiled, run once, and then recorded
            ours(batch)
    result = race(items, ours, baseline=partial(stock, _stock), plain_pass=partial(stock, _plain_pass))
    cost = round(result["seconds"] / result["plain_pass_seconds"], 2)
    return result | {"baseline": BASELINE, "cost_against_plain_pass": cost}


def _draw_batches(model: RecurrentLxmert, seed: int, count: int, questions_per_image: int = 1) -> list[QuestionBatch]:
    """Returns `count` batches, and one more to warm up with."""
    rng = random.Random(seed)
    return [draw_batch(rng, model.lxmert.config, questions_per_image) for _ in range(count + 1)]


def lxmert_eval(
    size: str = "full", seed: int = 0, batches: int = 0, questions_per_image: int = 32, compile: bool = False
) -> Result:
    """Times a batch, and checks the logits of the very model and precision that are timed.

    GQA's testdev has 32 questions an image. The baseline's weights are in bf16, which is faster than autocast.
    """
    model = _build(size, seed, compile).eval()
    is_quick = ON_GPU or size == "small"
    items = _draw_batches(model, seed, batches or (51 if is_quick else 9), questions_per_image)
    with torch.no_grad():
        exact = _stock(model, items[0])
    dtype = DTYPE if ON_GPU or size == "full" else torch.float32
    stock_model = copy.deepcopy(model).to(dtype)
    if not (ON_GPU or compile):
        model.freeze(dtype)

    @torch.inference_mode()
    def ours(batch: QuestionBatch) -> Tensor:
        with product_precision(size == "full"):
            return _ours(model, batch)

    @torch.inference_mode()
    def stock(forward: Forward, batch: QuestionBatch) -> Tensor:
        return forward(stock_model, batch)

    errors = require_as_exact(ours(items[0]), stock(_stock, items[0]), exact)
    return _race(ours, stock, items, compile) | errors | {"input": f"`size={size}`, a batch of {BATCH_SIZE}"}


def lxmert_train(size: str = "full", seed: int = 0, batches: int = 0, compile: bool = False) -> Result:
    """Times a whole step: forward with dropout, backward, clipping, and the same fused AdamW on both sides.

    The logits are checked first, in the timed precision but without dropout.
    """
    model = _build(size, seed, compile).eval()
    is_quick = ON_GPU or size == "small"
    items = _draw_batches(model, seed, batches or (51 if is_quick else 3))
    with torch.no_grad():
        exact = _stock(model, items[0])
        with product_precision(size == "full"):
            errors = require_as_exact(_ours(model, items[0]), _stock(model, items[0]), exact)
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)
    targets = torch.randint(ANSWERS, (BATCH_SIZE,), device=DEVICE)

    def step(forward: Forward, batch: QuestionBatch) -> None:
        with product_precision(size == "full"):
            loss = cross_entropy(forward(model, batch), targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()

    result = _race(partial(step, _ours), step, items, compile)
    hours = round(result["seconds"] * GQA_STEPS / 3600, 2)
    return result | errors | {"input": f"`size={size}`, a step on {BATCH_SIZE}", "hours_for_four_gqa_epochs": hours}
