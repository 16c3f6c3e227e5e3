"""A trained parser's programs for a split. They are computed once, and kept in the cache."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from datamodules.loaders import make_loader
from datamodules.samples import ProgramOf, Samples
from datamodules.splits import Split
from datamodules.storage.table import FORMAT, Table, write_table
from lightning_modules.inference import Placement, inference
from lightning_modules.program_parser import ProgramParser
from vqa_core.cache import build_once, digest, results_folder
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

        def build(folder: Path) -> None:
            write_table(folder, zip(questions.ids(), self.parse(Samples(questions, False), "Programs"), strict=True))

        rows = None if questions.rows is None else questions.rows.tolist()
        key = digest(self.parser.identity(), self.placement.precision, questions.table.folder.name, rows)
        return partial(
            _program,
            build_once(f"parsed-programs-v{FORMAT}-{key}", build, partial(Table, schema=Program), results_folder()),
        )

    def parse(self, samples: Any, title: str = "") -> list[Program]:
        with inference(self.parser, make_loader(samples, list, BATCH_SIZE), self.placement, title) as batches:
            return [record.program or () for batch in batches for record in self.parser.predict_step(batch)]
