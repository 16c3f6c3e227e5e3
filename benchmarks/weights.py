"""The pretrained models that the benchmarks use, or where one cannot be had, its architecture with random weights."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from huggingface_hub import hf_hub_download

from benchmarks import random_models
from benchmarks.timing import DEVICE, ON_GPU

LLM = "Qwen/Qwen3-4B-Instruct-2507" if ON_GPU else "HuggingFaceTB/SmolLM2-135M-Instruct"
BLIP = "Salesforce/blip-vqa-base"
OWL = "google/owlvit-base-patch32"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
_RANDOM = {
    LLM: random_models.qwen3 if ON_GPU else random_models.smollm2,
    BLIP: random_models.blip,
    OWL: random_models.owl_vit,
    ENCODER: random_models.minilm,
}


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="random-weights-")


def save_random(make: Callable[[], random_models.Parts], name: str) -> str:
    """Makes a model, and returns the folder that holds it for as long as this process lasts."""
    folder = Path(_scratch().name) / name
    torch.manual_seed(0)
    with DEVICE:
        model, processor = make()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    del model
    if ON_GPU:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    return str(folder)


def pretrained_or_random(name: str) -> str:
    """Returns the name itself if the model can be had, and else a folder with random weights."""
    try:
        hf_hub_download(name, "config.json")
    except OSError:
        if name not in _RANDOM:
            raise
        return save_random(_RANDOM[name], name)
    return name


def is_random(*names: str) -> bool:
    """Whether any of these models has random weights."""
    return any(name.startswith(_scratch().name) for name in names)


def described(name: str) -> str:
    """Returns the model's name for a result, which says if its weights are random."""
    short = name.rpartition("/")[2]
    return f"{short} (random)" if is_random(name) else short
