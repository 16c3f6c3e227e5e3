"""A table as Markdown, CSV or LaTeX, in which a user's text stays text. Its first row is the heading."""

import csv
import re
from collections.abc import Callable
from io import StringIO

type Rows = list[list[str]]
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


def _markdown_text(text: str) -> str:
    return re.sub(r"([|<\\*`\[&])", r"\\\1", text)


def _markdown(rows: Rows, caption: str) -> str:
    heading, *body = (f"| {' | '.join(map(_markdown_text, row))} |" for row in rows)
    rule = "|---" * len(rows[0]) + "|"
    return "\n".join([heading, rule, *body, "", caption])


def _csv_text(text: str) -> str:
    """Puts a quote before a text that a spreadsheet would run as a formula."""
    return re.sub(r"^(?=[=+@]|-(?![\d.]+$))", "'", text)


def _csv(rows: Rows, caption: str) -> str:
    """Returns the rows alone, since CSV has no place for a caption."""
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_text, row) for row in rows)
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
    """Returns the table in one of the `FORMATS`, without any character that cannot be printed."""
    printable = [["".join(filter(str.isprintable, cell)) for cell in row] for row in rows]
    return FORMATS[form](printable, caption)
