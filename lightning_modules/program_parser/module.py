"""Training and running the program parser."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from torch import Tensor

import models.program_parser
from datamodules.datamodule import DataModule
from datamodules.sources import gold_programs
from datamodules.tasks.answering import ProgramParsing
from lightning_modules.program_parser.statistics import decode_counts, grown_settings, statistics_of
from lightning_modules.training import checkpoints
from lightning_modules.training.trained import TrainedStage
from models.program_parser.builtin import truest_program
from models.program_parser.copying import CopyingParser
from models.program_parser.whole import WholeArgumentParser
from vqa_core.errors import InputError, require_choice, some_of
from vqa_core.executor import AnswerPrior, Executor
from vqa_core.executor.prior import Counts
from vqa_core.io.cache import digest
from vqa_core.language.grammar import is_well_typed
from vqa_core.language.lexicon import Entries, Lexicon
from vqa_core.question import Sample
from vqa_core.record import Record, Status

BUILTIN = Path(models.program_parser.__file__).with_name("builtin.ckpt")
"""The parser that `make builtin-parser` trains on generated questions alone."""
NETWORK = {"embedding_size": 300, "hidden_size": 256, "layers": 2, "dropout": 0.3}
log = logging.getLogger(__name__)


class ProgramParser(TrainedStage):
    """Translates questions into programs, with `arguments` that are spelled out in `words` or picked `whole`.

    It also carries what the executor learns from the training split: lexicon entries and the answer prior.
    """

    answers_questions = False
    has_grammar = False
    """Whether the built-in grammar reads each text too. Only the built-in parser has it."""

    def __init__(
        self,
        *,
        arguments: str,
        network: dict[str, Any],
        vocabularies: dict[str, list[str]],
        lexicon: Entries,
        answer_counts: Counts | str,
        lr: float = 2e-3,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.lexicon = Lexicon(lexicon)
        self.parser: CopyingParser | WholeArgumentParser
        if arguments == "whole":
            self.parser = WholeArgumentParser(vocabularies=vocabularies, **network)
        else:
            self.parser = CopyingParser(vocabularies=vocabularies, lexicon=self.lexicon, **network)

    @classmethod
    def for_data(
        cls,
        data: DataModule,
        executor: Executor | None = None,
        *,
        init: Path | None = None,
        arguments: str = "words",
        network: dict[str, Any] | None = None,
        min_count: int | None = None,
        **options: Any,
    ) -> Self:
        """Returns a parser to train on `data`, from scratch or from the checkpoint `init`.

        A checkpoint's vocabularies and prior grow by what is new, and its lexicon stays.
        """
        require_choice("model.arguments", arguments, ("words", "whole"))
        gold_programs(data.training)  # checks that they are all there
        questions = data.training.questions
        stored = checkpoints.settings_of(init, cls) if init else {}
        known = stored.get("lexicon", (executor or Executor()).lexicon.entries)
        arguments = stored.get("arguments", arguments)
        found = statistics_of(questions, known, grows=not init, arguments=arguments, min_count=min_count)
        broken = found.ill_typed
        if len(broken) == len(questions):
            raise InputError(f"No training program in {data.reader.root} follows GQA's grammar. See docs/executor.md.")
        if broken:
            log.warning("Not learning from %d programs outside GQA's grammar (%s).", len(broken), some_of(broken))
        if init:
            return cls.started_from(init, **grown_settings(stored, found), **options)
        return cls(
            arguments=arguments,
            network=NETWORK | (network or {}),
            vocabularies=found.vocabularies,
            lexicon=found.lexicon,
            answer_counts=found.answer_counts,
            **options,
        )

    @classmethod
    def load(cls, checkpoint: str | Path, **parts: Any) -> Self:
        """Returns the parser in a checkpoint. The built-in one also gets the grammar."""
        parser = super().load(checkpoint, **parts)
        parser.has_grammar = Path(checkpoint).resolve() == BUILTIN.resolve()
        return parser

    def identity(self) -> str:
        """Returns a digest of all that its programs depend on. The code includes the grammar and its word lists."""
        return digest(super().identity(), self.has_grammar)

    @cached_property
    def prior(self) -> AnswerPrior:
        """The answers that programs had in the training split."""
        return AnswerPrior(decode_counts(self.hparams["answer_counts"]))

    def make_task(self, data: DataModule) -> ProgramParsing:
        return ProgramParsing(data)

    def training_step(self, batch: list[Sample]) -> Tensor:
        """Returns the loss of the samples whose programs are well typed."""
        batch = [sample for sample in batch if is_well_typed(sample.program)]
        if not batch:
            return next(self.parameters()).sum() * 0  # under DDP, no process may skip a step
        loss = self.parser.loss([sample.text for sample in batch], [sample.program for sample in batch])
        self.log("train/loss", loss)
        return loss

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        texts = [sample.text for sample in batch]
        programs = self.parser.parse(texts)
        if self.has_grammar:
            programs = [truest_program(text, program) for text, program in zip(texts, programs, strict=True)]
        return [Record(sample.id, None, Status.OK, program) for sample, program in zip(batch, programs, strict=True)]

    def predict_with_loss(self, batch: list[Sample]) -> tuple[list[Record], Tensor | None]:
        """Returns the Records, and the loss of the questions that have a well-typed gold program."""
        records = self.predict_step(batch)
        texts = []
        programs = []
        for sample in batch:
            program = self.task.questions[sample.id].program or ()
            if is_well_typed(program):
                texts.append(sample.text)
                programs.append(program)
        loss = self.parser.loss(texts, programs) if programs else None
        return records, loss
