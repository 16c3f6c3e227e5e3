"""`results` and `table` as calls."""

import os
from collections.abc import Sequence

from compvqa.api.calls import as_arguments, restoring_signals, showing_messages
from compvqa.api.run import RunLike
from compvqa.commands import results as results_command
from compvqa.commands import table as table_command


class Markdown(str):
    """A text that a notebook draws as a table."""

    def _repr_markdown_(self) -> str:
        return self


def results(*runs: RunLike, metrics: Sequence[str] = (), by_category: bool = False, format: str = "markdown") -> str:
    """Returns a table with a row for each experiment among these runs, or folders of runs."""
    arguments = [*(os.fspath(run) for run in runs), f"format={format}"]
    if metrics:
        arguments.append(f"metrics={metrics if isinstance(metrics, str) else ','.join(metrics)}")
    if by_category:
        arguments.append(results_command.BY_CATEGORY)
    with showing_messages():
        text = results_command.results(arguments)
    return Markdown(text) if format == "markdown" else text


def table(number: int, *options: str, **named: object) -> str:
    """Reruns a table of the PyramidCoder paper, as `table(1, gqa="DIR")`, and returns it in Markdown."""
    with showing_messages(), restoring_signals():
        return Markdown(table_command.table([str(number), *as_arguments(options, named)]))
