"""A trained parser's programs for a split. They are computed once, and kept in the cache."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from datamodules.loaders import make_loader
from datamodules.samples import ProgramOf, Samples
from datamodules.splits import Split
from datamodules.storage.table import FORMAT, Table, merge_tables, write_table
from lightning_modules.inference import Placement, inference
from lightning_modules.program_parser import ProgramParser
from lightning_modules.shards import Shards
from models.program_parser.builtin import calling_program
from vqa_core.cache import digest
from vqa_core.program import Program
from vqa_core.question import Question

BATCH_SIZE = 256


def _program(programs: Table[Program], question: Question) -> Program:
    return programs[question.id]


@dataclass
class ParsedPrograms:
    """`programs` is a source for a datamodule. `operations` maps a question's word to a user's operation."""

    parser: ProgramParser
    placement: Placement = field(default_factory=Placement)
    operations: Mapping[str, str] = field(default_factory=dict)

    def programs(self, split: Split) -> ProgramOf:
        questions = split.questions

        def build(folder: Path, rows: slice) -> None:
            some = questions[rows]
            write_table(folder, zip(some.ids(), self.parse(Samples(some, False), "Programs"), strict=True))

        operations = sorted(self.operations.items())
        key = digest(self.parser.identity(), operations, self.placement.precision, questions.identity())
        shards = Shards(f"parsed-programs-v{FORMAT}-{key}", len(questions), BATCH_SIZE, build, merge_tables)
        return partial(_program, shards.entry(partial(Table, schema=Program)))

    def parse(self, samples: Any, title: str = "") -> list[Program]:
        with inference(self.parser, make_loader(samples, list, BATCH_SIZE), self.placement, title) as batches:
            programs = []
            for batch in batches:
                for sample, record in zip(batch, self.parser.predict_step(batch), strict=True):
                    programs.append(calling_program(sample.text, self.operations) or record.program or ())
            return programs
