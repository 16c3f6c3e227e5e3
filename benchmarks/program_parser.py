"""The program parser on made-up questions. It has one size."""

import copy
import random
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.functional import pad

from benchmarks.gqa_questions import LEXICON, draw_question, draw_scene
from benchmarks.timing import DEVICE, DTYPE, Result, product_precision, race
from models.program_parser.copying import MAX_TOKENS, CopyingParser
from models.program_parser.tokens import WORD, from_tokens
from vqa_core.program import Program, read_step

NETWORK: dict[str, Any] = {"embedding_size": 300, "hidden_size": 256, "layers": 2, "dropout": 0.3}
LEARNING_STEPS = 150
"""Enough for programs to end where they should."""
BASELINE = "`nn.LSTM` on a whole packed batch"
Batch = tuple[list[str], list[Program]]


class StockParser(CopyingParser):
    """A batch is padded as a whole, and decoded until its longest program has ended."""

    @classmethod
    def like(cls, parser: CopyingParser) -> CopyingParser:
        stock = copy.deepcopy(parser)
        stock.__class__ = cls
        return stock

    def groups(self, lengths: list[int]) -> list[list[int]]:
        return [list(range(len(lengths)))]

    def parse(self, questions: Sequence[str]) -> list[Program]:
        source, progress = self.encode([self.tagger.respell(question) for question in questions])
        extra = len(source.outputs) - len(self.tokens)
        symbols = pad(self.symbols, (0, extra), value=self.grammar.symbols[WORD])
        states, spelled = symbols.new_zeros(len(questions)), [symbols.new_zeros(len(questions))]
        while len(self.grammar.unfinished(states)):
            generated, copied, progress = self.decode(spelled[-1][:, None], source, progress)
            probs = pad(generated[:, 0], (0, extra)).scatter_add(1, source.copies.flatten(1), copied[:, 0])
            tokens, states = self.grammar.choose(states, probs, symbols, MAX_TOKENS + 1 - len(spelled))
            spelled.append(tokens)
        return [from_tokens([source.outputs.tokens[i] for i in row]) for row in torch.stack(spelled[1:], 1).tolist()]


def _draw_batch(rng: random.Random, count: int) -> Batch:
    drafts = [draw_question(draw_scene(rng), rng) for _ in range(count)]
    return [draft.text for draft in drafts], [tuple(read_step(*step) for step in draft.steps) for draft in drafts]


def _build(rng: random.Random) -> CopyingParser:
    torch.manual_seed(rng.getrandbits(32))
    vocabularies = CopyingParser.collect_vocabularies(*_draw_batch(rng, 5000), LEXICON)
    return CopyingParser(vocabularies=vocabularies, lexicon=LEXICON, **NETWORK).to(DEVICE)


def _training_step(parser: CopyingParser) -> Callable[[Batch], None]:
    optimizer = torch.optim.AdamW(parser.parameters(), 2e-3, fused=True)

    def step(batch: Batch) -> None:
        with product_precision():
            loss = parser.loss(*batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parser.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def program_parser_train(size: str = "full", seed: int = 0, batches: int = 20) -> Result:
    rng, count = random.Random(seed), {"small": 8, "full": 64}[size]
    items, stock = [_draw_batch(rng, count) for _ in range(batches + 1)], StockParser.like(parser := _build(rng))
    with torch.no_grad():
        torch.testing.assert_close(parser.eval().loss(*items[0]), stock.eval().loss(*items[0]))
    result = race(items, _training_step(parser.train()), baseline=_training_step(stock.train()))
    return result | {"input": f"a step on {count}", "baseline": BASELINE}


def program_parser_eval(size: str = "full", seed: int = 0, batches: int = 12) -> Result:
    rng, count = random.Random(seed), {"small": 8, "full": 256}[size]
    step = _training_step(parser := _build(rng))
    for _ in range(LEARNING_STEPS):
        step(_draw_batch(rng, 32))
    stock = StockParser.like(parser.eval())
    ours: list[Program] = []
    theirs: list[Program] = []
    with torch.inference_mode(), product_precision():
        result = race(
            [_draw_batch(rng, count)[0] for _ in range(batches + 1)],
            lambda questions: ours.extend(parser.parse(questions)),
            baseline=lambda questions: theirs.extend(stock.parse(questions)),
        )
    same = sum(a == b for a, b in zip(ours, theirs, strict=True)) / len(ours)
    assert same == 1 or torch.float32 != DTYPE, "the programs differ"
    return result | {"input": f"a batch of {count}", "baseline": BASELINE, "same_programs": same}
