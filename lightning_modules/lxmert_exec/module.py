"""Training and running the recurrent LXMERT executor."""

from pathlib import Path
from typing import Any, Self

import torch
from pytorch_lightning import Callback
from torch import Tensor
from transformers import LxmertConfig

from datamodules.datamodule import DataModule
from datamodules.storage.region_store import require_extractor
from datamodules.tasks.answering import Answering
from datamodules.tasks.practice import Practice
from lightning_modules.inference import Placement
from lightning_modules.lxmert_exec import initialization
from lightning_modules.lxmert_exec.batches import LxmertBatch, LxmertCollator
from lightning_modules.lxmert_exec.records import restricted_logits, with_answer
from lightning_modules.lxmert_exec.selections import CachedSelections
from lightning_modules.training import checkpoints
from lightning_modules.training.best_epoch import BestEpoch
from lightning_modules.training.trained import TrainedStage
from models.lxmert.losses import LOSSES, answer_loss, answer_probabilities
from models.lxmert.pretrained import StockLxmert
from models.lxmert.recurrent import RECURRENCES, RecurrentLxmert
from models.lxmert.tokenizer import build_tokenizer
from models.runtime.kernels import cpu_dtype
from vqa_core.errors import require_choice
from vqa_core.executor import Executor
from vqa_core.question import Needs
from vqa_core.record import Record


