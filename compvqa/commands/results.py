"""One table of many runs."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from compvqa.report.tables import FORMATS, formatted
from compvqa.runs.experiments import QUESTIONS, FinishedRun, experiments_of
from compvqa.runs.folder import DESCRIPTION, describe, runs_in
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

Experiment = list[FinishedRun]
Columns = dict[str, list[str]]


class Measured(NamedTuple):
    score: float
    error: float | None


def results(arguments: Sequence[str]) -> str:
    """Returns a table with a row for each experiment. `arguments` are runs, folders of runs, and options."""
    options = dict(each.split("=", 1) for each in arguments if re.match(r"(format|metrics)=", each))
    form = options.get("format", "markdown").lower()
    require_choice("format", form, list(FORMATS))
    folders = [each for each in arguments if not re.match(rf"(format|metrics)=|{BY_CATEGORY}$", each)]
    experiments = experiments_of(_finished_runs(folders or ["."]))
    metrics = _chosen_metrics([run for runs in experiments for run in runs], options.get("metrics"))
    if BY_CATEGORY in arguments:
        metrics.append(BY_CATEGORY)

    columns = _telling_columns(experiments)
    columns["runs"] = [str(len(runs)) for runs in experiments]
    columns["photos"] = [str(_photos(runs[0]) or "") for runs in experiments]
    for metric in metrics:
        columns |= _score_columns(experiments, metric, form)
    flags = [_flags(runs) for runs in experiments]
    if any(flags):
        columns["flags"] = flags
    rows = [list(columns), *map(list, zip(*columns.values(), strict=True))]
    has_seeds = any(len(runs) > 1 for runs in experiments)
    return formatted(form, rows, CAPTION + OF_SEEDS if has_seeds else CAPTION)


def _finished_runs(arguments: Sequence[str]) -> list[FinishedRun]:
    """Each argument is a run, or a folder of runs."""
    runs = {}
    for path in (Path(argument).expanduser() for argument in arguments):
        if not path.is_dir():
            raise InputError(f"{path} is not a run folder.")
        for folder, description in [(path, describe(path))] if (path / DESCRIPTION).exists() else runs_in(path):
            if description["finished"]:
                runs[folder.resolve()] = FinishedRun(folder, description)
            else:
                log.warning("Leaving out %s, which is not finished.", folder)
    if not runs:
        raise InputError(f"No finished run is in {', '.join(arguments)}.")
    return list(runs.values())


def _chosen_metrics(runs: Sequence[FinishedRun], named: str | None) -> list[str]:
    known = set()
    for run in runs:
        for name, value in run.scores.items():
            if isinstance(value, int | float) or _is_breakdown(value):
                known.add(name)
    if named is None:
        return [name for name in METRICS if name in known]
    for name in named.split(","):
        require_choice("metrics", name, sorted(known))
    return named.split(",")


def _is_breakdown(value: object) -> bool:
    """Whether it has an accuracy and a number of questions for each group, as `by_category` does."""
    return isinstance(value, dict) and any(
        isinstance(each, list) and isinstance(each[1], int) for each in value.values()
    )


def _telling_columns(experiments: Sequence[Experiment]) -> Columns:
    """The method, and the options that differ, less those that repeat another or only spell a method out.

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
    """Methods that answer get the same questions from the same data. Each kind of parser has Records of its own."""
    return run.setup.options["method"] if run.scores.get("accuracy") is None else "answering"


def _as_columns(rows: Sequence[dict[str, str]]) -> Columns:
    """The shortest keys first."""
    keys = sorted({key for row in rows for key in row}, key=lambda key: (key.count("."), key))
    return {key: [row.get(key, "") for row in rows] for key in keys}


def _tells_apart(column: list[str], others: Iterable[list[str]]) -> bool:
    """Whether it differs between two rows that are alike in all the other columns."""
    alike = list(zip(*others, strict=True))
    return len(set(zip(alike, column, strict=True))) > len(set(alike))


def _shortened(key: str, column: list[str]) -> tuple[str, list[str]]:
    """`scheduler._target_` becomes `scheduler`, with the names of the classes alone where those differ."""
    names = [text.rpartition(".")[2] for text in column]
    if key.endswith("._target_") and key != "method._target_" and len(set(names)) == len(set(column)):
        return key.removesuffix("._target_"), names
    return key, column


def _photos(run: FinishedRun) -> int:
    return run.scores.get("photos") or len({grade.image_id for grade in run.grades})


def _flags(runs: Experiment) -> str:
    labels = {"toy": "toy", "partial": "partial", "control": "control", "seen": "seen in training"}
    return ", ".join(label for flag, label in labels.items() if any(run.description.get(flag) for run in runs))


def _score_columns(experiments: Sequence[Experiment], metric: str, form: str) -> Columns:
    """A breakdown has a column for each group. In CSV, each of a score's three figures has its own."""
    measured = [[_measured(run, metric) for run in runs] for runs in experiments]
    names = dict.fromkeys(name for runs in measured for scores in runs for name in scores)
    if not names:
        raise InputError(f"No run has scores {metric}. Categories come from the data, such as a `category` column.")
    columns: Columns = {}
    for name in names:
        cells = [_figures([scores[name] for scores in runs if name in scores]) for runs in measured]
        if form == "csv":
            columns |= {f"{name}_{figure}": [cell[figure] for cell in cells] for figure in ("mean", "std", "se")}
        else:
            columns[name] = [_in_one_cell(cell) for cell in cells]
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


def _figures(runs: Sequence[Measured]) -> dict[str, str]:
    """Where all results are alike, the standard error comes out as 0, which says nothing, and is left out."""
    scores = [run.score for run in runs]
    errors = [run.error for run in runs if run.error]
    return {
        "mean": f"{fmean(scores):.2f}" if scores else "",
        "std": f"{stdev(scores):.2f}" if len(scores) > 1 else "",
        "se": f"{fmean(errors):.2f}" if errors else "",
    }


def _in_one_cell(figures: dict[str, str]) -> str:
    error = f" ± {figures['se']}" if figures["se"] else ""
    spread = f" (sd {figures['std']})" if figures["std"] else ""
    return figures["mean"] + error + spread
