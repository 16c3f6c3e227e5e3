"""`results`: one table of many runs."""

from collections.abc import Sequence

from compvqa.api import tables


def results(arguments: Sequence[str]) -> str:
    """Returns a table with a row for each experiment. `arguments` are runs, folders of runs, and options."""
    folders = []
    options = {}
    for argument in arguments:
        if argument.startswith(("format=", "metrics=")):
            name, _, value = argument.partition("=")
            options[name] = value
        elif argument != "by_category":
            folders.append(argument)
    return tables.results(
        *folders,
        metrics=options["metrics"].split(",") if "metrics" in options else (),
        by_category="by_category" in arguments,
        format=options.get("format", "markdown"),
    )
