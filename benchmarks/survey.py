"""`all`: every benchmark on a small and a large input, each in a process of its own, as one table."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

METHODS = ("direct", "codevqa", "cot", "tot", "pyramidcoder", "pyramidcoder_plus")
BENCHMARKS = {
    "program_parser_train": "program_parser",
    "relation_train": "scene_parser",
    "lxmert_train": "lxmert",
    "program_parser_eval": "program_parser",
    "scene_parser_eval": "scene_parser",
    "lxmert_eval": "lxmert",
    "symbolic": "symbolic",
    **dict.fromkeys(("packed_linear", "fused_attention"), "kernels"),
    "generation": "generation",
    "llama_cpp": "llama_cpp",
    **dict.fromkeys(METHODS, "pyramidcoder"),
    "data": "data",
    "scoring": "scoring",
    "report": "report",
    "eval_command": "commands",
    "ask": "commands",
    "start_up": "commands",
}
"""Each is a function of that name, in that module."""
_COLUMNS = ("Feature", "Input", "Baseline", "Ours", "Baseline's", "Speed-up", "Peak memory", "Hardware")
_FOOTNOTE = "‡ The baseline is a floor: it does only a part of the work, so 1x is the most there can be."


def _runs(sizes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """A benchmark with its flags, and a size."""
    for name in BENCHMARKS:
        if name == "llama_cpp" and not shutil.which("llama-server"):
            print("Leaving out llama_cpp: there is no llama-server on the PATH.", file=sys.stderr)
            continue
        yield from ((name, size) for size in sizes)
        if name.startswith("lxmert") and "full" in sizes:
            yield f"{name} {'--compile' if shutil.which('nvidia-smi') else '--no-onednn'}", "full"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cells(result: dict[str, Any]) -> list[str]:
    return [
        result["input"],
        result["baseline"] + " ‡" * result.get("is_floor", False),
        *(f"{_figure(result[key])} s" for key in ("seconds", "baseline_seconds")),
        f"{_figure(result['speedup'])}x",
        f"{result['peak_gigabytes']:.{2 if result['peak_gigabytes'] < 0.1 else 1}f} GB",
        result["hardware"],
    ]


def survey(size: str | None = None, seed: int = 0) -> dict[str, Any]:
    """Rows are printed as they come. `speedup` is the geometric mean of those whose two sides do the same work."""
    print(f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|", flush=True)
    results, failed = [], []
    for name, each in _runs((size,) if size else ("small", "full")):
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
