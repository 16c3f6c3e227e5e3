"""Greedy programs for 36 questions after one long prompt, against transformers' `generate` on a reused prefix cache."""

import copy
import random
from time import perf_counter
from typing import Any

import torch
from transformers import AutoModelForCausalLM, DynamicCache, GenerationConfig

from benchmarks.questions import draw_questions
from benchmarks.timing import DEVICE, DTYPE, race
from models.hub import load_pretrained
from models.pyramidcoder.api import describe_api
from models.pyramidcoder.engine import Draw, Tokens, shared_length
from models.pyramidcoder.local_llm import LocalLLM
from models.pyramidcoder.prompt import template

LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROGRAMS, EXAMPLES, NEW_TOKENS = 36, 30, 32
BATCH_SIZES = (9, 18, 36)


class StockGeneration:
    """The prefix is read once. Each batch gets copies of its cache, with the padding between it and the questions."""

    def __init__(self, name: str, prefix: Tokens) -> None:
        self.model, self.prefix = load_pretrained(AutoModelForCausalLM, name, dtype=DTYPE).to(DEVICE), prefix
        self.model(torch.tensor([prefix], device=DEVICE), cache=(cache := DynamicCache()), logits_to_keep=1)
        self.cache = cache
        self.config = GenerationConfig(max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=-1, pad_token_id=0)

    def batched(self, prompts: list[Tokens], batch_size: int) -> list[Tokens]:
        written: list[Tokens] = []
        for start in range(0, len(prompts), batch_size):
            rests = [prompt[len(self.prefix) :] for prompt in prompts[start : start + batch_size]]
            longest, cache = max(map(len, rests)), copy.deepcopy(self.cache)
            cache.batch_repeat_interleave(len(rests))
            ids = torch.tensor([self.prefix + (-1,) * (longest - len(rest)) + rest for rest in rests], device=DEVICE)
            tokens = self.model.generate(ids.clamp(min=0), self.config, attention_mask=(ids >= 0).long(), cache=cache)
            written += map(tuple, tokens[:, ids.shape[1] :].tolist())
        return written


@torch.inference_mode()
def generation(batches: int = 1, seed: int = 0, llm: str = LLM) -> dict[str, Any]:
    """Every program gets the same number of tokens, and no two have the same question."""
    rng, ours = random.Random(seed), LocalLLM(llm)
    ours.follow(DEVICE, DTYPE)
    examples = template("one_photo").examples[:EXAMPLES]

    def draw_prompts() -> list[Tokens]:
        prompts = (
            template("code").fill(examples, api=describe_api(1), question=q) for q in draw_questions(rng, PROGRAMS)
        )
        return [tuple(ids) for ids in ours.tokenizer([prompt.text() for prompt in prompts]).input_ids]

    items = [draw_prompts() for _ in range(batches + 1)]
    stock = StockGeneration(llm, items[0][0][: shared_length([prompt for item in items for prompt in item])])
    seconds = {}
    for batch_size in BATCH_SIZES:
        start = perf_counter()
        stock.batched(items[0][:batch_size], batch_size)
        seconds[batch_size] = (perf_counter() - start) / batch_size
    best = min(seconds, key=seconds.__getitem__)
    ours.engine.generate("code", [Draw(prompt) for prompt in items[0]], lambda _: False, NEW_TOKENS)
    results: tuple[list[Tokens], list[Tokens]] = ([], [])
    result = race(
        lambda item: results[0].extend(ours.engine.generate("code", [*map(Draw, item)], lambda _: False, NEW_TOKENS)),
        lambda item: results[1].extend(stock.batched(item, best)),
        items[1:],
        warm_up=False,
    )
    same = sum(a == b for a, b in zip(*results, strict=True)) / len(results[0])
    # In bf16 the order of additions decides near ties, for the stock model as well.
    assert same == 1 or torch.float32 != DTYPE, "the greedy tokens differ"
    return result | {"prompt_tokens": len(stock.prefix), "baseline_batch_size": best, "same_programs": same}
