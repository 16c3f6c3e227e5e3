"""Training and running the recurrent LXMERT executor."""

import logging
from pathlib import Path
from typing import Any, Self

import torch
from msgspec.structs import replace
from pytorch_lightning import Callback
from torch import Tensor
from transformers import LxmertConfig

from datamodules.datamodule import DataModule
from datamodules.storage.download import fetch
from datamodules.storage.prepared import Questions
from datamodules.storage.region_store import require_extractor
from datamodules.tasks.answering import Answering
from datamodules.tasks.practice import Practice
from lightning_modules.inference import Placement
from lightning_modules.lxmert_exec.batches import LxmertBatch, LxmertCollator
from lightning_modules.training import checkpoints
from lightning_modules.training.best_epoch import BestEpoch
from lightning_modules.training.trained import TrainedStage
from models.lxmert.losses import LOSSES, answer_loss, answer_probabilities
from models.lxmert.pretrained import StockLxmert
from models.lxmert.recurrent import RECURRENCES, RecurrentLxmert
from models.lxmert.tokenizer import SPECIAL_TOKENS, build_tokenizer, collect_words
from models.runtime.kernels import cpu_dtype
from vqa_core.errors import InputError, require_choice, some_of
from vqa_core.executor import Executor
from vqa_core.io.cache import cache_folder
from vqa_core.question import Needs
from vqa_core.record import Record, Status, TraceStep

PUBLISHED = "unc-nlp/lxmert-base-uncased"
ANSWER_LIST = "https://raw.githubusercontent.com/airsplay/lxmert/master/data/lxmert/all_ans.json"
log = logging.getLogger(__name__)


def _answer_list(data: DataModule) -> str:
    """The data folder's own, or else a copy in the cache: the hub has the answer head, but not its list."""
    if found := data.reader.folder.find("all_ans.json"):
        return str(found[0])
    (folder := cache_folder() / "lxmert-answers").mkdir(parents=True, exist_ok=True)
    try:
        fetch(ANSWER_LIST, folder)
    except InputError as error:
        raise InputError(f"{error} Or put that file into {data.reader.root}.") from None
    return str(folder / "all_ans.json")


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
        self.answers, self.extractor = answers, extractor
        self.is_control, self.is_final = shuffle_selections, False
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
        """`architecture` changes the defaults of `LxmertConfig`, or those of the pretrained model."""
        require_choice("recurrence", recurrence, RECURRENCES)
        for option in architecture or ():
            require_choice("model.architecture", option, list(LxmertConfig().to_dict()))
        questions, store = data.training.questions, data.sources.regions(data.training)
        if questions.summary.without_answer:
            unanswered = [question.id for question in questions if question.answer is None]
            raise InputError(f"{len(unanswered)} training questions have no answer ({some_of(unanswered)}).")
        if init:
            return cls._fine_tuned(init, questions, executor=executor, **options)
        if pretrained_answers == "auto":
            pretrained_answers = _answer_list(data) if pretrained == PUBLISHED else None
        if pretrained_answers and not pretrained:
            raise InputError("model.pretrained_answers needs a pretrained model. Set model.pretrained, or size=full.")
        stock = StockLxmert(pretrained) if pretrained else None
        if stock:
            word_pieces, config = stock.word_pieces, stock.config_for(store.feature_size)
        else:
            word_pieces = collect_words(question.text for question in questions)
            config = {"vocab_size": len(word_pieces), "visual_feat_dim": store.feature_size}
        module = cls(
            config=config | (architecture or {}),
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
    def _fine_tuned(cls, init: Path, questions: Questions, **options: Any) -> Self:
        """The words that it cannot spell and the answers that it lacks are added."""
        stored = checkpoints.settings_of(init, cls)
        tokenizer, words = build_tokenizer(stored["word_pieces"]), collect_words(each.text for each in questions)
        unknown = [word for word in words[len(SPECIAL_TOKENS) :] if "[UNK]" in tokenizer.encode(word).tokens]
        return cls.started_from(
            init,
            word_pieces=stored["word_pieces"] + unknown,
            config=stored["config"] | {"vocab_size": stored["config"]["vocab_size"] + len(unknown)},
            answers=stored["answers"] + sorted(questions.summary.answers - set(stored["answers"])),
            **options,
        )

    @classmethod
    def for_evaluation(
        cls, checkpoint: Path, executor: Executor, restrict_answers: bool | None = None, **options: Any
    ) -> Self:
        module = cls.load(checkpoint, executor=executor, **options)
        module.is_final = True
        if restrict_answers is not None:
            module.hparams["restrict_answers"] = restrict_answers
        return module

    def place(self, placement: Placement) -> None:
        """Weights that will not be trained again are laid out for the CPU."""
        super().place(placement)
        if self.is_final and placement.device.type == "cpu" and not self.model.is_compiled:
            self.model.freeze(cpu_dtype(placement.frozen_dtype))

    def make_task(self, data: DataModule) -> Answering:
        require_extractor("This LXMERT", self.extractor, data.sources.regions(data.evaluated).extractor)
        return Answering(data, self.needs, self.practice)

    def configure_callbacks(self) -> list[Callback]:
        return [self.best_epoch] if self.best_epoch else []

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """A training resumes with the loss that it began with. Releases up to 0.5 had only the softmax."""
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
        """The loss is over the questions whose gold answer the model has."""
        logits = self.model(batch.inputs).float()
        gold_answers = [self.task.questions[record.question_id].answer for record in batch.records]
        gold = torch.tensor([self.collate.answer_ids.get(answer, -1) for answer in gold_answers], device=self.device)
        is_known = gold >= 0
        loss = answer_loss(self.hparams["loss"], logits[is_known], gold[is_known])
        return self._answer(batch, logits), loss

    def _answer(self, batch: LxmertBatch, logits: Tensor) -> list[Record]:
        """A question with choices is always kept to them, and any other to its program's with `restrict_answers`."""
        choices = batch.choices or [()] * len(batch.records)
        if batch.allowed is not None:
            is_held = [bool(own or self.hparams["restrict_answers"]) for own in choices]
            is_barred = torch.tensor(is_held, device=logits.device)[:, None] & ~batch.allowed
            logits = logits.masked_fill(is_barred, -torch.inf)
        probabilities = answer_probabilities(self.hparams["loss"], logits).amax(-1).tolist()
        answers = [self.answers[index] for index in logits.argmax(-1).tolist()]
        return [self._record(*each) for each in zip(batch.records, answers, probabilities, choices, strict=True)]

    def _record(self, executed: Record, answer: str, probability: float, choices: tuple[str, ...]) -> Record:
        """Completes the executor's Record. LXMERT cannot weigh a choice that is not among its answers."""
        as_written = {choice.lower(): choice for choice in choices}
        if choices and answer not in as_written:
            reading = TraceStep("LXMERT", "none of the choices is among its answers")
            return replace(executed, answer=None, status=Status.UNDECIDABLE, trace=(*executed.trace, reading))
        knows_all_choices = as_written.keys() <= self.collate.answer_ids.keys()
        reading = TraceStep("LXMERT", f"{answer} ({probability:.2f})" if knows_all_choices else answer)
        return replace(
            executed,
            answer=as_written.get(answer, answer),
            confidence=round(probability, 6) if knows_all_choices else None,
            trace=(*executed.trace, reading),
        )
