"""The program parser on made-up questions, against a plain script with the same weights."""

import copy
import random
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.agreement import require_equal
from benchmarks.gqa_questions import LEXICON, draw_question, draw_scene
from benchmarks.stock_parser import stock_loss, stock_parse
from benchmarks.timing import DEVICE, HAS_BF16, Result, product_precision, race
from models.program_parser.copying import CopyingParser
from vqa_core.program import Program, read_step

LEARNING_STEPS = 150
"""Enough for programs to end where they should."""
LEAST_AGREEMENT = 0.95 if HAS_BF16 else 0.99
"""Rounding decides near ties, which a parser so briefly trained has."""
BASELINE = "a script over `nn.LSTM`, on a packed batch"

type Batch = tuple[list[str], list[Program]]
type Loss = Callable[[CopyingParser, list[str], list[Program]], Tensor]


def _draw_batch(rng: random.Random, count: int) -> Batch:
    drafts = [draw_question(draw_scene(rng), rng) for _ in range(count)]
    programs = [tuple(read_step(*step) for step in draft.steps) for draft in drafts]
    return [draft.text for draft in drafts], programs


def _build(rng: random.Random) -> CopyingParser:
    torch.manual_seed(rng.getrandbits(32))
    vocabularies = CopyingParser.collect_vocabularies(*_draw_batch(rng, 5000), LEXICON)
    parser = CopyingParser(
        vocabularies=vocabularies, lexicon=LEXICON, embedding_size=300, hidden_size=256, layers=2, dropout=0.3
    )
    return parser.to(DEVICE)


def _training_step(parser: CopyingParser, loss_of: Loss) -> Callable[[Batch], None]:
    optimizer = torch.optim.AdamW(parser.train().parameters(), 2e-3, fused=True)

    def step(batch: Batch) -> None:
        with product_precision():
            loss = loss_of(parser, *batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parser.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def program_parser_train(size: str = "full", seed: int = 0, batches: int = 20) -> Result:
    """Times a whole step. The losses are compared afterwards, since untrained weights give any input the same one."""
    rng = random.Random(seed)
    count = {"small": 8, "full": 64}[size]
    items = [_draw_batch(rng, count) for _ in range(batches + 1)]
    parser = _build(rng)
    stock = copy.deepcopy(parser)
    result = race(items, _training_step(parser, CopyingParser.loss), baseline=_training_step(stock, stock_loss))
    parser.eval()
    with torch.no_grad(), product_precision():
        losses = parser.loss(*items[0]), stock_loss(parser, *items[0])
    torch.testing.assert_close(*losses, rtol=5e-3 if HAS_BF16 else 1e-4, atol=0)
    return result | {"input": f"a step on {count}", "baseline": BASELINE}


def program_parser_eval(size: str = "full", seed: int = 0, batches: int = 12) -> Result:
    """Times parsing, and compares all the programs that the timed runs wrote."""
    rng = random.Random(seed)
    count = {"small": 8, "full": 256}[size]
    parser = _build(rng)
    step = _training_step(parser, CopyingParser.loss)
    for _ in range(LEARNING_STEPS):
        step(_draw_batch(rng, 32))
    parse_with_stock = partial(stock_parse, parser.eval())
    ours: list[Program] = []
    theirs: list[Program] = []
    with torch.inference_mode(), product_precision():
        result = race(
            [_draw_batch(rng, count)[0] for _ in range(batches + 1)],
            lambda questions: ours.extend(parser.parse(questions)),
            baseline=lambda questions: theirs.extend(parse_with_stock(questions)),
        )
    same = require_equal("programs", ours, theirs, LEAST_AGREEMENT)
    return result | {"input": f"a batch of {count}", "baseline": BASELINE, "same_programs": same}
