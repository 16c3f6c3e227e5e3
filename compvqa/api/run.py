"""A finished run, as a notebook holds it."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from compvqa.api.notebook import LARGEST_PAGE, as_text, framed
from compvqa.report.votes import aggregator_of
from compvqa.runs.description import Scores, describe
from compvqa.runs.experiments import FinishedRun
from compvqa.runs.records import Records
from vqa_core.errors import InputError, printable
from vqa_core.record import Record

if TYPE_CHECKING:
    from compvqa.api.answer import Answer
    from datamodules.tasks.answering import Answering

type RunLike = str | PathLike[str]
"""A run, or its folder."""


@dataclass(repr=False)
class SavedRun(FinishedRun):
    """A finished run, which stands for its folder as a path or an option. In a notebook, it draws its report."""

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        return str(self.folder)

    @property
    def metrics(self) -> Scores:
        """The content of `metrics.json`."""
        return self.scores

    @cached_property
    def records(self) -> list[Record]:
        """Each question's answer and trace, in the order of the data."""
        with Records(self.folder) as stored:
            return list(stored.values())

    @property
    def report(self) -> Path:
        """The path of `report.html`."""
        return self.folder / "report.html"

    @cached_property
    def task(self) -> "Answering":
        """The run's questions and photos, read from where it read them."""
        from compvqa.runs.reopening import task_of  # reading the data loads Lightning

        return task_of(self.folder, self.description, {grade.question_id for grade in self.grades})

    def show(self, question: Record | str | int) -> "Answer":
        """Returns the reasoning for one record or question id, which draws itself with its photo."""
        from compvqa.api.answer import Answer
        from compvqa.api.photos import PhotoFiles
        from compvqa.report.caveats import answered_by

        key = question.question_id if isinstance(question, Record) else str(question)
        with Records(self.folder) as stored:
            if key not in stored:
                raise InputError(f"{self.folder} has no question with the id '{key}'.")
            record = stored[key]
        paths = self.task.split.find_photos().get(record.image_id or "")
        return Answer(
            record,
            PhotoFiles(paths) if paths else None,
            models=tuple(answered_by(self.description)),
            aggregator=aggregator_of(self.description["config"]),
        )

    def __repr__(self) -> str:
        config = self.description["config"]
        intervals = self.metrics.get("intervals", {})
        lines = [f"{config['stage']} on {config['dataset']}, in {self.folder}"]
        for name, value in self.metrics.items():
            if isinstance(value, int | float):
                figure = f"{value:,}" if isinstance(value, int) else f"{value:.1f}"
                interval = " (95% interval {:.1f} to {:.1f})".format(*intervals[name]) if name in intervals else ""
                lines.append(f"  {name}: {figure}{interval}")
        flags = [flag for flag in ("toy", "partial", "control", "seen") if self.description.get(flag)]
        if flags:
            lines.append(f"  flags: {', '.join(flags)}")
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        if not self.report.is_file():
            return as_text(repr(self))
        if self.report.stat().st_size > LARGEST_PAGE:
            return as_text(f"{self!r}\nThe report is too large for a notebook. Open {self.report}.")
        return framed(self.report.read_text(encoding="utf-8"), height=44)


def open_run(folder: RunLike) -> SavedRun:
    """Returns the finished run in a folder, whichever release or command made it."""
    if isinstance(folder, SavedRun):
        return folder
    path = Path(folder).expanduser()
    description = describe(path)
    if not description.get("finished"):
        raise InputError(f"{path} holds no finished run.")
    return SavedRun(path, description)
