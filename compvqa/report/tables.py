"""A table as Markdown, CSV or LaTeX, in which a user's text stays text. Its first row is the heading."""

import csv
import re
from collections.abc import Callable
from io import StringIO

Rows = list[list[str]]
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*"}  # at the start of a row, the `\\` before it would take them
    | {
        "±": r"$\pm$",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


def _markdown(rows: Rows, caption: str) -> str:
    lines = ["| " + " | ".join(re.sub(r"([|<\\*`\[&])", r"\\\1", cell) for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:], "", caption])


def _csv(rows: Rows, caption: str) -> str:
    """It has no caption. A spreadsheet would run a cell that starts as a formula does."""
    text = StringIO()
    safe = ([re.sub(r"^(?=[=+@]|-(?![\d.]+$))", "'", cell) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(safe)
    return text.getvalue().rstrip("\n")


def _latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))  # two hyphens would make a dash


def _latex(rows: Rows, caption: str) -> str:
    heading, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in rows)
    start = rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}"
    note = rf"\par{{\footnotesize {_latex_text(caption)}}}"
    return "\n".join([start, r"\hline", heading, r"\hline", *body, r"\hline", r"\end{tabular}", note])


FORMATS: dict[str, Callable[[Rows, str], str]] = {"markdown": _markdown, "csv": _csv, "latex": _latex}


def formatted(form: str, rows: Rows, caption: str) -> str:
    printable = [["".join(filter(str.isprintable, cell)) for cell in row] for row in rows]
    return FORMATS[form](printable, caption)
