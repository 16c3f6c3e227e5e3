"""Reruns a table of the PyramidCoder paper."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from compvqa.config.options import CONFIGS, applicable, compose_settings
from compvqa.runs.folder import is_finished
from vqa_core.errors import InputError, require_choice
from vqa_core.io.files import read_json

_DATASETS = ("gqa", "vqav2", "nlvr2")


def _by_key(options: Sequence[str]) -> dict[str, str]:
    return {option.partition("=")[0]: option for option in options}


def table(arguments: Sequence[str]) -> str:
    """Each cell is one evaluation. Returns the table in Markdown, which is also written to `table.md`."""
    number, *options = arguments
    spec: Any = OmegaConf.to_container(OmegaConf.load(CONFIGS / "tables.yaml"))
    require_choice("table", number, list(spec["tables"]))
    chosen, given = spec["tables"][number], _by_key(options)
    roots = {name: given.pop(name).partition("=")[2] for name in _DATASETS if name in given}
    out = Path(given.pop("out", f"=runs/table-{number}").partition("=")[2]).expanduser()
    columns = {name: spec["columns"][name] for name in chosen["columns"] if spec["columns"][name]["data"] in roots}
    if not columns:
        raise InputError("Name the folder of at least one of the table's data sets, as gqa=DIR.")

    cells_options = {}
    for row, (name, column) in product(chosen["rows"], columns.items()):
        data = [f"data={column['data']}", f"data.root={roots[column['data']]}", *column["options"]]
        shared = _by_key([*spec["options"], *row["options"], *data]) | given
        cells_options[row["name"], name] = applicable("eval", list(shared.values()))
    if unused := [each for each in given.values() if not any(each in used for used in cells_options.values())]:
        compose_settings("eval", [*next(iter(cells_options.values())), *unused])  # says what is wrong with them

    lines = [f"| Table {number} | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
    for row in chosen["rows"]:
        cells = []
        for name in columns:
            folder = out / "-".join("".join(filter(str.isalnum, text.lower())) for text in (row["name"], name))
            scores = _evaluate([*cells_options[row["name"], name], f"out={folder}"])
            score, paper = scores.get("exact_match", scores["accuracy"]), row["paper"][chosen["columns"].index(name)]
            ours = "no answers" if score is None else f"{score:.1f}"
            soft = f", soft {scores['accuracy']:.1f}" if scores.get("exact_match") is not None else ""
            error = scores["standard_errors"].get("exact_match" if soft else "accuracy")
            cells.append(f"{ours}{f' ± {error:.1f}' if error else ''}{soft} ({paper})")
        lines.append(f"| {row['name']} | {' | '.join(cells)} |")
    lines += ["", "Exact match in per cent, with one standard error. The paper's own figure is in brackets."]
    if given:
        lines.append(f"Changed from the paper's setting: {' '.join(given.values())}")
    (out / "table.md").write_text(text := "\n".join(lines) + "\n", encoding="utf-8")
    return text


def _evaluate(arguments: list[str]) -> dict[str, Any]:
    from compvqa.runs.evaluation import evaluate

    settings = compose_settings("eval", arguments)
    folder = settings.out if settings.out and is_finished(settings) else evaluate(settings)
    return read_json(folder / "metrics.json", dict[str, Any])
