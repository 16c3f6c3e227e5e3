"""The page of `compare`: two runs side by side, their difference by kind of question, and what changed."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compvqa.report.caveats import answered_by, caveats
from compvqa.report.charts import by_kind
from compvqa.report.differences import Difference, Pair, paired
from compvqa.report.page import render, terms_among
from compvqa.report.rows import Row, row_of
from compvqa.report.run_page import sample_of
from compvqa.report.votes import aggregator_of
from compvqa.runs.experiments import FinishedRun
from compvqa.runs.records import Records
from datamodules.tasks.answering import QuestionTask
from vqa_core.record import Record


class Kind(NamedTuple):
    """The questions of one kind. `group` names them in the page's address, and `ids` are those that changed."""

    name: str
    group: str
    size: int
    difference: Difference
    ids: list[str]


def compare_page(first: FinishedRun, second: FinishedRun, pairs: Sequence[Pair], task: QuestionTask) -> str:
    """Returns the page that sets the second run against the first. The Records in `pairs` may lack their traces."""
    whole = paired(pairs)
    verdicts = {old.question_id: "fixed" for old, _ in whole.fixed}
    verdicts |= {old.question_id: "broken" for old, _ in whole.broken}
    shown = sample_of([old for old, _ in pairs if old.question_id in verdicts])
    rows: list[Row] = [
        {
            "id": record.question_id,
            "image": record.image_id,
            "question": record.question,
            "expected": record.expected,
            "verdict": verdicts[record.question_id],
            "sides": sides,
            **task.row(record),
        }
        for record, *sides in zip(shown, _rows_in(first, shown), _rows_in(second, shown), strict=True)
    ]
    images = {record.image_id for record in shown}
    tables = _kinds(task, pairs)
    kinds = [kind for table in tables.values() for kind in table]
    note = f"They are a random sample of the {len(verdicts):,} that changed."
    return render(
        f"{_name(first.folder)} (A) and {_name(second.folder)} (B)",
        rows,
        photos={key: paths for key, paths in task.split.find_photos().items() if key in images},
        scenes={},
        groups={kind.group: kind.ids for kind in kinds},
        template="compare.html",
        empty_notes={kind.group: _why_empty(kind) for kind in kinds},
        runs=[_heading(first, whole.before, task), _heading(second, whole.after, task)],
        whole=whole,
        questions=len(pairs),
        tables=tables,
        reach=_reach(kinds),
        terms=terms_among(kind.group for kind in kinds),
        sample_note=note if len(shown) < len(verdicts) else "",
    )


def _name(folder: Path) -> str:
    return folder.resolve().name


def _heading(run: FinishedRun, score: float, task: QuestionTask) -> dict[str, object]:
    """Returns a run's description, with what the top of the page says of it."""
    return run.description | {
        "folder": run.folder,
        "score": score,
        "models": answered_by(run.description),
        "caveats": caveats(run.description, task),
    }


def _rows_in(run: FinishedRun, questions: Sequence[Record]) -> list[Row]:
    """Returns a run's rows, with their traces, for the same questions as these Records."""
    aggregator = aggregator_of(run.description["config"])
    name = _name(run.folder)
    rows = []
    with Records(run.folder) as records:
        for question in questions:
            record = records[question.question_id]
            row = row_of(record, aggregator, run=name)
            if not record.expected:  # a program parser's Records have neither an answer nor an expected one
                row["answer"] = "matches" if record.credit else "differs"
            rows.append(row)
    return rows


def _kinds(task: QuestionTask, pairs: Sequence[Pair]) -> dict[str, list[Kind]]:
    """Returns the difference for each kind of question, under the title of each way to sort them."""
    by_id = {old.question_id: (old, new) for old, new in pairs}
    tables: dict[str, list[Kind]] = {}
    for title, groups in by_kind(task.questions[key] for key in by_id).items():
        for name, ids in groups.items():
            difference = paired([by_id[key] for key in ids])
            changed = [old.question_id for old, _ in difference.fixed + difference.broken]
            tables.setdefault(title, []).append(Kind(name, f"{title}: {name}", len(ids), difference, changed))
    return tables


def _reach(kinds: Sequence[Kind]) -> float:
    """Returns how many points the charts' axis has to either side of 0, so that every interval fits."""
    reach = 1.0
    for kind in kinds:
        ends = kind.difference.interval or [kind.difference.gain]
        reach = max(reach, *map(abs, ends))
    return min(reach, 100)


def _why_empty(kind: Kind) -> str:
    """Says why the list would have no question of this kind."""
    if kind.ids:
        return f"None of those that changed in '{kind.group}' is in this page's sample."
    questions = "The one question" if kind.size == 1 else f"Each of the {kind.size:,} questions"
    return f"{questions} in '{kind.group}' scored the same in both runs, and only those that changed are listed."
