"""Compares two runs, paired by question."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from compvqa.api.notebook import LARGEST_PAGE, as_text, framed
from compvqa.api.run import RunLike, SavedRun, open_run
from compvqa.report.destination import write_page
from compvqa.report.differences import Difference, Pair, paired
from compvqa.runs.records import Records
from vqa_core.errors import InputError, printable, some_of
from vqa_core.metrics.intervals import Interval
from vqa_core.record import Record

SHOWN = 10


@dataclass(repr=False)
class Comparison:
    """Two runs on the same questions. `pairs` has each scored question's Records, without their traces.

    Printed, it gives the difference; in a notebook, it draws the questions that changed.
    """

    first: SavedRun
    second: SavedRun
    pairs: list[Pair]

    @cached_property
    def difference(self) -> Difference:
        return paired(self.pairs)

    @property
    def gain(self) -> float:
        """The second run's accuracy less the first's, in points."""
        return self.difference.gain

    @property
    def interval(self) -> Interval | None:
        """The gain's 95% interval. There is none for a single photo."""
        return self.difference.interval

    @property
    def fixed(self) -> list[Pair]:
        """The questions that earn more in the second run."""
        return self.difference.fixed

    @property
    def broken(self) -> list[Pair]:
        """The questions that earn less in the second run."""
        return self.difference.broken

    def text(self, shown: int | None = SHOWN) -> str:
        """Returns both scores, the difference, and the first `shown` questions that were fixed, and broken."""
        result = self.difference
        lines = [f"{result.before:5.1f}  {self.first}", f"{result.after:5.1f}  {self.second}", str(result)]
        for title, changed in (("Fixed", self.fixed), ("Broken", self.broken)):
            listed = changed[:shown]
            if listed:
                rest = f" (the first {shown}; add `all` for the rest)" if len(listed) < len(changed) else ""
                lines.append(f"\n{title}{rest}")
            for old, new in listed:
                answers = f"  {old.answer!r} -> {new.answer!r}, expected {old.expected!r}" if old.expected else ""
                lines.append(f"  {old.question_id}  {old.question}{answers}".replace("\n", " "))
        return printable("\n".join(lines))

    def page(self) -> str:
        """Returns the comparison as a self-contained HTML page."""
        from compvqa.report.compare_page import compare_page  # reading the data loads Lightning

        return compare_page(self.first, self.second, self.pairs, self.first.task)

    def save(self, path: RunLike) -> None:
        """Writes the page, with the difference by kind of question and both runs' traces."""
        page = Path(path).expanduser()
        if page.suffix.lower() != ".html":
            raise InputError("out= names the page's file, such as out=compare.html.")
        write_page(page, self.page())

    def __repr__(self) -> str:
        return self.text(shown=0)

    def _repr_html_(self) -> str:
        page = self.page()
        if len(page) > LARGEST_PAGE:
            return as_text(f"{self!r}\nThe page is too large for a notebook. Write it with .save('compare.html').")
        return framed(page, height=44)


def scored_records(run: SavedRun) -> dict[str, Record]:
    """Returns a run's scored Records, by id and without their traces, which might not fit in memory."""
    with Records(run.folder) as stored:
        records = [replace(each, trace=(), candidates=(), set_aside=(), weighing=None) for each in stored.values()]
    scored = {record.question_id: record for record in records if record.credit is not None}
    if not scored:
        raise InputError(f"{run} has no answers that could be scored.")
    return scored


def compare(first: RunLike, second: RunLike) -> Comparison:
    """Sets the second run against the first. They must be on the same questions."""
    first_run = open_run(first)
    second_run = open_run(second)
    before = scored_records(first_run)
    after = scored_records(second_run)
    unshared = {key for key, _, _ in _questions(before) ^ _questions(after)}
    if unshared:
        raise InputError(
            f"{first_run} and {second_run} are on different questions: {len(unshared)} are not the same in both "
            f"({some_of(unshared)}). Evaluate both with the same data, split, limit and seed. If one left "
            "out the photos of its training, give the other its `data.unseen_by`, or name data.split for both."
        )
    return Comparison(first_run, second_run, [(record, after[key]) for key, record in before.items()])


def _questions(records: dict[str, Record]) -> set[tuple[str, str | None, str | None]]:
    """Returns each question's id, text and expected answer, all of which two runs must share."""
    return {(key, record.question, record.expected) for key, record in records.items()}
