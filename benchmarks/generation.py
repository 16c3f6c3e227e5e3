"""Greedy programs for different questions after one long prompt, against `generate` on a reused prefix cache."""

import copy
import random

import torch
from transformers import AutoModelForCausalLM, DynamicCache, GenerationConfig

from benchmarks.photo_questions import draw_questions
from benchmarks.timing import DEVICE, DTYPE, Result, clock, outcome, peak_gigabytes
from benchmarks.weights import LLM, described, pretrained_or_random
from models.hub import load_pretrained
from models.llm.engine import Draw, Tokens, shared_length
from models.llm.local import LocalLLM
from models.pyramidcoder.api import describe_api
from models.pyramidcoder.prompts import template

PROGRAMS = {"small": 3, "full": 36}
EXAMPLES, NEW_TOKENS = 30, 32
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


class Generation:
    """Our side: every program gets the same number of tokens. `warm_up` are prompts with other questions."""

    def __init__(self, name: str, size: str, seed: int) -> None:
        llm, examples, count = LocalLLM(name), template("one_photo").examples[:EXAMPLES], PROGRAMS[size]
        llm.follow(DEVICE, DTYPE)
        questions = draw_questions(random.Random(seed), 2 * count)
        texts = [template("code").fill(examples, api=describe_api(1), question=text).text() for text in questions]
        prompts = [tuple(ids) for ids in llm.tokenizer(texts).input_ids]
        self.prefix, self.warm_up, self.prompts = prompts[0][: shared_length(prompts)], prompts[:count], prompts[count:]
        for each in (self.warm_up, self.prompts):
            draws = [Draw(prompt) for prompt in each]
            self.seconds, self.written = clock(llm.engine.generate, "code", draws, lambda _: False, NEW_TOKENS)
        self.peak, self.weights = peak_gigabytes(), described(name)

    def against(self, baseline: str, seconds: float, written: list[Tokens]) -> Result:
        same = sum(ours == theirs for ours, theirs in zip(self.written, written, strict=True)) / len(written)
        # In bf16 the order of additions decides near ties, for the stock model as well.
        assert same == 1 or torch.float32 != DTYPE, "the greedy tokens differ"
        return outcome(self.seconds, seconds, self.peak) | {
            "input": f"{len(written)} programs after {len(self.prefix):,} tokens",
            "baseline": baseline,
            "same_programs": same,
            "weights": self.weights,
        }


@torch.inference_mode()
def generation(size: str = "full", seed: int = 0, llm: str | None = None) -> Result:
    """The baseline has the best of three batch sizes."""
    ours = Generation(name := llm or pretrained_or_random(LLM), size, seed)
    stock = StockGeneration(name, ours.prefix)
    sizes = {min(count, len(ours.prompts)) for count in BATCH_SIZES}
    best = min(sizes, key=lambda count: clock(stock.batched, ours.warm_up[:count], count)[0] / count)
    timed = clock(stock.batched, ours.prompts, best)
    return ours.against("`generate` on copies of the prompt's cache", *timed) | {"baseline_batch_size": best}
