"""One table of many runs."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from compvqa.report.tables import FORMATS, formatted
from compvqa.runs.description import DESCRIPTION, describe, runs_in
from compvqa.runs.experiments import QUESTIONS, Experiment, FinishedRun, experiments_of
from vqa_core.errors import InputError, require_choice
from vqa_core.metrics.means import standard_error

METRICS = (
    *("accuracy", "exact_match", "vqa_accuracy"),
    *("precision", "recall", "f1", "yes_ratio"),
    *("sentence_accuracy", "set_accuracy"),
    *("head_accuracy", "tail_accuracy", "head_tail_gap"),
    *("function_accuracy", "program_accuracy", "predcls_recall@100", "sgdet_recall@50"),
)
"""Those that are shown unless others are named, as far as the runs have them."""
BY_CATEGORY = "by_category"
CAPTION = "Scores are in per cent, ± one standard error over the photos."
OF_SEEDS = (
    " With several runs, a score and its error are their means, and sd is the standard deviation over their seeds."
)
log = logging.getLogger(__name__)

type Columns = dict[str, list[str]]
"""Each column's cells, one for each experiment, by its heading."""


class Measured(NamedTuple):
    """One run's score, with its standard error."""

    score: float
    error: float | None


class Figures(NamedTuple):
    """An experiment's mean score, its standard deviation over the seeds, and its mean standard error, as texts."""

    mean: str
    std: str
    se: str

    def __str__(self) -> str:
        error = f" ± {self.se}" if self.se else ""
        spread = f" (sd {self.std})" if self.std else ""
        return self.mean + error + spread


def results_table(folders: Sequence[str], metrics: Sequence[str], by_category: bool, form: str) -> str:
    """Returns a table with a row for each experiment. Each of the `folders` is a run, or a folder of runs."""
    require_choice("format", form, list(FORMATS))
    experiments = experiments_of(_finished_runs(folders))
    metrics = _chosen_metrics([run for runs in experiments for run in runs], metrics)
    if by_category:
        metrics.append(BY_CATEGORY)

    columns = _identifying_columns(experiments)
    columns["runs"] = [str(len(runs)) for runs in experiments]
    columns["photos"] = [str(_photo_count(runs[0]) or "") for runs in experiments]
    for metric in metrics:
        columns |= _score_columns(experiments, metric, form)
    flags = [_flags(runs) for runs in experiments]
    if any(flags):
        columns["flags"] = flags
    body = [list(cells) for cells in zip(*columns.values(), strict=True)]
    has_seeds = any(len(runs) > 1 for runs in experiments)
    return formatted(form, [list(columns), *body], CAPTION + OF_SEEDS if has_seeds else CAPTION)


def _finished_runs(folders: Sequence[str]) -> list[FinishedRun]:
    """Returns the finished runs that these folders are or hold, each once."""
    runs = {}
    for name in folders:
        path = Path(name).expanduser()
        if not path.is_dir():
            raise InputError(f"{path} is not a run folder.")
        found = [(path, describe(path))] if (path / DESCRIPTION).exists() else runs_in(path)
        for folder, description in found:
            if description["finished"]:
                runs[folder.resolve()] = FinishedRun(folder, description)
            else:
                log.warning("Leaving out %s, which is not finished.", folder)
    if not runs:
        raise InputError(f"No finished run is in {', '.join(folders)}.")
    return list(runs.values())


def _chosen_metrics(runs: Sequence[FinishedRun], named: Sequence[str]) -> list[str]:
    """Returns the `named` metrics, which some run must have, or else the usual ones that the runs have."""
    known = set()
    for run in runs:
        for name, value in run.scores.items():
            if isinstance(value, int | float) or _is_breakdown(value):
                known.add(name)
    for name in named:
        require_choice("metrics", name, sorted(known))
    return list(named) or [name for name in METRICS if name in known]


def _is_breakdown(value: object) -> bool:
    """Returns whether a score has an accuracy and a number of questions for each group, as `by_category` does."""
    return isinstance(value, dict) and any(
        isinstance(each, list) and isinstance(each[1], int) for each in value.values()
    )


