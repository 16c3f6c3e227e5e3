"""Compares runs, paired by question."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from compvqa.report.destination import write_page
from compvqa.report.differences import Difference, paired
from compvqa.runs.folder import describe
from compvqa.runs.records import Records
from vqa_core.errors import InputError, printable, some_of
from vqa_core.record import Record

SHOWN = 10


def scored_records(folder: Path) -> dict[str, Record]:
    if not describe(folder).get("finished"):
        raise InputError(f"{folder} holds no finished run.")
    with Records(folder) as stored:
        records = [replace(record, trace=(), candidates=()) for record in stored.values()]
    if not (scored := {record.question_id: record for record in records if record.credit is not None}):
        raise InputError(f"{folder} has no answers that could be scored.")
    return scored


def _pairs(first: Path, second: Path) -> list[tuple[Record, Record]]:
    before, after = scored_records(first), scored_records(second)
    asked = [{(key, r.question, r.expected) for key, r in records.items()} for records in (before, after)]
    if unshared := {key for key, *_ in asked[0] ^ asked[1]}:
        raise InputError(
            f"{first} and {second} are on different questions: {len(unshared)} are not the same in both "
            f"({some_of(unshared)}). Evaluate both with the same data, split, limit and seed. If one left "
            "out the photos of its training, give the other its `data.unseen_by`, or name data.split for both."
        )
    return [(record, after[key]) for key, record in before.items()]


def difference(first: Path, second: Path) -> Difference:
    return paired(_pairs(first, second))


def _write_page(folders: Sequence[Path], pairs: Sequence[tuple[Record, Record]], page: Path) -> None:
    if len(folders) != 2:
        raise InputError(f"A page compares two runs, not {len(folders)}.")
    if page.suffix.lower() != ".html":
        raise InputError("out= names the page's file, such as out=compare.html.")
    from compvqa.report.compare_page import compare_page  # reading the data loads Lightning

    write_page(page, lambda: compare_page(folders, pairs))


def compare(arguments: Sequence[str]) -> str:
    folders = [Path(each).expanduser() for each in arguments if each != "all" and not each.startswith("out=")]
    pages = [Path(each.removeprefix("out=")).expanduser() for each in arguments if each.startswith("out=")]
    shown = None if "all" in arguments else SHOWN
    if len(folders) < 2:
        raise InputError("Name two run folders or more.")
    lines = []
    for folder in folders[1:]:
        result = paired(pairs := _pairs(folders[0], folder))
        lines += [f"{result.before:5.1f}  {folders[0]}", f"{result.after:5.1f}  {folder}", str(result)]
        for title, changed in (("Fixed", result.fixed), ("Broken", result.broken)):
            if changed:
                rest = f" (the first {shown}; add `all` for the rest)" if changed[:shown] != changed else ""
                lines.append(f"\n{title}{rest}")
            for old, new in changed[:shown]:
                answers = f"  {old.answer!r} -> {new.answer!r}, expected {old.expected!r}" if old.expected else ""
                lines.append(f"  {old.question_id}  {old.question}{answers}")
        lines.append("")
    if pages:
        _write_page(folders, pairs, pages[-1])
        lines.append(f"Page: {pages[-1]}")
    return "\n".join(printable(line.replace("\n", " ") if line.startswith("  ") else line) for line in lines)
