"""A training's curves, from its CSV log."""

import csv
from collections import defaultdict
from math import isfinite
from pathlib import Path
from typing import NamedTuple

MAX_POINTS = 300


class Curve(NamedTuple):
    """`points` are an SVG line's, from 0 to 100 on both axes."""

    name: str
    points: str
    low: float
    high: float
    last: float
    steps: tuple[int, int]


def curves_of(folder: Path, main_score: str) -> list[Curve]:
    """A resumed training has several logs. Where they share a step, the later counts."""
    logged: dict[str, dict[int, float]] = defaultdict(dict)
    for path in sorted(folder.glob("logs/*/metrics.csv"), key=lambda path: path.stat().st_mtime_ns):
        for row in csv.DictReader(path.read_text().splitlines()):
            for name in ("detector/loss", "train/loss", "val/loss", f"val/{main_score}", "lr"):
                if row.get(name) and row["step"] and isfinite(value := float(row[name])):
                    logged[name][int(row["step"])] = value
    return [_curve(name, sorted(values.items())) for name, values in sorted(logged.items())]


def _curve(name: str, values: list[tuple[int, float]]) -> Curve:
    steps, heights = zip(*values[:: len(values) // MAX_POINTS + 1], values[-1], strict=True)
    low, high = min(heights), max(heights)
    xs = [100 * (step - steps[0]) / (steps[-1] - steps[0] or 1) for step in steps]
    ys = [100 * (high - height) / (high - low or 1) for height in heights]
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    return Curve(name, points, low, high, heights[-1], (steps[0], steps[-1]))
