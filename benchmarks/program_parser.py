"""The program parser on made-up questions. Its network is stock `nn.LSTM`s, and has one size."""

import copy
import random
from typing import Any

import torch
from torch.nn.functional import pad

from benchmarks.gqa_questions import LEXICON, draw_question, draw_scene
from benchmarks.timing import DEVICE, DTYPE, Result, product_precision, race
from models.program_parser.copying import MAX_TOKENS, CopyingParser
from models.program_parser.tokens import WORD, from_tokens
from vqa_core.program import Program, read_step

NETWORK: dict[str, Any] = {"embedding_size": 300, "hidden_size": 256, "layers": 2, "dropout": 0.3}
LEARNING_STEPS = 80
"""Enough for programs to end where they should."""
Batch = tuple[list[str], list[Program]]


def _draw_batch(rng: random.Random, count: int) -> Batch:
    drafts = [draw_question(draw_scene(rng), rng) for _ in range(count)]
    return [draft.text for draft in drafts], [tuple(read_step(*step) for step in draft.steps) for draft in drafts]


def _build(rng: random.Random) -> CopyingParser:
    torch.manual_seed(rng.getrandbits(32))
    vocabularies = CopyingParser.collect_vocabularies(*_draw_batch(rng, 5000), LEXICON)
    return CopyingParser(vocabularies=vocabularies, lexicon=LEXICON, **NETWORK).to(DEVICE)


class _Training:
    def __init__(self, parser: CopyingParser, fused: bool | None) -> None:
        self.parser, self.optimizer = parser, torch.optim.AdamW(parser.parameters(), 2e-3, fused=fused)
        self.losses: list[torch.Tensor] = []

    def __call__(self, batch: Batch) -> None:
        torch.manual_seed(len(self.losses))
        with product_precision():
            loss = self.parser.loss(*batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parser.parameters(), 5.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.losses.append(loss.detach())


def program_parser_train(size: str = "full", seed: int = 0, batches: int = 12) -> Result:
    rng, count = random.Random(seed), {"small": 8, "full": 64}[size]
    parser = _build(rng)
    ours, stock = _Training(parser, fused=True), _Training(copy.deepcopy(parser), fused=None)
    result = race([_draw_batch(rng, count) for _ in range(batches + 1)], ours, baseline=stock)
    torch.testing.assert_close(ours.losses[:4], stock.losses[:4], atol=0.02, rtol=0.02)
    return result | {"input": f"a step on {count}", "baseline": "the same network with the default AdamW"}


def _parse_plainly(parser: CopyingParser, questions: list[str]) -> list[Program]:
    """The whole batch is decoded until its longest program has ended."""
    source, progress = parser.encode([parser.tagger.respell(question) for question in questions])
    extra = len(source.outputs) - len(parser.tokens)
    symbols = pad(parser.symbols, (0, extra), value=parser.grammar.symbols[WORD])
    states, spelled = symbols.new_zeros(len(questions)), [symbols.new_zeros(len(questions))]
    while len(parser.grammar.unfinished(states)):
        generated, copied, progress = parser.decode(spelled[-1][:, None], source, progress)
        chances = pad(generated[:, 0], (0, extra)).scatter_add(1, source.copies.flatten(1), copied[:, 0])
        tokens, states = parser.grammar.choose(states, chances, symbols, MAX_TOKENS + 1 - len(spelled))
        spelled.append(tokens)
    return [from_tokens([source.outputs.tokens[i] for i in row]) for row in torch.stack(spelled[1:], 1).tolist()]


def program_parser_eval(size: str = "full", seed: int = 0, batches: int = 12) -> Result:
    rng, count = random.Random(seed), {"small": 8, "full": 256}[size]
    training = _Training(parser := _build(rng), fused=True)
    for _ in range(LEARNING_STEPS):
        training(_draw_batch(rng, 32))
    ours: list[Program] = []
    theirs: list[Program] = []
    with torch.inference_mode(), product_precision():
        result = race(
            [_draw_batch(rng, count)[0] for _ in range(batches + 1)],
            lambda questions: ours.extend(parser.eval().parse(questions)),
            baseline=lambda questions: theirs.extend(_parse_plainly(parser, questions)),
        )
    same = sum(a == b for a, b in zip(ours, theirs, strict=True)) / len(ours)
    assert same == 1 or torch.float32 != DTYPE, "the programs differ"
    return result | {"input": f"a batch of {count}", "baseline": "decoding the whole batch", "same_programs": same}
