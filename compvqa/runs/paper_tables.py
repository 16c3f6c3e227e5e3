"""Reruns a table of the PyramidCoder paper, as `configs/tables.yaml` describes it. Each cell is one evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from omegaconf import OmegaConf

from compvqa.config.options import applicable, compose_settings
from compvqa.config.overrides import CONFIGS, value_of
from compvqa.runs.description import Scores
from compvqa.runs.resuming import is_finished
from vqa_core.errors import InputError, require_choice
from vqa_core.io.files import read_json

_DATASETS = ("gqa", "vqav2", "nlvr2")


class _Column(msgspec.Struct):
    data: str
    options: list[str]


class _Row(msgspec.Struct):
    name: str
    options: list[str]
    paper: list[float]
    """The authors' figure for each of the table's columns."""


class _Table(msgspec.Struct):
    columns: list[str]
    rows: list[_Row]


class _Paper(msgspec.Struct):
    """The content of `tables.yaml`."""

    options: list[str]
    columns: dict[str, _Column]
    tables: dict[str, _Table]


def rerun_table(number: str, options: Sequence[str]) -> str:
    """Evaluates each cell that is not finished yet, and returns the table in Markdown. It also writes `table.md`.

    `options` name the data sets' folders, as `gqa=DIR`, and `out`. Any other applies to each cell that can use it.
    """
    paper = msgspec.convert(OmegaConf.to_container(OmegaConf.load(CONFIGS / "tables.yaml")), _Paper)
    require_choice("table", number, list(paper.tables))
    table = paper.tables[number]

    changes = _by_name(options)
    roots = {name: value_of(changes.pop(name)) for name in _DATASETS if name in changes}
    out = Path(value_of(changes.pop("out", f"out=runs/table-{number}"))).expanduser()
    columns = [name for name in table.columns if paper.columns[name].data in roots]
    if not columns:
        raise InputError("Name the folder of at least one of the table's data sets, as gqa=DIR.")
    arguments = {
        (row.name, column): _cell_arguments(paper, row, paper.columns[column], roots, changes)
        for row in table.rows
        for column in columns
    }
    _require_used(list(changes.values()), list(arguments.values()))

    lines = [f"| Table {number} | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
    for row in table.rows:
        cells = []
        for column in columns:
            folder = out / f"{_slug(row.name)}-{_slug(column)}"
            scores = _evaluate([*arguments[row.name, column], f"out={folder}"])
            cells.append(f"{_score_text(scores)} ({row.paper[table.columns.index(column)]})")
        lines.append(f"| {row.name} | {' | '.join(cells)} |")
    lines += ["", "Exact match in per cent, with one standard error. The paper's own figure is in brackets."]
    if changes:
        lines.append(f"Changed from the paper's setting: {' '.join(changes.values())}")
    text = "\n".join(lines) + "\n"
    (out / "table.md").write_text(text, encoding="utf-8")
    return text


def _by_name(options: Sequence[str]) -> dict[str, str]:
    """Returns the last option of each name, by that name."""
    return {option.partition("=")[0]: option for option in options}


def _cell_arguments(
    paper: _Paper, row: _Row, column: _Column, roots: Mapping[str, str], changes: dict[str, str]
) -> list[str]:
    """Returns the arguments of one cell's evaluation. The user's `changes` override the paper's setting."""
    data = [f"data={column.data}", f"data.root={roots[column.data]}", *column.options]
    options = _by_name([*paper.options, *row.options, *data]) | changes
    return applicable("eval", list(options.values()))


def _require_used(changes: Sequence[str], cells: Sequence[list[str]]) -> None:
    """Refuses an option that no cell has a use for, with the message that `eval.py` would give."""
    unused = [option for option in changes if not any(option in arguments for arguments in cells)]
    if unused:
        compose_settings("eval", [*cells[0], *unused])


def _slug(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _evaluate(arguments: list[str]) -> Scores:
    from compvqa.runs.evaluation import evaluate  # it loads Lightning

    settings = compose_settings("eval", arguments)
    folder = settings.out if settings.out and is_finished(settings) else evaluate(settings)
    return read_json(folder / "metrics.json", dict)


def _score_text(scores: Scores) -> str:
    """Returns the exact match with its standard error, and for VQAv2 the soft accuracy after it."""
    is_soft = scores.get("exact_match") is not None
    score = scores.get("exact_match", scores["accuracy"])
    error = scores["standard_errors"].get("exact_match" if is_soft else "accuracy")
    text = "no answers" if score is None else f"{score:.1f}"
    if error:
        text += f" ± {error:.1f}"
    if is_soft:
        text += f", soft {scores['accuracy']:.1f}"
    return text
