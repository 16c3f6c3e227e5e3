"""Greedy programs for different questions, each after an instruction and 12 examples of its own, as retrieval gives.

It needs PyTorch and transformers alone.
"""

import random
import tomllib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.photo_questions import draw_questions
from benchmarks.stock_llm import CopyingEngine
from benchmarks.timing import DEVICE, DTYPE, ON_GPU, REPEATS, Result, race
from benchmarks.weights import LLM, PROMPTS, described, is_random, pretrained_or_random
from models.llm.engine import Draw, Engine, Tokens
from models.llm.shared_prefix import ATTENTION
from models.runtime.kernels import pack_linears

QUESTIONS = {"small": 1, "full": 48 if ON_GPU else 12}
INSTRUCTION_TOKENS, EXAMPLES, NEW_TOKENS = 192, 12, 32
Writer = Callable[[list[Draw]], list[Tokens]]


def _load(name: str, **options: Any) -> Any:
    return AutoModelForCausalLM.from_pretrained(name, dtype=DTYPE, **options).to(DEVICE).requires_grad_(False)


def _writer(engine: Engine) -> Writer:
    """Every program gets the same number of tokens."""
    return partial(engine.generate, "code", is_finished=lambda _: False, max_tokens=NEW_TOKENS)


def _draw_batches(name: str, count: int, rng: random.Random) -> list[list[Draw]]:
    """One to warm up with, and one for each run. Other examples stand in for the instruction, at its length."""
    encode, draws = AutoTokenizer.from_pretrained(name).encode, []
    examples = tomllib.loads((PROMPTS / "one_photo.toml").read_text(encoding="utf-8"))["examples"]
    pool = [f"# Question: {each['question']}\n{each['code'].strip()}\n\n" for each in examples]
    instruction = encode("".join(pool[:EXAMPLES]))[:INSTRUCTION_TOKENS]
    for question in draw_questions(rng, 2 + REPEATS * count):
        own = encode(f"\n\n{''.join(rng.sample(pool, EXAMPLES))}# Question: {question}\n", add_special_tokens=False)
        draws.append(Draw((*instruction, *own), question))
    return [draws[:2], *(draws[start : start + count] for start in range(2, len(draws), count))]


def race_writers(name: str, rival: Writer, size: str, seed: int) -> Result:
    """Each side reads the instruction while it warms up."""
    pack_linears(model := _load(name, attn_implementation=ATTENTION))
    batches, write = _draw_batches(name, QUESTIONS[size], random.Random(seed)), _writer(Engine(model, DEVICE))
    ours: list[Tokens] = []
    theirs: list[Tokens] = []
    result = race(batches, lambda draws: ours.extend(write(draws)), baseline=lambda draws: theirs.extend(rival(draws)))
    pairs = list(zip(ours, theirs, strict=True))
    # In fewer bits, rounding decides near ties, and all that follows one differs.
    assert sum(a[:4] == b[:4] for a, b in pairs) >= 0.6 * len(pairs) or is_random(name), "the greedy tokens differ"
    length = sum(len(draw.prompt) for draw in batches[1]) // len(batches[1])
    return result | {
        "input": f"{QUESTIONS[size]} programs, each after about {round(length, -2):,} tokens",
        "same_programs": round(sum(a == b for a, b in pairs) / len(pairs), 2),
        "weights": described(name),
    }


@torch.inference_mode()
def generation(size: str = "full", seed: int = 0, llm: str | None = None) -> Result:
    name = llm or pretrained_or_random(LLM)
    result = race_writers(name, _writer(CopyingEngine(_load(name), DEVICE)), size, seed)
    return result | {"baseline": "batches on copies of the prompts' caches"}
