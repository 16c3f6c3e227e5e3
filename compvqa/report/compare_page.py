"""The page of `compare`: two runs side by side, their difference by kind of question, and what changed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compvqa.report.charts import by_kind
from compvqa.report.differences import Difference, paired
from compvqa.report.page import render, terms_among
from compvqa.report.rows import row_of
from compvqa.report.run_page import answered_by, caveats, sample_of
from compvqa.report.votes import aggregator_of
from compvqa.runs.folder import describe
from compvqa.runs.records import Records
from datamodules.tasks.answering import QuestionTask
from vqa_core.record import Record


class Kind(NamedTuple):
    """The questions of one kind. `ids` are those of them that changed."""

    name: str
    group: str
    size: int
    difference: Difference
    ids: list[str]


def _side(record: Record, folder: Path, description: dict[str, Any]) -> dict[str, Any]:
    """A program parser's Records have neither an answer nor an expected one."""
    parsed = {} if record.expected else {"answer": "matches" if record.credit else "differs"}
    return row_of(record, aggregator_of(description["config"]), run=folder.resolve().name, **parsed)


def _kinds(task: QuestionTask, pairs: Mapping[str, tuple[Record, Record]]) -> dict[str, list[Kind]]:
    tables: dict[str, list[Kind]] = {}
    for title, groups in by_kind(task.questions[key] for key in pairs).items():
        for name, ids in groups.items():
            result = paired([pairs[key] for key in ids])
            changed = [old.question_id for old, _ in result.fixed + result.broken]
            tables.setdefault(title, []).append(Kind(name, f"{title}: {name}", len(ids), result, changed))
    return tables


def _why_empty(kind: Kind) -> str:
    """Says why the list would have no question of this kind."""
    if kind.ids:
        return f"None of those that changed in '{kind.group}' is in this page's sample."
    questions = "The one question" if kind.size == 1 else f"Each of the {kind.size:,} questions"
    return f"{questions} in '{kind.group}' scored the same in both runs, and only those that changed are listed."


def compare_page(folders: Sequence[Path], pairs: Sequence[tuple[Record, Record]], task: QuestionTask) -> str:
    """`pairs` has each scored question's Records in the two runs, which may lack their traces."""
    descriptions = [describe(folder) for folder in folders]
    by_id = {pair[0].question_id: pair for pair in pairs}
    whole = paired(pairs)
    verdicts = {old.question_id: "fixed" for old, _ in whole.fixed}
    verdicts |= {old.question_id: "broken" for old, _ in whole.broken}
    shown = sample_of([old for old, _ in pairs if old.question_id in verdicts])
    with Records(folders[0]) as first, Records(folders[1]) as second:
        runs = list(zip((first, second), folders, descriptions, strict=True))
        rows = [
            {
                "id": record.question_id,
                "image": record.image_id,
                "question": record.question,
                "expected": record.expected,
                "verdict": verdicts[record.question_id],
                "sides": [_side(records[record.question_id], folder, each) for records, folder, each in runs],
                **task.row(record),
            }
            for record in shown
        ]
    tables, images = _kinds(task, by_id), {record.image_id for record in shown}
    kinds = [kind for table in tables.values() for kind in table]
    note = f"They are a random sample of the {len(verdicts):,} that changed." if len(shown) < len(verdicts) else ""
    ends = [
        end for each in kinds for end in each.difference.interval or [each.difference.after - each.difference.before]
    ]
    return render(
        f"{folders[0].resolve().name} (A) and {folders[1].resolve().name} (B)",
        rows,
        {key: paths for key, paths in task.split.find_photos().items() if key in images},
        {},
        groups={kind.group: kind.ids for kind in kinds},
        template="compare.html",
        empty_notes={kind.group: _why_empty(kind) for kind in kinds},
        runs=[
            each | {"folder": folder, "score": score, "models": answered_by(each), "caveats": caveats(each, task)}
            for folder, each, score in zip(folders, descriptions, (whole.before, whole.after), strict=True)
        ],
        whole=whole,
        questions=len(pairs),
        tables=tables,
        reach=min(max([1, *map(abs, ends)]), 100),
        terms=terms_among(kind.group for kind in kinds),
        sample_note=note,
    )
