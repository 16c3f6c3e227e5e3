"""A run's scores in words: formatted for the page, and as the summary that a command prints at its end."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from compvqa.report.caveats import answered_by, caveats
from compvqa.runs.description import Description, Scores
from datamodules.tasks.base import Task
from vqa_core.errors import printable

LEAST_COVERAGE = 50
"""Consistency is a headline only if this many per cent of the entailed questions were evaluated."""
PRINTED_CATEGORIES = 15
_MINOR = re.compile(r"@(20|100)|mean_recall|sgcls|_tokens|cached_|_coverage|distribution|unknown_ids")
_LABELS = {"grounding": "grounding (a sum, can pass 100)"}


class Score(NamedTuple):
    """One score, with its standard error and its 95% interval, as texts."""

    name: str
    value: str
    error: str | None
    is_headline: bool
    interval: str | None = None


def shown_scores(scores: Scores) -> list[Score]:
    """Returns each score that is a single number, formatted."""
    return [_shown_score(name, scores) for name, value in scores.items() if isinstance(value, int | float)]


def _shown_score(name: str, scores: Scores) -> Score:
    """Formats one score. Its standard error is left out if it is 0, which only means that all results are alike."""
    error = scores.get("standard_errors", {}).get(name)
    interval = scores.get("intervals", {}).get(name)
    return Score(
        name=_LABELS.get(name) or name.replace("_", " "),
        value=_number_text(scores[name]),
        error=f"{error:.1f}" if error else None,
        is_headline=_is_headline(name, scores),
        interval="{:.1f} to {:.1f}".format(*interval) if interval else None,
    )


def _number_text(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.2f}" if 0 < value < 1 else f"{value:.1f}"


def _is_headline(name: str, scores: Scores) -> bool:
    if name == "consistency":
        coverage = scores.get("consistency_coverage")
        return coverage is None or coverage >= LEAST_COVERAGE
    return not _MINOR.search(name)


def summary_of(description: Description, task: Task, scores: Scores) -> str:
    """Returns a run's main scores, its statuses, the models that answered, and its caveats, for a terminal."""
    statuses = ", ".join(f"{name} {count}" for name, count in scores["by_status"].items())
    lines = [*_score_lines(scores), *_category_lines(scores), _line("status", statuses)]
    models = answered_by(description)
    if models:
        lines.append(_line("models", ", ".join(models)))
    lines += caveats(description, task)
    return "\n".join(map(printable, lines))


def _line(label: str, text: str) -> str:
    return f"{label:>26}  {text}"


def _score_lines(scores: Scores) -> Iterator[str]:
    for score in shown_scores(scores):
        counts_tokens = "token" in score.name and score.value != "0"
        if score.is_headline or counts_tokens or score.name == "predcls recall@100":
            error = f" ± {score.error}" if score.error else ""
            interval = f"  (95% interval {score.interval})" if score.interval else ""
            yield _line(score.name, score.value + error + interval)


def _category_lines(scores: Scores) -> Iterator[str]:
    """Yields the accuracy of the largest categories."""
    categories = scores.get("by_category")
    if not categories:
        return
    sizes = {name: questions for name, (_, questions) in categories.items()}
    largest_first = sorted(sizes, key=lambda name: -sizes[name])
    yield f"{'accuracy by category':>26}"
    for name in largest_first[:PRINTED_CATEGORIES]:
        accuracy, questions = categories[name]
        yield _line(" ".join(name.split()), f"{accuracy:.1f} of {questions:,}")
    if len(categories) > PRINTED_CATEGORIES:
        yield _line("", f"and {len(categories) - PRINTED_CATEGORIES:,} smaller ones, which the report has")
