"""The page of `compare`: two runs side by side, their difference by kind of question, and what changed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compvqa.pipeline.options import import_from
from compvqa.pipeline.settings import Settings
from compvqa.report.charts import by_kind
from compvqa.report.differences import Difference, paired
from compvqa.report.page import render, row_of, terms_among
from compvqa.report.run_page import answered_by, caveats, sample_of
from compvqa.report.votes import aggregator_of
from compvqa.runs.folder import describe
from compvqa.runs.records import Records
from datamodules.datamodule import DataModule
from datamodules.tasks.answering import Answering, QuestionTask
from vqa_core.errors import InputError
from vqa_core.record import Record


class Kind(NamedTuple):
    """The questions of one kind. `ids` are those of them that changed."""

    name: str
    group: str
    size: int
    difference: Difference
    ids: list[str]


def _task_of(folder: Path, description: dict[str, Any], ids: set[str]) -> QuestionTask:
    """The run's questions and photos, from where it read them. A `root` may have been given from another folder."""
    import_from((config := description["config"]).get("config_dir"))
    data = dict(config["data"])
    if data.get("root") and (root := description.get("data_root")):
        data["root"] = str(file) if (file := Path(root, Path(data["root"]).name)).is_file() else root
    if description.get("left_out"):  # its sample was drawn from fewer questions than the split has
        data["limit"] = None
    if "download" in data:
        data["download"] = False
    settings = Settings.of(description["kind"], config | {"data": data})
    try:
        task = Answering(DataModule(settings.reader.build(), **settings.data))
        if not ids <= task.questions.keys():
            raise InputError("Its questions have changed.")
    except InputError as error:
        raise InputError(f"The page needs the data of {folder}. {error}") from None
    return task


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


def compare_page(folders: Sequence[Path], pairs: Sequence[tuple[Record, Record]]) -> str:
    """`pairs` has each scored question's Records in the two runs, which may lack their traces."""
    descriptions, by_id = [describe(folder) for folder in folders], {pair[0].question_id: pair for pair in pairs}
    task, whole = _task_of(folders[0], descriptions[0], set(by_id)), paired(pairs)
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
        " against ".join(folder.resolve().name for folder in reversed(folders)),
        rows,
        {key: paths for key, paths in task.split.find_photos().items() if key in images},
        {},
        groups={kind.group: kind.ids for kind in kinds},
        template="compare.html",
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