class LxmertExec(TrainedStage):
    """LXMERT, which reads the regions that each step of a program selects.

    `loss` is `binary`, the published one, or `softmax`. With `keep_best`, a training ends with the weights of the epoch
    with the best validation accuracy. A training set with fewer than `min_questions` is topped up with practice
    questions.
    """

    def __init__(
        self,
        *,
        config: dict[str, Any],
        recurrence: str,
        word_pieces: list[str],
        answers: list[str],
        extractor: str,
        feature_dropout: float = 0.0,
        loss: str = "softmax",
        label_smoothing: float = 0.0,
        restrict_answers: bool = False,
        lr: float = 1e-5,
        weight_decay: float = 0.01,
        executor: Executor | None = None,
        min_questions: int = 0,
        keep_best: bool = False,
        shuffle_selections: bool = False,
        compile: bool = False,
    ) -> None:
        super().__init__()
        require_choice("model.loss", loss, LOSSES)
        not_stored = ["executor", "min_questions", "keep_best", "shuffle_selections", "compile"]
        self.save_hyperparameters(ignore=not_stored, logger=False)
        self.best_epoch = BestEpoch("val/accuracy") if keep_best else None
        architecture = LxmertConfig(**config)
        self.answers = answers
        self.extractor = extractor
        self.is_control = shuffle_selections
        self.is_final = False
        """Whether its weights will not be trained again."""
        layers = architecture.l_layers + architecture.r_layers + architecture.x_layers
        self.activation_bytes = 5000 * architecture.hidden_size * layers  # 1.5 times an average GQA question's
        self.practice = Practice(executor or Executor(), min_questions)
        self.model = RecurrentLxmert(architecture, answers=len(answers), recurrence=recurrence)
        if compile:
            self.model.compile_passes()
        is_plain = recurrence == "none"
        self.needs = Needs.REGIONS if is_plain else Needs.REGIONS | Needs.PROGRAM | Needs.SCENE
        self.collate: LxmertCollator = LxmertCollator(
            tokenizer=build_tokenizer(word_pieces),
            max_tokens=architecture.max_position_embeddings,
            answer_ids={answer: index for index, answer in enumerate(answers)},
            executor=None if is_plain else self.practice.executor,
            feature_dropout=feature_dropout,
            shuffle_selections=shuffle_selections,
            static=compile,
        )

    @classmethod
    def for_data(
        cls,
        data: DataModule,
        executor: Executor | None = None,
        *,
        init: Path | None = None,
        recurrence: str = "paper",
        pretrained: str | None = None,
        pretrained_answers: str | None = None,
        architecture: dict[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        """Returns a model to train on `data`: from the checkpoint `init`, a `pretrained` LXMERT, or scratch.

        `architecture` changes the defaults of `LxmertConfig`, or those of the pretrained model.
        """
        require_choice("recurrence", recurrence, RECURRENCES)
        for option in architecture or ():
            require_choice("model.architecture", option, list(LxmertConfig().to_dict()))
        questions = data.training.questions
        store = data.sources.regions(data.training)
        initialization.require_answers(questions)
        if init:
            grown = initialization.grown_settings(checkpoints.settings_of(init, cls), questions)
            return cls.started_from(init, **grown, executor=executor, **options)

        answer_list = initialization.find_answer_list(data.reader, pretrained, pretrained_answers)
        stock = StockLxmert(pretrained) if pretrained else None
        settings = initialization.new_settings(questions, store.feature_size, stock, architecture or {})
        module = cls(**settings, recurrence=recurrence, extractor=store.extractor, executor=executor, **options)
        if stock:
            initialization.copy_pretrained(stock, module.model, module.answers, answer_list, store)
        return module

    @classmethod
    def for_evaluation(
        cls, checkpoint: Path, executor: Executor, restrict_answers: bool | None = None, **options: Any
    ) -> Self:
        """Loads a checkpoint that will not be trained again. `restrict_answers` overrides the stored setting."""
        module = cls.load(checkpoint, executor=executor, **options)
        module.is_final = True
        if restrict_answers is not None:
            module.hparams["restrict_answers"] = restrict_answers
        return module

    def place(self, placement: Placement) -> None:
        """Notes where it runs. On a CPU, it lays out weights that will not be trained again for faster inference."""
        super().place(placement)
        if self.is_final and placement.device.type == "cpu" and not self.model.is_compiled:
            self.model.freeze(cpu_dtype(placement.frozen_dtype))

    def make_task(self, data: DataModule) -> Answering:
        require_extractor("This LXMERT", self.extractor, data.sources.regions(data.evaluated).extractor)
        executor = self.practice.executor
        selections = CachedSelections(executor, data.workers) if Needs.PROGRAM in self.needs else None
        return Answering(data, self.needs, self.practice, selections)

    def configure_callbacks(self) -> list[Callback]:
        return [self.best_epoch] if self.best_epoch else []

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Has a training resume with the loss that it began with. Releases up to 0.5 had only the softmax."""
        self.hparams["loss"] = checkpoint["hyper_parameters"].get("loss", "softmax")

    def facts(self) -> dict[str, Any]:
        return {"best_epoch": self.best_epoch.epoch} if self.best_epoch and self.best_epoch.epoch else {}

    def training_step(self, batch: LxmertBatch) -> Tensor:
        assert batch.targets is not None
        logits = self.model(batch.inputs)
        loss = answer_loss(self.hparams["loss"], logits, batch.targets, self.hparams["label_smoothing"])
        self.log("train/loss", loss)
        return loss

    def predict_step(self, batch: LxmertBatch) -> list[Record]:
        return self._answer(batch, self.model(batch.inputs).float())

    def predict_with_loss(self, batch: LxmertBatch) -> tuple[list[Record], Tensor | None]:
        """Returns the Records, and the loss over the questions whose gold answer the model has."""
        logits = self.model(batch.inputs).float()
        gold_answers = [self.task.questions[record.question_id].answer for record in batch.records]
        gold = torch.tensor([self.collate.answer_ids.get(answer, -1) for answer in gold_answers], device=self.device)
        is_known = gold >= 0
        loss = answer_loss(self.hparams["loss"], logits[is_known], gold[is_known])
        return self._answer(batch, logits), loss

    def _answer(self, batch: LxmertBatch, logits: Tensor) -> list[Record]:
        """Returns a Record with the best allowed answer for each row of `logits` [B, answers]."""
        logits = restricted_logits(batch, logits, self.hparams["restrict_answers"])
        probabilities = answer_probabilities(self.hparams["loss"], logits).amax(-1).tolist()
        answers = [self.answers[index] for index in logits.argmax(-1).tolist()]
        questions = zip(batch.records, answers, probabilities, batch.choices, strict=True)
        return [
            with_answer(executed, answer, probability, choices, self.collate.answer_ids)
            for executed, answer, probability, choices in questions
        ]
