"""The methods that ask pretrained models, with cold caches, against the same algorithm run one stock call at a time.

Both sides have their models loaded before the clock starts. They sample with the same random numbers, so they write
the same programs and must give the same answers.
"""

import os
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks import stock_models, weights
from benchmarks.photo_questions import draw_questions
from benchmarks.timing import DEVICE, DTYPE, Result, clock, outcome, peak_gigabytes
from compvqa.pipeline.options import applicable, compose_settings
from datamodules.toy.world import draw, make_things
from lightning_modules.inference import Placement
from lightning_modules.stage import Stage
from models.batching import Batched, done, together
from models.pyramidcoder.coder import Case, PyramidCoder
from vqa_core.question import Sample
from vqa_core.record import Candidate, Record

QUESTIONS = {"small": 1, "full": 8}
QUESTIONS_PER_PHOTO = 8
"""GQA's balanced val split has 12 questions a photo, and testdev 32."""
MODELS = ["vision=blip", "detector=detr"]
"""The kinds that have a stock baseline here, and a stand-in with random weights."""
_PARTS = ("tokenizer", "processor", "model", "parts")


class EveryProgramRuns(PyramidCoder):
    def execute_all(self, case: Case, written: list[Candidate]) -> Batched[list[Candidate]]:
        return together(done(each) if each.error else self.execute(case, each.query, each.code) for each in written)


def model_names(llm: str | None) -> dict[str, str]:
    """By the options that name them."""
    return {
        "llm.name": llm or weights.pretrained_or_random(weights.LLM),
        "vision.name": weights.pretrained_or_random(weights.BLIP),
        "detector.name": weights.pretrained_or_random(weights.DETR),
        "method.coder.examples.encoder.name": weights.pretrained_or_random(weights.ENCODER),
    }


def draw_samples(folder: Path, count: int, rng: random.Random) -> Iterator[Sample]:
    for number, text in enumerate(draw_questions(rng, count)):
        path = folder / f"{number // QUESTIONS_PER_PHOTO}.jpg"
        if not path.exists():
            draw(make_things(rng, ""), rng).resize((640, 480)).save(path)
        yield Sample(str(number), path.stem, text, photos=(path,))


def _loaded(options: list[str]) -> Any:
    stage = compose_settings("eval", applicable("eval", options)).module.build()
    stage.place(Placement(DEVICE, "bf16-mixed" if torch.bfloat16 == DTYPE else "32-true"))
    for model in stage.frozen_models():
        for part in _PARTS if hasattr(type(model), "model") else (*_PARTS, "engine"):
            getattr(model, part, None)
    return stage


def _answer(stage: Stage, samples: list[Sample], size: int) -> list[Record]:
    return [r for start in range(0, len(samples), size) for r in stage.predict_step(samples[start : start + size])]


@torch.inference_mode()
def _race(
    method: str,
    size: str = "full",
    seed: int = 0,
    batches: int = 1,
    llm: str | None = None,
    examples: str = "retrieved",
) -> Result:
    names = model_names(llm)
    options = [
        f"method={method}",
        *MODELS,
        f"method.coder.examples.selection={examples}",
        *map("=".join, names.items()),
    ]
    with TemporaryDirectory() as folder:
        os.environ["COMPVQA_CACHE"] = folder
        samples = list(draw_samples(Path(folder), batches * QUESTIONS[size], random.Random(seed)))
        seconds, ours = clock(_answer, _loaded(options), samples, QUESTIONS[size])
        peak = peak_gigabytes()
        if hasattr(stock := _loaded([*options, *stock_models.OPTIONS]), "coder"):
            stock.coder = EveryProgramRuns(**vars(stock.coder))
        baseline_seconds, theirs = clock(_answer, stock, samples, 1)
    pairs = list(zip(ours, theirs, strict=True))
    same = sum(a.answer == b.answer for a, b in pairs) / len(pairs)
    programs = [x.code == y.code for a, b in pairs for x, y in zip(a.candidates, b.candidates, strict=True)]
    # A draw that falls on the border between two tokens may go either way, so a rare answer may differ.
    assert same >= 0.9 or torch.float32 != DTYPE, "the answers differ"
    return outcome(seconds, baseline_seconds, peak) | {
        "input": f"{len(samples)} question{'s' * (len(samples) > 1)}",
        "baseline": "one stock call at a time",
        "same_answers": same,
        "same_programs": sum(programs) / len(programs) if programs else None,
        "weights": weights.described(*names.values()),
    }


direct, codevqa, cot, tot = (partial(_race, method) for method in ("direct", "codevqa", "cot", "tot"))
pyramidcoder, pyramidcoder_plus = partial(_race, "pyramidcoder"), partial(_race, "pyramidcoder_plus")
