"""An epoch of `model=vision` on BLIP, against scripts that train the same adapter on the stock layers."""

import csv
import math
import random
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import torch
from pytorch_lightning import Callback, LightningModule

from benchmarks import weights
from benchmarks.photo_set import described, make_samples
from benchmarks.stock_fine_tuning import StockScripts
from benchmarks.timing import DEVICE, HAS_BF16, Result, clock, outcome, peak_gigabytes, product_precision
from compvqa.config.options import compose_settings
from compvqa.config.settings import Settings
from compvqa.machine.trainers import make_trainer, placement_of
from datamodules.datamodule import DataModule
from lightning_modules.vision.fine_tuning import VisionFineTuning
from vqa_core.io.cache import caching
from vqa_core.language.wording import as_question
from vqa_core.question import Sample

SHAPES = {"small": (4, 16), "full": (4, 32)}
"""The photos, and the questions about each."""
ANSWERS = ("yes", "no", "left", "red", "chair", "teddy bear")
CHECKED_QUESTIONS = 4
TOLERANCE = 0.05 if HAS_BF16 else 1e-3


class _EpochClock(Callback):
    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.start = 0.0

    def on_train_epoch_start(self, trainer: object, module: LightningModule) -> None:
        self.start = perf_counter()

    def on_train_epoch_end(self, trainer: object, module: LightningModule) -> None:
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        self.seconds.append(perf_counter() - self.start)


def _settings(name: str, folder: Path, samples: list[Sample]) -> Settings:
    with (folder / "train.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(sample.photos[0], sample.text, sample.answer) for sample in samples]
        csv.writer(file).writerows([("image", "question", "answer"), *rows])
    options = ["model=vision", "size=small", f"vision.name={name}", "data=custom", f"data.root={folder}", "epochs=2"]
    return compose_settings("train", options)


def _train(settings: Settings) -> tuple[VisionFineTuning, list[float]]:
    """Returns the trained module, and each epoch's seconds. The first epoch starts with no stored encodings."""
    data = DataModule(settings.reader.build(), split="train", batch_size=settings.data["batch_size"])
    module = settings.module.build(data=data, placement=placement_of(settings))
    epochs = _EpochClock()
    make_trainer(settings, [epochs], limit_val_batches=0, enable_progress_bar=False).fit(module, datamodule=data)
    return module.to(DEVICE), epochs.seconds


def _of_one_length(module: VisionFineTuning, samples: list[Sample]) -> list[Sample]:
    """Returns a few questions of one length. The stock decoder attends to padding, which would change its loss."""
    by_length = defaultdict(list)
    for sample in samples:
        by_length[len(module.vision.processor.tokenizer.encode(sample.text))].append(sample)
    alike = max(by_length.values(), key=len)
    return random.Random(0).sample(alike, min(CHECKED_QUESTIONS, len(alike)))


def fine_tuning(size: str = "full", seed: int = 0, root: str | None = None, name: str | None = None) -> Result:
    """Times two epochs, without loading. `speedup` is that of the first, in which every side encodes the photos."""
    name = name or weights.pretrained_or_random(weights.BLIP)
    rng = random.Random(seed)
    torch.manual_seed(seed)
    with TemporaryDirectory() as temporary, caching(False):
        folder = Path(temporary)
        drawn = make_samples(folder, *SHAPES[size], seed, root)
        samples = [
            replace(each, text=as_question(each.text), answer=each.answer or rng.choice(ANSWERS)) for each in drawn
        ]
        settings = _settings(name, folder, samples)
        module, (first, later) = _train(settings)
        peak = peak_gigabytes()
        checked = _of_one_length(module, samples)
        with product_precision():
            loss = module.loss(checked).item()
        module.vision.save(folder / "adapter")
        del module

        stock = StockScripts(name, str(folder / "adapter"), settings.data["batch_size"], settings.module.options["lr"])
        encoding, _ = clock(stock.encode, samples)
        with torch.no_grad(), product_precision():
            stock_losses = [stock.usual_loss(checked).item(), stock.cached_loss(checked).item()]
        agree = all(math.isclose(loss, each, rel_tol=TOLERANCE) for each in stock_losses)
        assert agree, f"the losses differ: {loss} against {stock_losses}"
        cached, _ = clock(stock.cached_epoch, samples)
        one_photo, _ = clock(stock.one_photo_epoch, samples)
        usual, _ = clock(stock.usual_epoch, samples)

    def speedups(theirs: float, their_first: float) -> dict[str, float]:
        return {"first_epoch": round(their_first / first, 2), "later_epochs": round(theirs / later, 2)}

    return outcome(first, usual, peak) | {
        "input": f"an epoch of {described(samples)}",
        "baseline": "peft and `Trainer`, which encode the photo for each question",
        "later_epoch_seconds": round(later, 2),
        "over_usual": speedups(usual, usual),
        "over_cached_encoder": speedups(cached, encoding + cached),
        "over_one_photo_a_batch": speedups(one_photo, encoding + one_photo),
        "losses": [round(each, 5) for each in (loss, *stock_losses)],
    }
