"""Greedy programs for different questions, each after the 12 examples that are retrieved for it."""

import random
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.photo_questions import draw_questions
from benchmarks.stock_llm import StockLLM
from benchmarks.timing import DEVICE, DTYPE, ON_GPU, REPEATS, Result, race
from benchmarks.weights import ENCODER, LLM, described, pretrained_or_random
from models.batching import run, together
from models.llm.engine import Draw, Tokens
from models.llm.local import LocalLLM
from models.pyramidcoder.api import describe_api
from models.pyramidcoder.examples import Examples, SentenceEncoder
from models.pyramidcoder.prompts import template

QUESTIONS = {"small": 1, "full": 48 if ON_GPU else 12}
EXAMPLES, NEW_TOKENS = 12, 32
Writer = Callable[[list[Draw]], list[Tokens]]


def writer(llm: LocalLLM) -> Writer:
    """Every program gets the same number of tokens."""
    llm.follow(DEVICE, DTYPE)
    return partial(llm.engine.generate, "code", is_finished=lambda _: False, max_tokens=NEW_TOKENS)


def _draw_batches(llm: LocalLLM, count: int, seed: int) -> list[list[Draw]]:
    """One to warm up with, and one for each run."""
    examples = Examples(count=EXAMPLES, selection="retrieved", encoder=SentenceEncoder(pretrained_or_random(ENCODER)))
    questions = draw_questions(random.Random(seed), 2 + REPEATS * count)
    chosen = zip(questions, run(together(map(examples.choose, questions))), strict=True)
    prompts = [template("code").fill(shown, api=describe_api(1), question=text) for text, shown in chosen]
    draws = [Draw(tuple(llm.tokenizer(prompt.text()).input_ids), prompt.examples) for prompt in prompts]
    return [draws[:2], *(draws[start : start + count] for start in range(2, len(draws), count))]


def race_writers(name: str, rival: Writer, size: str, seed: int) -> Result:
    """Each side reads the instruction that all prompts share while it warms up."""
    batches = _draw_batches(llm := LocalLLM(name), QUESTIONS[size], seed)
    ours, written = writer(llm), tuple[list[Tokens], list[Tokens]](([], []))
    result = race(
        batches, lambda draws: written[0].extend(ours(draws)), baseline=lambda draws: written[1].extend(rival(draws))
    )
    pairs = list(zip(*written, strict=True))
    # In fewer bits, rounding decides near ties, and all that follows one differs.
    agreeing = sum(a[:2] == b[:2] for a, b in pairs) / len(pairs)
    assert agreeing >= 0.6 or "random" in described(name), "the greedy tokens differ"
    length = sum(len(draw.prompt) for draw in batches[1]) // len(batches[1])
    return result | {
        "input": f"{QUESTIONS[size]} programs, each after about {round(length, -2):,} tokens",
        "same_programs": round(sum(a == b for a, b in pairs) / len(pairs), 2),
        "weights": described(name),
    }


@torch.inference_mode()
def generation(size: str = "full", seed: int = 0, llm: str | None = None) -> Result:
    name = llm or pretrained_or_random(LLM)
    return race_writers(name, writer(StockLLM(name)), size, seed) | {
        "baseline": "batches on copies of the prompts' caches"
    }
