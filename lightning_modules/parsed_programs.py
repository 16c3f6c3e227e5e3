"""A trained parser's programs for a split. They are computed once, and kept in the cache."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from datamodules.loaders import make_loader
from datamodules.samples import ProgramOf, Samples
from datamodules.splits import Split
from datamodules.storage.table import FORMAT, Table, merge_tables, write_table
from lightning_modules.inference import Placement, inference
from lightning_modules.program_parser.module import ProgramParser
from lightning_modules.shards import Shards
from vqa_core.io.cache import digest
from vqa_core.program import Program
from vqa_core.question import Question

BATCH_SIZE = 256


def _program(programs: Table[Program], question: Question) -> Program:
    return programs[question.id]


@dataclass
class ParsedPrograms:
    """`programs` is a source for a datamodule."""

    parser: ProgramParser
    placement: Placement = field(default_factory=Placement)

    def programs(self, split: Split) -> ProgramOf:
        questions = split.questions

        def build(folder: Path, rows: slice) -> None:
            some = questions[rows]
            write_table(folder, zip(some.ids(), self.parse(Samples(some, False), "Programs"), strict=True))

        key = digest(self.parser.identity(), self.placement.precision, questions.identity())
        shards = Shards(f"parsed-programs-v{FORMAT}-{key}", len(questions), BATCH_SIZE, build, merge_tables)
        return partial(_program, shards.entry(partial(Table, schema=Program)))

    def parse(self, samples: Any, title: str = "") -> list[Program]:
        with inference(self.parser, make_loader(samples, list, BATCH_SIZE), self.placement, title) as batches:
            return [record.program or () for batch in batches for record in self.parser.predict_step(batch)]