def _identifying_columns(experiments: Sequence[Experiment]) -> Columns:
    """Returns the columns that tell the experiments apart: the method, and the options that differ.

    An option is left out if it repeats another, or only spells a method out.
    Where that leaves two rows alike, or hides that their questions differ, the digest that differs is added.
    """
    setups = [runs[0].setup for runs in experiments]
    options = _as_columns([setup.options for setup in setups])
    digests = _as_columns([{name: value[:6] for name, value in setup.digests.items()} for setup in setups])
    methods = options["method"]
    data_sets = options.get("dataset", methods)
    chosen = {"method": methods}
    for key, column in options.items():
        is_shared = not key.startswith(("method.", "model.", "data._target_")) and len(set(column) - {""}) > 1
        if (is_shared or _tells_apart(column, [methods, data_sets])) and column not in chosen.values():
            chosen[key] = column

    tasks = [_task(runs[0]) for runs in experiments]
    of_data = [column for key, column in chosen.items() if key.startswith(("data", "limit"))]
    if _tells_apart(digests[QUESTIONS], [tasks, *of_data]):
        chosen[QUESTIONS] = digests[QUESTIONS]
    for name, column in digests.items():
        if _tells_apart(column, chosen.values()):
            chosen[name] = column
    return dict(_shortened(key, column) for key, column in chosen.items())


def _task(run: FinishedRun) -> str:
    """Returns `answering`, or a parser's name. Runs with one task get the same questions from the same data."""
    return run.setup.options["method"] if run.scores.get("accuracy") is None else "answering"


def _as_columns(rows: Sequence[dict[str, str]]) -> Columns:
    """Returns a column for each key that any row has, the least nested keys first."""
    keys = sorted({key for row in rows for key in row}, key=lambda key: (key.count("."), key))
    return {key: [row.get(key, "") for row in rows] for key in keys}


def _tells_apart(column: list[str], others: Iterable[list[str]]) -> bool:
    """Returns whether a column differs between two rows that are alike in all the other columns."""
    alike = list(zip(*others, strict=True))
    return len(set(zip(alike, column, strict=True))) > len(set(alike))


def _shortened(key: str, column: list[str]) -> tuple[str, list[str]]:
    """Shortens a column such as `scheduler._target_` to `scheduler` and bare class names, if those still differ."""
    names = [text.rpartition(".")[2] for text in column]
    if key.endswith("._target_") and key != "method._target_" and len(set(names)) == len(set(column)):
        return key.removesuffix("._target_"), names
    return key, column


def _photo_count(run: FinishedRun) -> int:
    return run.scores.get("photos") or len({grade.image_id for grade in run.grades})


def _flags(runs: Experiment) -> str:
    labels = {"toy": "toy", "partial": "partial", "control": "control", "seen": "seen in training"}
    return ", ".join(label for flag, label in labels.items() if any(run.description.get(flag) for run in runs))


def _score_columns(experiments: Sequence[Experiment], metric: str, form: str) -> Columns:
    """Returns a metric's column, or a breakdown's for each group. In CSV, each of the `Figures` has its own."""
    measured = [[_measured(run, metric) for run in runs] for runs in experiments]
    names = dict.fromkeys(name for runs in measured for scores in runs for name in scores)
    if not names:
        raise InputError(f"No run has scores {metric}. Categories come from the data, such as a `category` column.")
    columns: Columns = {}
    for name in names:
        cells = [_figures([scores[name] for scores in runs if name in scores]) for runs in measured]
        if form == "csv":
            for figure in Figures._fields:
                columns[f"{name}_{figure}"] = [getattr(cell, figure) for cell in cells]
        else:
            columns[name] = [str(cell) for cell in cells]
    return columns


def _measured(run: FinishedRun, metric: str) -> dict[str, Measured]:
    """Returns a run's score, or those of a breakdown's groups, by the column's name."""
    value = run.scores.get(metric)
    if value is None:
        return {}
    if not isinstance(value, dict):
        return {metric: Measured(value, run.scores.get("standard_errors", {}).get(metric))}
    errors = _errors_by_category(run) if metric == BY_CATEGORY else {}
    kind = metric.removeprefix("by_")
    return {f"{kind}: {group}": Measured(score, errors.get(group)) for group, (score, _) in value.items()}


def _errors_by_category(run: FinishedRun) -> dict[str | None, float | None]:
    groups = defaultdict(list)
    for grade in run.grades:
        if grade.credit is not None:
            groups[grade.category].append(grade)
    return {
        category: standard_error([grade.credit or 0 for grade in grades], [grade.image_id for grade in grades])
        for category, grades in groups.items()
    }


def _figures(runs: Sequence[Measured]) -> Figures:
    """Sums up an experiment's runs. A standard error of 0 only means that all results are alike, and is left out."""
    scores = [run.score for run in runs]
    errors = [run.error for run in runs if run.error]
    return Figures(
        mean=f"{fmean(scores):.2f}" if scores else "",
        std=f"{stdev(scores):.2f}" if len(scores) > 1 else "",
        se=f"{fmean(errors):.2f}" if errors else "",
    )
