"""The methods that reason with frozen models, at their defaults, against the same model calls on stock layers.

Both sides run the same algorithm in the same batches, so neither asks anything twice. Each run loads its models anew.
"""

import gc
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks import weights
from benchmarks.photo_set import agreement, described, make_samples
from benchmarks.timing import Result, median_race
from compvqa.pipeline.inputs import Inputs
from compvqa.pipeline.job import make_executor
from compvqa.pipeline.options import applicable, compose_settings
from compvqa.pipeline.trainers import placement_of
from lightning_modules.program_parser import BUILTIN
from vqa_core.cache import caching
from vqa_core.question import Needs, Sample

STOCK = [
    "llm._target_=benchmarks.stock_models.StockLLM",
    "vision._target_=benchmarks.stock_models.StockBlip",
    "detector._target_=benchmarks.stock_models.StockOwl",
]


def _answer(options: list[str], samples: list[Sample]) -> dict[str, Any]:
    settings = compose_settings("eval", options)
    executor, placement, size = make_executor(settings), placement_of(settings), settings.data["batch_size"]
    (stage := settings.module.build(executor=executor)).place(placement)
    samples = [replace(sample, answer=None) for sample in samples]
    if Needs.PROGRAM in stage.needs:
        parser = Inputs({}, {"programs": BUILTIN}).parsers(executor, placement)["programs"]
        samples = [replace(each, program=program) for each, program in zip(samples, parser.parse(samples), strict=True)]
    with caching(False), torch.inference_mode(), placement.autocast():
        records = [r for start in range(0, len(samples), size) for r in stage.predict_step(samples[start:][:size])]
    del stage
    gc.collect()
    return {record.question_id: record.answer for record in records}


def _race(
    method: list[str],
    shapes: dict[str, tuple[int, int]],
    size: str = "full",
    seed: int = 0,
    root: str | None = None,
    llm: str | None = None,
) -> Result:
    """`shapes` has each size's photos, and the questions about each."""
    names = {"llm": weights.LLM, "vision": weights.BLIP, "detector": weights.OWL}
    names |= {"method.coder.examples.encoder": weights.ENCODER}
    given = {key: llm if llm and key == "llm" else weights.pretrained_or_random(name) for key, name in names.items()}
    options = [*method, "data=custom", "data.root=.", "size=small", *(f"{k}.name={name}" for k, name in given.items())]
    ours, stock = applicable("eval", options), applicable("eval", [*options, *STOCK])
    with TemporaryDirectory() as folder:
        samples = make_samples(Path(folder), *shapes[size], seed, root)
        result, answers = median_race(partial(_answer, ours, samples), partial(_answer, stock, samples))
    return result | {
        "input": described(samples),
        "baseline": "the same calls, batched on stock layers",
        **agreement(samples, answers[0], answers[1], weights.is_random(*given.values())),
    }


_SEEING, _WRITING = {"small": (1, 12), "full": (20, 24)}, {"small": (1, 1), "full": (2, 16)}
hybrid = partial(_race, ["method=hybrid"], _SEEING)
symbolic = partial(_race, ["method=symbolic", "scenes=pretrained", "programs=builtin"], _SEEING)
codevqa = partial(_race, ["method=codevqa"], _WRITING)
pyramidcoder = partial(_race, ["method=pyramidcoder"], _WRITING | {"full": (2, 12)})
