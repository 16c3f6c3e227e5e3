"""Times ours and a baseline in turn on the same inputs, so that a busy machine slows both alike."""

import platform
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

T = TypeVar("T")
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
DTYPE = torch.bfloat16 if DEVICE.type == "cuda" and torch.cuda.is_bf16_supported(False) else torch.float32


def product_precision() -> torch.autocast:
    """bf16 on a GPU that has it, and fp32 on a CPU."""
    return torch.autocast(DEVICE.type, torch.bfloat16, torch.bfloat16 == DTYPE)


def hardware() -> str:
    on_cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    return torch.cuda.get_device_name() if DEVICE.type == "cuda" else on_cpu


def _seconds(work: Callable[[T], object], item: T) -> float:
    start = time.perf_counter()
    work(item)
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(
    ours: Callable[[T], object], baseline: Callable[[T], object], items: Sequence[T], warm_up: bool = True
) -> dict[str, Any]:
    """With `warm_up`, the first item is not timed."""
    times = [(_seconds(ours, item), _seconds(baseline, item)) for item in items][warm_up:]
    our_time, baseline_time = (sum(column) / len(times) for column in zip(*times, strict=True))
    return {
        "speedup": round(baseline_time / our_time, 2),
        "seconds_per_batch": round(our_time, 4),
        "baseline_seconds_per_batch": round(baseline_time, 4),
        "batches": len(times),
        "hardware": hardware(),
        "torch": torch.__version__,
    }
