"""The methods that reason with frozen models, at their defaults, against the same model calls on stock layers.

Both sides run the same algorithm in the same batches, so neither asks anything twice. Each run loads its models anew,
with an empty cache.
"""

import gc
import os
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import torch

from benchmarks import weights
from benchmarks.photo_set import Answers, agreement, described, make_samples
from benchmarks.timing import Result, median_race
from compvqa.config.options import compose_settings
from compvqa.machine.trainers import placement_of
from compvqa.runs.inputs import Inputs
from compvqa.runs.job import make_executor
from lightning_modules.program_parser.module import BUILTIN
from vqa_core.question import Needs, Sample

FP32 = "trainer.precision=32-true"
STOCK = {"llm": "StockLLM", "vision": "StockBlip", "detector": "StockOwl"}
SEEING = {"vision": weights.BLIP, "detector": weights.OWL}
WRITING = SEEING | {"llm": weights.LLM, "method.coder.examples.encoder": weights.ENCODER}


def _answer(options: list[str], samples: list[Sample], folder: str) -> Answers:
    """Builds a method and answers the samples in its own batches, with an empty cache under `folder`."""
    os.environ["COMPVQA_CACHE"] = mkdtemp(dir=folder)
    settings = compose_settings("eval", options)
    executor = make_executor(settings)
    placement = placement_of(settings)
    stage = settings.module.build(executor=executor)
    stage.place(placement)
    samples = [replace(sample, answer=None) for sample in samples]
    if Needs.PROGRAM in stage.needs:
        parser = Inputs({}, {"programs": BUILTIN}).program_parser(executor, placement)
        assert parser is not None
        samples = [replace(each, program=program) for each, program in zip(samples, parser.parse(samples), strict=True)]
    with torch.inference_mode(), placement.autocast():
        batches = batched(samples, settings.data["batch_size"])
        records = [record for batch in batches for record in stage.predict_step(list(batch))]
    del stage
    gc.collect()
    return {record.question_id: record.answer for record in records}


def _race(
    method: str,
    models: dict[str, str],
    shapes: dict[str, tuple[int, int]],
    size: str = "full",
    seed: int = 0,
    root: str | None = None,
) -> Result:
    """Races a method against itself on stock layers. `shapes` has each size's photos, and the questions on each."""
    given = {key: weights.pretrained_or_random(name) for key, name in models.items()}
    ours = [*method.split(), "data=custom", "data.root=.", "size=small", *(f"{k}.name={v}" for k, v in given.items())]
    stock = ours + [f"{key}._target_=benchmarks.stock_models.{STOCK[key]}" for key in STOCK.keys() & models.keys()]

    def answer_in_fp32(few: list[Sample]) -> tuple[Answers, Answers]:
        return _answer([*ours, FP32], few, folder), _answer([*stock, FP32], few, folder)

    with TemporaryDirectory() as folder:
        samples = make_samples(Path(folder), *shapes[size], seed, root)
        result, answers = median_race(partial(_answer, ours, samples, folder), partial(_answer, stock, samples, folder))
        figures = agreement(samples, *answers, weights.is_random(*given.values()), answer_in_fp32)
    return result | figures | {"input": described(samples), "baseline": "the same calls, batched on stock layers"}


hybrid = partial(_race, "method=hybrid", SEEING, {"small": (1, 12), "full": (20, 24)})
symbolic = partial(
    _race, "method=symbolic scenes=pretrained programs=builtin", SEEING, {"small": (1, 12), "full": (20, 24)}
)
codevqa = partial(_race, "method=codevqa", WRITING, {"small": (1, 1), "full": (2, 16)})
pyramidcoder = partial(_race, "method=pyramidcoder", WRITING, {"small": (1, 1), "full": (2, 12)})
