"""Compares runs, paired by question."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from compvqa.runs.folder import describe
from compvqa.runs.records import Records
from vqa_core.errors import InputError, printable, some_of
from vqa_core.metrics.means import standard_error
from vqa_core.record import Record

SHOWN = 10
NORMAL_95 = 1.96


class Difference(NamedTuple):
    """In points. `interval` is at 95%, clustered by image. `fixed` and `broken` pair each Record before and after."""

    before: float
    after: float
    interval: tuple[float, float] | None
    fixed: list[tuple[Record, Record]]
    broken: list[tuple[Record, Record]]

    def __str__(self) -> str:
        interval = f"95% interval {self.interval[0]:+.1f} to {self.interval[1]:+.1f}" if self.interval else "one image"
        return (
            f"{self.after - self.before:+.1f} points ({interval}); {len(self.fixed)} fixed, {len(self.broken)} broken"
        )


def scored_records(folder: Path) -> dict[str, Record]:
    if not describe(folder).get("finished"):
        raise InputError(f"{folder} holds no finished run.")
    with Records(folder) as stored:
        records = [replace(record, trace=(), candidates=()) for record in stored.values()]
    if not (scored := {record.question_id: record for record in records if record.credit is not None}):
        raise InputError(f"{folder} has no answers that could be scored.")
    return scored


def difference(first: Path, second: Path) -> Difference:
    before, after = scored_records(first), scored_records(second)
    asked = [{(key, r.question, r.expected) for key, r in records.items()} for records in (before, after)]
    if unshared := {key for key, *_ in asked[0] ^ asked[1]}:
        raise InputError(
            f"{first} and {second} are on different questions: {len(unshared)} are not the same in both "
            f"({some_of(unshared)}). Evaluate both with the same data, split, limit and seed."
        )
    pairs = [(record, after[key]) for key, record in before.items()]
    changes = [(new.credit or 0) - (old.credit or 0) for old, new in pairs]
    scores = [100 * sum(record.credit or 0 for record in side) / len(pairs) for side in zip(*pairs, strict=True)]
    mean, error = scores[1] - scores[0], standard_error(changes, [old.image_id or "" for old, _ in pairs])
    return Difference(
        scores[0],
        scores[1],
        None if error is None else (mean - NORMAL_95 * error, mean + NORMAL_95 * error),
        [pair for pair, change in zip(pairs, changes, strict=True) if change > 0],
        [pair for pair, change in zip(pairs, changes, strict=True) if change < 0],
    )


def compare(arguments: Sequence[str]) -> str:
    folders, shown = [Path(a).expanduser() for a in arguments if a != "all"], None if "all" in arguments else SHOWN
    if len(folders) < 2:
        raise InputError("Name two run folders or more.")
    lines = []
    for folder in folders[1:]:
        result = difference(folders[0], folder)
        lines += [f"{result.before:5.1f}  {folders[0]}", f"{result.after:5.1f}  {folder}", str(result)]
        for title, pairs in (("Fixed", result.fixed), ("Broken", result.broken)):
            if pairs:
                rest = f" (the first {shown}; add `all` for the rest)" if pairs[:shown] != pairs else ""
                lines.append(f"\n{title}{rest}")
            for old, new in pairs[:shown]:
                answers = f"  {old.answer!r} -> {new.answer!r}, expected {old.expected!r}" if old.expected else ""
                lines.append(f"  {old.question_id}  {old.question}{answers}")
        lines.append("")
    return "\n".join(printable(line.replace("\n", " ") if line.startswith("  ") else line) for line in lines)
