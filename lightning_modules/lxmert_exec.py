"""Training and running the recurrent LXMERT executor."""

import logging
from pathlib import Path
from typing import Any, Self

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import LxmertConfig

from datamodules.base import TRAIN
from datamodules.gqa import GQADataModule
from lightning_modules.lxmert_batches import LxmertBatch, LxmertCollator
from lightning_modules.stage import TrainedStage
from models.lxmert.pretrained import StockLxmert
from models.lxmert.recurrent import RECURRENCES, RecurrentLxmert
from models.lxmert.tokenizer import build_tokenizer, collect_words
from vqa_core.errors import InputError, require_choice, some_of
from vqa_core.executor import Executor
from vqa_core.question import Needs
from vqa_core.record import Record, TraceStep

log = logging.getLogger(__name__)


class LxmertExec(TrainedStage):
    def __init__(
        self,
        *,
        config: dict[str, Any],
        recurrence: str,
        word_pieces: list[str],
        answers: list[str],
        extractor: str,
        feature_dropout: float,
        label_smoothing: float,
        restrict_answers: bool,
        lr: float,
        weight_decay: float,
        executor: Executor,
        shuffle_selections: bool = False,
        compile: bool = False,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["executor", "shuffle_selections", "compile"], logger=False)
        architecture = LxmertConfig(**config)
        self.answers = answers
        self.model = RecurrentLxmert(architecture, answers=len(answers), recurrence=recurrence)
        if compile:
            self.model.compile_passes()
        is_plain = recurrence == "none"
        self.needs = Needs.REGIONS if is_plain else Needs.REGIONS | Needs.PROGRAM | Needs.SCENE
        self.collate = LxmertCollator(
            tokenizer=build_tokenizer(word_pieces),
            max_tokens=architecture.max_position_embeddings,
            answer_ids={answer: index for index, answer in enumerate(answers)},
            executor=None if is_plain else executor,
            feature_dropout=feature_dropout,
            shuffle_selections=shuffle_selections,
            static=compile,
        )

    @classmethod
    def for_data(
        cls,
        data: GQADataModule,
        executor: Executor,
        *,
        recurrence: str,
        pretrained: str | None,
        pretrained_answers: str | None,
        architecture: dict[str, Any],
        **options: Any,
    ) -> Self:
        """`architecture` changes the defaults of `LxmertConfig`, or those of the pretrained model."""
        require_choice("recurrence", recurrence, RECURRENCES)
        questions, store = data.questions(TRAIN), data.regions_of(TRAIN)
        if questions.summary.without_answer:
            unanswered = [question.id for question in questions if question.answer is None]
            raise InputError(f"{len(unanswered)} training questions have no answer ({some_of(unanswered)}).")
        if pretrained_answers and not pretrained:
            raise InputError("model.pretrained_answers needs a pretrained model. Set model.pretrained, or size=full.")
        stock = StockLxmert(pretrained) if pretrained else None
        if stock:
            word_pieces, config = stock.word_pieces, stock.config_for(store.feature_size)
        else:
            word_pieces = collect_words(question.text for question in questions)
            config = {"vocab_size": len(word_pieces), "visual_feat_dim": store.feature_size}
        module = cls(
            config=config | architecture,
            recurrence=recurrence,
            word_pieces=word_pieces,
            answers=sorted(questions.summary.answers),
            extractor=store.extractor,
            executor=executor,
            **options,
        )
        if stock:
            stock.copy_into(module.model)
            if not store.has_labels:
                log.warning("LXMERT was pretrained on its own obj36 features, and scores far lower on these.")
            if pretrained_answers:
                shared = stock.copy_answers_into(module.model, module.answers, Path(pretrained_answers))
                log.info("%d of %d answers start from their pretrained rows.", shared, len(module.answers))
        return module

    @classmethod
    def for_evaluation(
        cls,
        checkpoint: Path,
        executor: Executor,
        shuffle_selections: bool,
        restrict_answers: bool | None,
        compile: bool = False,
    ) -> Self:
        module = cls.load(checkpoint, executor=executor, shuffle_selections=shuffle_selections, compile=compile)
        if restrict_answers is not None:
            module.hparams["restrict_answers"] = restrict_answers
        return module

    def training_step(self, batch: LxmertBatch) -> Tensor:
        assert batch.targets is not None
        loss = cross_entropy(self.model(batch.inputs), batch.targets, label_smoothing=self.hparams["label_smoothing"])
        self.log("train/loss", loss)
        return loss

    def predict_step(self, batch: LxmertBatch) -> list[Record]:
        scores = self.model(batch.inputs).float()
        if self.hparams["restrict_answers"] and batch.allowed is not None:
            scores = scores.masked_fill(~batch.allowed, -torch.inf)
        chances, best = scores.softmax(-1).max(-1)
        records = []
        for record, chance, index in zip(batch.records, chances.tolist(), best.tolist(), strict=True):
            reading = TraceStep("LXMERT", f"{self.answers[index]} ({chance:.2f})")
            records.append(replace(record, answer=self.answers[index], trace=(*record.trace, reading)))
        return records
