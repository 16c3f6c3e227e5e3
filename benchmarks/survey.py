"""`all`: every benchmark in a process of its own, as one table."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

BENCHMARKS = {
    **dict.fromkeys(("direct", "direct_vlm", "ask"), "commands"),
    **dict.fromkeys(("hybrid", "symbolic", "codevqa", "pyramidcoder"), "methods"),
    "fine_tuning": "fine_tuning",
    "generation": "generation",
    **dict.fromkeys(("lxmert_eval", "lxmert_train"), "lxmert"),
    **dict.fromkeys(("program_parser_eval", "program_parser_train"), "program_parser"),
    **dict.fromkeys(("scene_parser_eval", "relation_train"), "scene_parser"),
    "packed_linear": "kernels",
}
"""Each is a function of that name, in that module."""
_SIZES = {
    "direct": ("small", "full"),
    "lxmert_eval": ("small", "full"),
    "lxmert_train": ("small", "full"),
    "scene_parser_eval": ("small",),
    "relation_train": ("small",),
}
"""The others have the large input alone."""
_COLUMNS = ("Feature", "Input", "Baseline", "Ours", "Baseline's", "Speed-up", "Peak memory", "Hardware")
_FOOTNOTE = "‡ The baseline is a floor: it does only a part of the work, so 1x is the most there can be."


def _runs(size: str | None) -> Iterator[tuple[str, str]]:
    """Yields each benchmark to run, with its flags, and the size of its input."""
    for name in BENCHMARKS:
        sizes = (size,) if size else _SIZES.get(name, ("full",))
        for each in sizes:
            yield name, each
        if name.startswith("lxmert") and size != "small" and shutil.which("nvidia-smi"):
            yield f"{name} --compile", "full"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cells(result: dict[str, Any]) -> list[str]:
    peak = result["peak_gigabytes"]
    return [
        result["input"],
        f"{result['baseline']} ‡" if result.get("is_floor") else result["baseline"],
        *(f"{_figure(result[key])} s" for key in ("seconds", "baseline_seconds")),
        f"{_figure(result['speedup'])}x",
        f"{peak:.1f} GB",
        result["hardware"],
    ]


def survey(size: str | None = None, seed: int = 0) -> dict[str, Any]:
    """Runs all benchmarks, and prints each row as it comes. `speedup` is their geometric mean, without the floors."""
    print(f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|", flush=True)
    results = []
    failed = []
    for name, each in _runs(size):
        command = [sys.executable, "-m", "benchmarks", *name.split(), "--size", each, "--seed", str(seed)]
        finished = subprocess.run(command, capture_output=True, text=True)
        if finished.returncode:
            failed.append(f"{name} --size {each}")
            print(finished.stderr, file=sys.stderr)
            cells = [each, "failed", *[""] * 5]
        else:
            results.append(json.loads(finished.stdout.splitlines()[-1]) | {"benchmark": name, "size": each})
            cells = _cells(results[-1])
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    print(f"\n{_FOOTNOTE}\n")
    ratios = [result["speedup"] for result in results if not result.get("is_floor")]
    return {"speedup": round(geometric_mean(ratios), 2) if ratios else None, "failed": failed, "rows": results}
