"""A trained parser's programs for a split. They are computed once, and kept in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from datamodules.samples import ProgramOf, Samples
from datamodules.splits import Split
from datamodules.storage.prepared import Questions
from datamodules.storage.table import FORMAT, Table, merge_tables, write_table
from lightning_modules.inference import Placement, inference_on
from lightning_modules.program_parser.module import ProgramParser
from lightning_modules.shards import Shards
from vqa_core.io.cache import digest
from vqa_core.program import Program
from vqa_core.question import Question, Sample

BATCH_SIZE = 256


def _look_up(programs: Table[Program], question: Question) -> Program:
    return programs[question.id]


@dataclass
class ParsedPrograms:
    """Runs a program parser for other modules. `programs` is a source for a datamodule."""

    parser: ProgramParser
    placement: Placement = field(default_factory=Placement)

    def programs(self, split: Split) -> ProgramOf:
        """Returns a function that gives the program of each of the split's questions."""
        questions = split.questions
        key = digest(self.parser.identity(), self.placement.precision, questions.identity())
        name = f"parsed-programs-v{FORMAT}-{key}"
        shards = Shards(name, len(questions), BATCH_SIZE, partial(self._write, questions), merge_tables)
        table = shards.entry(partial(Table, schema=Program))
        return partial(_look_up, table)

    def parse(self, samples: Samples | Sequence[Sample], title: str = "") -> list[Program]:
        """Returns the samples' programs, without the cache. With a `title`, the progress is shown."""
        with inference_on(self.parser, samples, list, BATCH_SIZE, self.placement, title=title) as batches:
            return [record.program or () for batch in batches for record in self.parser.predict_step(batch)]

    def _write(self, questions: Questions, folder: Path, rows: slice) -> None:
        """Writes a table of the programs of some `rows` of the questions."""
        part = questions[rows]
        programs = self.parse(Samples(part, with_answers=False), "Programs")
        write_table(folder, zip(part.ids(), programs, strict=True))
