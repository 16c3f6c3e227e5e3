"""Training and running the program parser."""

import logging
from typing import Any, Self

import numpy as np
from torch import Tensor

from datamodules.base import TRAIN
from datamodules.gqa import GQADataModule
from lightning_modules.stage import TrainedStage
from models.program_parser.copying import CopyingParser
from models.program_parser.whole import WholeArgumentParser
from vqa_core.errors import InputError, require_choice, some_of
from vqa_core.executor import AnswerPrior, Executor
from vqa_core.executor.prior import Counts
from vqa_core.grammar import is_well_typed
from vqa_core.lexicon import Entries, Lexicon
from vqa_core.question import Needs, Sample
from vqa_core.record import Record, Status

log = logging.getLogger(__name__)


class ProgramParser(TrainedStage):
    """It also carries what the executor learns from the training split: lexicon entries and the answer prior."""

    training_needs = Needs.PROGRAM

    def __init__(
        self,
        *,
        arguments: str,
        network: dict[str, Any],
        vocabularies: dict[str, list[str]],
        lexicon: Entries,
        answer_counts: Counts,
        lr: float,
        weight_decay: float,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.lexicon, self.prior = Lexicon(lexicon), AnswerPrior(answer_counts)
        self.parser: CopyingParser | WholeArgumentParser
        if arguments == "whole":
            self.parser = WholeArgumentParser(vocabularies=vocabularies, **network)
        else:
            self.parser = CopyingParser(vocabularies=vocabularies, lexicon=self.lexicon, **network)

    @classmethod
    def for_data(cls, data: GQADataModule, executor: Executor, *, arguments: str, **options: Any) -> Self:
        require_choice("model.arguments", arguments, ("words", "whole"))
        data.gold_programs(TRAIN)  # checks that they are all there
        questions = data.questions(TRAIN)
        is_usable = np.array([is_well_typed(question.program or ()) for question in questions])
        usable, broken = questions.at(np.flatnonzero(is_usable)), questions.at(np.flatnonzero(~is_usable)).ids()
        if not usable:
            raise InputError(f"No training program in {data.root} follows GQA's grammar. See docs/executor.md.")
        if broken:
            log.warning("Not learning from %d programs outside GQA's grammar (%s).", len(broken), some_of(broken))
        lexicon = Lexicon(executor.lexicon.entries, executor.lexicon.learn(usable))
        pairs = (question.text for question in usable), (question.program or () for question in usable)
        return cls(
            arguments=arguments,
            vocabularies=(
                WholeArgumentParser.collect_vocabularies(*pairs)
                if arguments == "whole"
                else CopyingParser.collect_vocabularies(*pairs, lexicon)
            ),
            lexicon=lexicon.entries,
            answer_counts=AnswerPrior.learn(questions).counts,
            **options,
        )

    def training_step(self, batch: list[Sample]) -> Tensor:
        if not (batch := [sample for sample in batch if is_well_typed(sample.program)]):
            return next(self.parameters()).sum() * 0  # under DDP, no process may skip a step
        loss = self.parser.loss([sample.text for sample in batch], [sample.program for sample in batch])
        self.log("train/loss", loss)
        return loss

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        programs = self.parser.parse([sample.text for sample in batch])
        return [Record(sample.id, None, Status.OK, program) for sample, program in zip(batch, programs, strict=True)]
