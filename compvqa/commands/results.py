"""One table of many runs."""

import csv
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from compvqa.runs.folder import DESCRIPTION, describe, options_that_count, runs_in
from vqa_core.errors import InputError, require_choice
from vqa_core.files import read_json

METRICS = ("accuracy", "exact_match", "function_accuracy", "program_accuracy", "predcls_recall@100", "sgdet_recall@50")
_LEFT_OUT = re.compile(r"(^|\.)seed$|_target_$")
log = logging.getLogger(__name__)


def _finished_runs(arguments: Sequence[str]) -> dict[Path, dict[str, Any]]:
    """Each argument is a run, or a folder of runs."""
    runs = {}
    for path in (Path(argument).expanduser() for argument in arguments):
        if not path.is_dir():
            raise InputError(f"{path} is not a run folder.")
        for folder, description in [(path, describe(path))] if (path / DESCRIPTION).exists() else runs_in(path):
            if description["finished"]:
                runs[folder.resolve()] = description
            else:
                log.warning("Leaving out %s, which is not finished.", folder)
    if not runs:
        raise InputError(f"No finished run is in {', '.join(arguments)}.")
    return runs


def _options(description: dict[str, Any]) -> dict[str, str]:
    """An evaluated checkpoint stands for its own options, so that its seeds fall together too."""
    options = options_that_count(description["kind"], description["config"])
    options = {
        "method" if key == "stage" else key: value for key, value in options.items() if not _LEFT_OUT.search(key)
    }
    texts = {key: "null" if value is None else str(value) for key, value in options.items()}
    if options.get("checkpoint") and (trained := describe(Path(options["checkpoint"]))):
        texts |= {f"checkpoint.{key}": value for key, value in _options(trained).items()}
        del texts["checkpoint"]
    return texts


def _telling(groups: list[dict[str, str]]) -> list[str]:
    """The method, and the options that differ, less those that repeat another or only spell a method out."""
    keys = sorted({key for group in groups for key in group}, key=lambda key: (key.count("."), key))
    methods = [group["method"] for group in groups]
    chosen = {tuple(methods): "method"}
    for key in keys:
        column = tuple(group.get(key, "") for group in groups)
        varies_within_a_method = len(set(zip(methods, column, strict=True))) > len(set(methods))
        is_shared = not key.startswith(("method.", "model.")) and len(set(column) - {""}) > 1
        if varies_within_a_method or is_shared:
            chosen.setdefault(column, key)
    return list(chosen.values())


def _cells(values: list[float], form: str) -> list[str]:
    mean, deviation = f"{fmean(values):.2f}" if values else "", f"{stdev(values):.2f}" if len(values) > 1 else ""
    if form == "csv":
        return [mean, deviation]
    return [f"{mean} ± {deviation}" if deviation else mean]


def results(arguments: Sequence[str]) -> str:
    """The deviation is the sample standard deviation over a row's runs."""
    named = dict(each.split("=", 1) for each in arguments if re.match(r"(format|metrics)=", each))
    require_choice("format", form := named.get("format", "markdown").lower(), list(_FORMATS))
    runs = _finished_runs([each for each in arguments if not re.match(r"(format|metrics)=", each)] or ["."])
    groups = defaultdict(list)
    for folder, description in runs.items():
        groups[tuple(sorted(_options(description).items()))].append(read_json(folder / "metrics.json", dict))
    every = [scores for group in groups.values() for scores in group]
    known = sorted({name for scores in every for name, value in scores.items() if isinstance(value, int | float)})
    metrics = named["metrics"].split(",") if "metrics" in named else [name for name in METRICS if name in known]
    for name in metrics:
        require_choice("metrics", name, known)
    keys = _telling([dict(options) for options in groups])
    endings = ("_mean", "_std") if form == "csv" else ("",)
    rows = [[*keys, "runs", *(name + ending for name in metrics for ending in endings)]]
    for options, group in groups.items():
        scores = ([each[name] for each in group if each.get(name) is not None] for name in metrics)
        cells = [cell for values in scores for cell in _cells(values, form)]
        rows.append([*(dict(options).get(key, "") for key in keys), str(len(group)), *cells])
    return _FORMATS[form]([["".join(filter(str.isprintable, cell)) for cell in row] for row in rows])


def _markdown(rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(re.sub(r"([|<\\])", r"\\\1", cell) for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def _csv(rows: list[list[str]]) -> str:
    """A spreadsheet would run a cell that starts as a formula does."""
    safe = ([re.sub(r"^(?=[=+@]|-(?![\d.]+$))", "'", cell) for cell in row] for row in rows)
    csv.writer(text := StringIO(), lineterminator="\n").writerows(safe)
    return text.getvalue().rstrip("\n")


def _latex(rows: list[list[str]]) -> str:
    escapes = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {"±": r"$\pm$", "\\": r"\textbackslash{}"}
    escapes |= {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    lines = [" & ".join(cell.translate(str.maketrans(escapes)) for cell in row) + r" \\" for row in rows]
    start = f"\\begin{{tabular}}{{{'l' * len(rows[0])}}}"
    return "\n".join([start, r"\hline", lines[0], r"\hline", *lines[1:], r"\hline", r"\end{tabular}"])


_FORMATS = {"markdown": _markdown, "csv": _csv, "latex": _latex}
