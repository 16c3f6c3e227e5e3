"""One answer with its reasoning, as text and as a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from compvqa.api.notebook import framed
from compvqa.api.photos import PhotoFiles
from compvqa.report.page import render
from compvqa.report.rows import row_of
from compvqa.report.sources import remarks_on, shares_of
from vqa_core.errors import printable
from vqa_core.language.step_wording import in_english
from vqa_core.record import Record, TraceStep
from vqa_core.scene import Scene


@dataclass(repr=False)
class Answer:
    """One answer, whose `record` has the whole trace. Printed, it lists the steps; in a notebook, it draws them."""

    record: Record
    files: PhotoFiles | None
    scene: Scene | None = None
    models: tuple[str, ...] = ()
    aggregator: str | None = None

    @property
    def answer(self) -> str | None:
        return self.record.answer

    @property
    def confidence(self) -> float | None:
        """The probability that the answer is right, where the method has one."""
        return self.record.confidence

    @property
    def photos(self) -> tuple[Path, ...]:
        return self.files.paths if self.files else ()

    def text(self, notation: bool = False) -> str:
        """Returns the steps and the answer. The steps are in English, or with `notation` as the program has them."""
        record = self.record
        lines = [record.question or ""]
        if record.chosen is not None:
            votes = [candidate.answer for candidate in record.candidates].count(record.answer)
            lines.append(f"  {votes} of {len(record.candidates)} programs gave this answer. The chosen one:")
            lines += [f"    {line}" for line in record.candidates[record.chosen].code.splitlines()]
        lines += [f"  {line}" for line in self._numbered(record.trace, notation)]
        remarks = "; ".join(remarks_on(record))
        answer = record.answer or "none"
        lines.append(f"Answer: {answer} ({remarks})" if remarks else f"Answer: {answer}")
        if record.expected:
            lines.append(f"Expected: {record.expected}")
        shares = shares_of(record)
        if shares:
            lines.append(f"  {shares}")
        if record.set_aside:
            lines.append("  Set aside, and not the reason for this answer:")
            lines += [f"    {line}" for line in self._numbered(record.set_aside, notation)]
        return "\n".join(printable(line.replace("\n", " ")) for line in lines)

    def _numbered(self, trace: Sequence[TraceStep], notation: bool) -> list[str]:
        if notation:
            steps = [f"{step.action} -> {step.result}" for step in trace]
        else:
            steps = [str(wording) for wording in in_english(trace, self.record.program)]
        return [f"{number}. {step}" for number, step in enumerate(steps, 1)]

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return framed(page_of([self]))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the trace as a self-contained page."""
        Path(path).write_text(page_of([self]), encoding="utf-8")


def page_of(answers: Sequence[Answer]) -> str:
    """Returns a page of answers about the same photos."""
    latest = answers[-1]
    image = latest.record.image_id or ""
    return render(
        " and ".join(path.name for path in latest.photos) or image,
        [row_of(answer.record, answer.aggregator) for answer in answers],
        {image: latest.photos} if latest.photos else {},
        {image: latest.scene} if latest.scene else {},
        models=latest.models,
    )
