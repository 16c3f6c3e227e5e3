"""`table`: reruns a table of the PyramidCoder paper."""

from collections.abc import Sequence

from compvqa.runs.paper_tables import rerun_table


def table(arguments: Sequence[str]) -> str:
    """Returns the table in Markdown. `arguments` are its number, and then the data sets' folders and other options."""
    number, *options = arguments
    return rerun_table(number, options)
