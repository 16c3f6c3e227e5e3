"""Greedy programs for different questions, each after an instruction and 12 examples of its own, as retrieval gives.

It needs PyTorch and transformers alone.
"""

import random
import tomllib
from collections import defaultdict

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

from benchmarks import weights
from benchmarks.agreement import require_as_exact, share_equal
from benchmarks.photo_questions import draw_questions
from benchmarks.random_models import PROMPTS
from benchmarks.stock_llm import CopyingEngine
from benchmarks.timing import DEVICE, DTYPE, ON_GPU, REPEATS, Result, race
from models.llm.engine import Draw, Engine, Tokens
from models.llm.shared_prefix import ATTENTION
from models.runtime.kernels import pack_linears

QUESTIONS = {"small": 1, "full": 48 if ON_GPU else 12}
INSTRUCTION_TOKENS = 192
EXAMPLES = 12
NEW_TOKENS = 32
CHECKED_PROGRAMS = 3


def _load(name: str, attention: str | None = None) -> PreTrainedModel:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=DTYPE, attn_implementation=attention)
    return model.to(DEVICE).requires_grad_(False)


def _never(_: Tokens) -> bool:
    """No program ends early, so that both sides write the same number of tokens."""
    return False


def _draw_batches(name: str, count: int, rng: random.Random) -> list[list[Draw]]:
    """Returns a batch to warm up with, and one for each run. Other examples stand in for the instruction."""
    encode = AutoTokenizer.from_pretrained(name).encode
    examples = tomllib.loads((PROMPTS / "one_photo.toml").read_text(encoding="utf-8"))["examples"]
    pool = [f"# Question: {each['question']}\n{each['code'].strip()}\n\n" for each in examples]
    instruction = encode("".join(pool[:EXAMPLES]))[:INSTRUCTION_TOKENS]
    draws = []
    for question in draw_questions(rng, 2 + REPEATS * count):
        own = encode(f"\n\n{''.join(rng.sample(pool, EXAMPLES))}# Question: {question}\n", add_special_tokens=False)
        draws.append(Draw((*instruction, *own), question))
    return [draws[:2], *(draws[start : start + count] for start in range(2, len(draws), count))]


def _decode_with_logits(engine: Engine, draws: list[Draw]) -> tuple[list[Tokens], Tensor]:
    """Decodes the batch. Returns its first few prompts with their programs, and the logits of each new token."""
    sequences: dict[int, Tokens] = {}
    steps = defaultdict(list)
    for index, tokens, logits in engine.decode("code", draws, _never, NEW_TOKENS):
        assert logits[tokens[-1]] == logits.max(), "a token is not the greedy one"
        if index < CHECKED_PROGRAMS:
            sequences[index] = draws[index].prompt + tokens
            steps[index].append(logits.cpu())
    return list(sequences.values()), torch.stack([logits for index in sequences for logits in steps[index]])


def _plain_logits(model: PreTrainedModel, sequences: list[Tokens]) -> Tensor:
    """Returns the logits of each sequence's new tokens, from one whole pass with no cache and no padding."""
    inputs = [torch.tensor([tokens[:-1]], device=DEVICE) for tokens in sequences]
    return torch.cat([model(ids, logits_to_keep=NEW_TOKENS).logits[0].cpu() for ids in inputs])


@torch.inference_mode()
def generation(size: str = "full", seed: int = 0, llm: str | None = None) -> Result:
    """Times both engines. Each reads the instruction while it warms up.

    Rounding decides near ties, and all tokens after one differ. So the check is on logits, at every token of a program.
    """
    name = llm or weights.pretrained_or_random(weights.LLM)
    batches = _draw_batches(name, QUESTIONS[size], random.Random(seed))
    engine = Engine(_load(name, ATTENTION), DEVICE)
    pack_linears(engine.model)
    stock = CopyingEngine(_load(name), DEVICE)
    ours: list[Tokens] = []
    theirs: list[Tokens] = []
    result = race(
        batches,
        lambda draws: ours.extend(engine.generate("code", draws, _never, NEW_TOKENS)),
        baseline=lambda draws: theirs.extend(stock.generate("code", draws, _never, NEW_TOKENS)),
    )
    sequences, logits = _decode_with_logits(engine, batches[-1])
    engine.model.to("meta")  # frees the memory that fp32 needs
    stock_logits = _plain_logits(stock.model, sequences)
    errors = require_as_exact(logits, stock_logits, exact=_plain_logits(stock.model.float(), sequences))
    length = sum(len(draw.prompt) for draw in batches[1]) // len(batches[1])
    return result | {
        "input": f"{QUESTIONS[size]} programs, each after about {round(length, -2):,} tokens",
        "baseline": "batches on copies of the prompts' caches",
        "same_programs": round(share_equal(ours, theirs), 2),
        "weights": weights.described(name),
        **errors,
    }
