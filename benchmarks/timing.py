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
    """Returns the autocast that `trainer.precision=auto` gives a trained model."""
    return torch.autocast(DEVICE.type, torch.bfloat16, HAS_BF16 and (ON_GPU or is_full_size))


def hardware(on_gpu: bool) -> str:
    """Names the GPU, or the CPU with the number of threads."""
    cpu = torch.cpu.get_capabilities().get("cpu_name") if hasattr(torch.cpu, "get_capabilities") else None
    return torch.cuda.get_device_name() if on_gpu else f"{cpu or platform.machine()}, {torch.get_num_threads()} threads"


def peak_gigabytes() -> float:
    """Returns the peak memory so far: the GPU's if this process has used one, and else its own, with the libraries."""
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def clock[T](work: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    """Returns the seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = work(*arguments)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def outcome(seconds: float, baseline_seconds: float, peak: float, on_gpu: bool | None = None) -> Result:
    """Returns the figures that every benchmark reports. It adds `input` and `baseline` itself, in words."""
    return {
        "speedup": round(baseline_seconds / seconds, 2),
        "seconds": round(seconds, 4),
        "baseline_seconds": round(baseline_seconds, 4),
        "peak_gigabytes": round(peak, 2),
        "hardware": hardware(torch.cuda.is_initialized() if on_gpu is None else on_gpu),
        "torch": torch.__version__,
    }


def race[T](items: Sequence[T], ours: Callable[[T], object], **rivals: Callable[[T], object]) -> Result:
    """Times each side on the items, as the median of three runs over a third of them each.

    One of the rivals must be named `baseline`. All take each item in turn, so that a busy machine slows them alike.
    The first item only warms them up, and gives our peak memory before a rival has run.
    """
    ours(items[0])
    peak = peak_gigabytes()
    for work in rivals.values():
        clock(work, items[0])

    sides = {"ours": ours, **rivals}
    times: dict[str, list[float]] = {name: [] for name in sides}
    for item in items[1:]:
        for name, work in sides.items():
            seconds, _ = clock(work, item)
            times[name].append(seconds)
    runs = range(min(REPEATS, len(items) - 1))
    medians = {name: median(mean(each[run::REPEATS]) for run in runs) for name, each in times.items()}
    figures = {f"{name}_seconds": round(medians[name], 4) for name in rivals}
    return figures | outcome(medians["ours"], medians["baseline"], peak)


def median_race[A, B](
    ours: Callable[[], A], baseline: Callable[[], B], on_gpu: bool | None = None
) -> tuple[Result, tuple[A, B]]:
    """Times three whole runs of each side, in turn. Returns the medians, and what each side last returned."""
    our_times = []
    their_times = []
    peak = 0.0
    for _ in range(REPEATS):
        seconds, our_result = clock(ours)
        our_times.append(seconds)
        peak = peak or peak_gigabytes()
        seconds, their_result = clock(baseline)
        their_times.append(seconds)
    return outcome(median(our_times), median(their_times), peak, on_gpu), (our_result, their_result)
