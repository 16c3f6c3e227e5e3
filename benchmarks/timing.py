"""Clocks, peak memory, and the result that every benchmark returns."""

import platform
import resource
import sys
import time
from collections.abc import Callable, Sequence
from statistics import mean, median
from typing import Any

import torch

from models.runtime import kernels

Result = dict[str, Any]
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
HAS_BF16 = torch.cuda.is_bf16_supported(False) if ON_GPU else kernels.HAS_BF16
DTYPE = torch.bfloat16 if HAS_BF16 else torch.float32
REPEATS = 3


def product_precision(is_full_size: bool = True) -> torch.autocast:
    """As `trainer.precision=auto` has it for a trained model."""
    return torch.autocast(DEVICE.type, torch.bfloat16, HAS_BF16 and (ON_GPU or is_full_size))


def hardware(on_gpu: bool) -> str:
    cpu = torch.cpu.get_capabilities().get("cpu_name") if hasattr(torch.cpu, "get_capabilities") else None
    return torch.cuda.get_device_name() if on_gpu else f"{cpu or platform.machine()}, {torch.get_num_threads()} threads"


def peak_gigabytes() -> float:
    """So far: the GPU's if this process has used one, and else its own, libraries included."""
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def clock[T](work: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    start = time.perf_counter()
    result = work(*arguments)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def outcome(seconds: float, baseline_seconds: float, peak: float, on_gpu: bool | None = None) -> Result:
    """A benchmark adds `input` and `baseline`, in words."""
    return {
        "speedup": round(baseline_seconds / seconds, 2),
        "seconds": round(seconds, 4),
        "baseline_seconds": round(baseline_seconds, 4),
        "peak_gigabytes": round(peak, 2),
        "hardware": hardware(torch.cuda.is_initialized() if on_gpu is None else on_gpu),
        "torch": torch.__version__,
    }


def race[T](items: Sequence[T], ours: Callable[[T], object], **rivals: Callable[[T], object]) -> Result:
    """The seconds for an item, as the median of three runs over a third of them each. All take each item in turn, so
    that a busy machine slows them alike.

    The first item warms them up, and gives our peak memory before a rival has run. One rival is the `baseline`.
    """
    ours(items[0])
    peak = peak_gigabytes()
    for work in rivals.values():
        clock(work, items[0])
    rounds = [[clock(work, item)[0] for work in (ours, *rivals.values())] for item in items[1:]]
    runs = [rounds[first::REPEATS] for first in range(min(REPEATS, len(rounds)))]
    seconds, *theirs = (median(mean(row[side] for row in run) for run in runs) for side in range(1 + len(rivals)))
    named = {f"{name}_seconds": value for name, value in zip(rivals, theirs, strict=True)}
    return {key: round(value, 4) for key, value in named.items()} | outcome(seconds, named["baseline_seconds"], peak)


def median_race(
    ours: Callable[[], Any], baseline: Callable[[], Any], on_gpu: bool | None = None
) -> tuple[Result, list[Any]]:
    """The median of three whole runs of each side, which take turns, and what each last returned."""
    runs, peak = [], 0.0
    for _ in range(REPEATS):
        first = clock(ours)
        peak = peak or peak_gigabytes()
        runs.append((first, clock(baseline)))
    seconds, theirs = (median(run[side][0] for run in runs) for side in (0, 1))
    return outcome(seconds, theirs, peak, on_gpu), [returned for _, returned in runs[-1]]
