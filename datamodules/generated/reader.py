"""The generated questions as a data set. A split is written to the cache on first use."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from datamodules.generated.templates import TEMPLATES, generate
from datamodules.reader import TRAIN, Reader
from vqa_core.errors import InputError, require_choice
from vqa_core.io.cache import build_once, digest
from vqa_core.language.lexicon import built_in_entries
from vqa_core.program import format_program, parse_program
from vqa_core.question import Question

VERSION = 1
log = logging.getLogger(__name__)


class Generated(Reader):
    """The splits `train` and `val`, of these many questions. The same seed gives the same ones."""

    def __init__(self, train_questions: int, val_questions: int, generator_seed: int = 0) -> None:
        self.sizes = {TRAIN: train_questions, "val": val_questions}
        self.seed = generator_seed
        if not all(isinstance(size, int) and size > 0 for size in self.sizes.values()):
            raise InputError("data.train_questions and data.val_questions must be whole numbers above 0.")
        key = digest(self.sizes, self.seed, TEMPLATES.read_text(), built_in_entries())
        super().__init__(build_once(f"generated-v{VERSION}-{key}", self._write))

    def _write(self, root: Path) -> None:
        """Writes a file for each split, with a question and its program on each line."""
        log.info("Generating %d questions, once.", sum(self.sizes.values()))
        root.mkdir()
        for split, size in self.sizes.items():
            pairs = islice(generate(f"{self.seed} {split}"), size)
            with (root / f"{split}.tsv").open("w") as file:
                file.writelines(f"{text}\t{format_program(program)}\n" for text, program in pairs)

    def question_files(self, split: str) -> list[Path]:
        require_choice("data.split", split, tuple(self.sizes))
        return [self.root / f"{split}.tsv"]

    def read_questions(self, files: list[Path]) -> Iterator[Question]:
        """Yields the questions, each with an image id of its own, since standard errors are clustered by image."""
        with files[0].open() as lines:
            for number, line in enumerate(lines):
                key = f"{files[0].stem}{number}"
                text, program = line.split("\t")
                yield Question(key, key, text, program=parse_program(program))
