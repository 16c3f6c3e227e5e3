"""`compare`: each later run against the first, paired by question."""

from collections.abc import Sequence
from pathlib import Path

from compvqa.api import comparing
from vqa_core.errors import InputError, printable


def compare(arguments: Sequence[str]) -> str:
    """Returns the comparisons as text. `arguments` are run folders, and perhaps `all` and `out=FILE.html`."""
    folders = [each for each in arguments if each != "all" and not each.startswith("out=")]
    pages = [Path(each.removeprefix("out=")).expanduser() for each in arguments if each.startswith("out=")]
    if len(folders) < 2:
        raise InputError("Name two run folders or more.")
    if pages and len(folders) > 2:
        raise InputError(f"A page compares two runs, not {len(folders)}.")
    comparisons = [comparing.compare(folders[0], folder) for folder in folders[1:]]
    shown = None if "all" in arguments else comparing.SHOWN
    lines = [f"{comparison.text(shown)}\n" for comparison in comparisons]
    if pages:
        comparisons[0].save(pages[-1])
        lines.append(printable(f"Page: {pages[-1]}"))
    return "\n".join(lines)
