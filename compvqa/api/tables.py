"""`results` and `table` as calls."""

import os
from collections.abc import Sequence

from compvqa.api.calls import as_arguments, restoring_signals, showing_messages
from compvqa.api.run import RunLike
from compvqa.report.results_table import results_table


class Markdown(str):
    """A text that a notebook draws as a table."""

    def _repr_markdown_(self) -> str:
        return self


def results(*runs: RunLike, metrics: Sequence[str] = (), by_category: bool = False, format: str = "markdown") -> str:
    """Returns a table with a row for each experiment among these runs, or folders of runs.

    `format` is `markdown`, `csv` or `latex`. Without `metrics`, it has the usual ones that the runs have.
    """
    if isinstance(metrics, str):
        metrics = metrics.split(",") if metrics else ()
    folders = [os.fspath(run) for run in runs] or ["."]
    with showing_messages():
        text = results_table(folders, metrics, by_category, format.lower())
    return Markdown(text) if format == "markdown" else text


def table(number: int, *options: str, **named: object) -> str:
    """Reruns a table of the PyramidCoder paper, as `table(1, gqa="DIR")`, and returns it in Markdown."""
    from compvqa.runs.paper_tables import rerun_table  # `results` has no use for what this imports

    with showing_messages(), restoring_signals():
        return Markdown(rerun_table(str(number), as_arguments(options, named)))
