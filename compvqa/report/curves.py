"""A training's curves, from its CSV log."""

import csv
from collections import defaultdict
from math import isfinite
from pathlib import Path
from typing import NamedTuple

MAX_POINTS = 300


class Curve(NamedTuple):
    """One logged quantity. `points` are an SVG line's, from 0 to 100 on both axes; `steps` are the first and last."""

    name: str
    points: str
    low: float
    high: float
    last: float
    steps: tuple[int, int]


def curves_of(folder: Path, main_score: str) -> list[Curve]:
    """Returns the curves of a run's losses, main validation score and learning rate.

    A resumed training has several logs. Where they share a step, the later counts.
    """
    names = ("detector/loss", "train/loss", "val/loss", f"val/{main_score}", "lr")
    logged: dict[str, dict[int, float]] = defaultdict(dict)
    for path in sorted(folder.glob("logs/*/metrics.csv"), key=lambda path: path.stat().st_mtime_ns):
        for row in csv.DictReader(path.read_text().splitlines()):
            for name in names:
                if row.get(name) and row["step"] and isfinite(float(row[name])):
                    logged[name][int(row["step"])] = float(row[name])
    return [_curve(name, logged[name]) for name in sorted(logged)]


def _curve(name: str, by_step: dict[int, float]) -> Curve:
    """Scales the values to the chart, and thins them out to about `MAX_POINTS`."""
    all_steps = sorted(by_step)
    stride = len(all_steps) // MAX_POINTS + 1
    steps = [*all_steps[::stride], all_steps[-1]]
    values = [by_step[step] for step in steps]
    low = min(values)
    high = max(values)
    xs = [100 * (step - steps[0]) / (steps[-1] - steps[0] or 1) for step in steps]
    ys = [100 * (high - value) / (high - low or 1) for value in values]
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    return Curve(name, points, low, high, values[-1], (steps[0], steps[-1]))
