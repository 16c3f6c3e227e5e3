"""Teaches `hybrid` from answers alone.

The words' senses are trained by gradient descent through the executor, on two thirds of the photos. The last third
decides whether they are kept. The weights and the calibration are then fitted on answers that no part was trained on.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Self, cast

import msgspec
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from datamodules.datamodule import DataModule
from datamodules.tasks.cross_fitting import FOLDS, HELD_OUT, CrossFitting, fold_of
from lightning_modules.hybrid.learned import Learned, pack_scales, read_learned, unpack_scales
from lightning_modules.hybrid.losses import has_gained, program_losses
from lightning_modules.hybrid.method import Hybrid
from lightning_modules.hybrid.passes import in_photo_order
from lightning_modules.hybrid.unseen_vision import UnseenVision
from lightning_modules.training.trained import TrainedStage
from models.hybrid.fitting import fit_scales
from models.hybrid.programs import as_worded
from models.hybrid.senses import Senses, words_of
from models.hybrid.weighing import BUILT_IN, Calibration, Scales, neutral_scales
from models.vision.base import VisionModel
from models.vision.crop_matcher import CropMatcher
from models.vision.detectors import Detector
from vqa_core.errors import InputError, require_choice, some_of
from vqa_core.executor import AnswerPrior, Executor
from vqa_core.language.grammar import is_well_typed
from vqa_core.question import Needs, Question, Sample
from vqa_core.record import Record

PARTS = ("words", "prior", "weights", "habits")
"""What can be learned. `weights` includes the calibration. `habits` are those of this very vision model."""
LEAST_PHOTOS = 8
"""A word needs this many training photos to get a sense of its own."""
LEAST_STEPS = 100
PULL = 0.05
"""The precision of a Gaussian prior that keeps the senses near the built-in scorers."""
_BUILT_PARTS = ("vision", "detector", "crop_matcher", "executor", "start", "functions")
log = logging.getLogger(__name__)


class HybridTraining(TrainedStage):
    """Trains the words' senses, and then fits the weights and the calibration.

    `start` is what it knew before. `functions` are the user's scorers and operations, as `Hybrid` takes them.
    """

    needs = Needs.PROGRAM | Needs.PHOTO

    def __init__(
        self,
        vision: VisionModel,
        detector: Detector,
        executor: Executor | None = None,
        start: Learned | None = None,
        functions: dict[str, list[str]] | None = None,
        crop_matcher: CropMatcher | None = None,
        *,
        words: Sequence[str],
        box_features: int,
        detector_name: str,
        answer_counts: str,
        learns: Sequence[str] = PARTS,
        lr: float = 0.05,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=_BUILT_PARTS, logger=False)
        self.vision = vision
        self.detector = detector
        self.crop_matcher = crop_matcher
        self.executor = executor or Executor()
        self.functions = functions or {}
        self.start = start or Learned()
        self.learns = learns
        self.scales = self.start.scales
        counts = msgspec.json.decode(answer_counts)
        self.prior = AnswerPrior(counts) if counts else None
        self.senses = Senses(words, box_features)
        self.senses.copy_from(self.start.senses)
        self.senses.in_use.fill_(True)
        self.unseen = UnseenVision(vision)

    @classmethod
    def for_data(
        cls,
        data: DataModule,
        vision: VisionModel,
        detector: Detector,
        executor: Executor | None = None,
        *,
        crop_matcher: CropMatcher | None = None,
        init: Path | None = None,
        learns: Sequence[str] = PARTS,
        from_scratch: bool = False,
        functions: dict[str, list[str]] | None = None,
        **options: float,
    ) -> Self:
        """Returns a module with the words and the answer prior of the training split.

        It starts from what ships, from the checkpoint `init`, or `from_scratch` from weights fitted to nothing.
        """
        if isinstance(learns, str) or not learns:
            raise InputError(f"learns must be a list of some of {', '.join(PARTS)}, as in 'learns=[prior,weights]'.")
        for part in learns:
            require_choice("learns", part, PARTS)
        if init and from_scratch:
            raise InputError("'from_scratch' has no effect with init. Leave out one of them.")
        start = read_learned(init) if init else Learned(neutral_scales()) if from_scratch else Learned()
        start.require_detector(detector.name)

        task = CrossFitting(data, cls.needs)
        words = set(start.senses.rows)
        if "words" in learns:
            words |= _common_words(task.training_samples[place] for place in range(len(task.training_samples)))
        prior = AnswerPrior.learn(_with_programs(task)) if "prior" in learns else start.prior or AnswerPrior()
        return cls(
            vision,
            detector,
            executor,
            start,
            functions,
            crop_matcher,
            words=sorted(words),
            box_features=detector.feature_size,
            detector_name=detector.name,
            answer_counts=msgspec.json.encode(prior.counts).decode(),
            learns=list(learns),
            **options,
        )

    def make_task(self, data: DataModule) -> CrossFitting:
        return CrossFitting(data, self.needs)

    def default_epochs(self, data: DataModule, processes: int) -> int:
        steps = ceil(len(data.task(self).training_samples) / (data.batch_size * processes))
        return ceil(LEAST_STEPS / steps) if self._learns_words else 1

    def pretraining(self, data: DataModule) -> tuple[str, LightningModule, int] | None:
        task = cast(CrossFitting, data.task(self))
        return self.unseen.stand_in_for(task, self.placement) if "weights" in self.learns else None

    def _method(self, learned: Learned, vision: VisionModel | None = None) -> Hybrid:
        """Returns a `Hybrid` with these models that answers by what is `learned`."""
        learned = replace(learned, detector=self.detector.name)
        return Hybrid(
            vision or self.vision,
            self.detector,
            executor=self.executor,
            checkpoint=learned,
            crop_matcher=self.crop_matcher,
            **self.functions,  # type: ignore[arg-type]
        )

    def untrained(self) -> Hybrid:
        return self._method(Learned())

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        with torch.no_grad():
            return self._method(Learned(self.scales, self.senses, self.prior)).predict_step(batch)

    @property
    def _learns_words(self) -> bool:
        return "words" in self.learns and bool(self.senses.rows)

    @cached_property
    def _fold_priors(self) -> list[AnswerPrior | None]:
        """For each fold, the prior that was counted on the others."""
        if "prior" not in self.learns:
            return [self.prior] * FOLDS
        return [
            AnswerPrior.learn(each for each in _with_programs(self.task) if fold_of(each.image_id) != fold)
            for fold in range(FOLDS)
        ]

    def _fold_methods(self, senses: Senses, vision: VisionModel | None = None) -> list[Hybrid]:
        """Returns a method for each fold's questions. Their confidences are not calibrated."""
        scales = Scales(self.scales.weights, dict.fromkeys(self.scales.calibrations, Calibration()))
        return [self._method(Learned(scales, senses, prior), vision) for prior in self._fold_priors]

    def _losses(self, samples: Sequence[Sample], senses: Senses) -> list[Tensor]:
        """Returns the loss of each sample's program."""
        methods = self._fold_methods(senses)
        return program_losses([(sample, methods[fold_of(sample.image_id)]) for sample in samples])

    def _has_a_word(self, sample: Sample) -> bool:
        return not _words_in(sample).isdisjoint(self.senses.rows)

    def on_train_start(self) -> None:
        """Asks the frozen models about each photo once, in order, since the training will take them at random."""
        if self._learns_words:
            samples = [each for each in self.task.chosen if fold_of(each.image_id) != HELD_OUT]
            self._loss_values("Looking at the photos", list(filter(self._has_a_word, samples)), self.senses)

    def _loss_values(self, title: str, samples: Sequence[Sample], senses: Senses) -> list[float]:
        """Returns the loss of each sample's program, without gradients."""
        return in_photo_order(title, samples, lambda batch: [float(each) for each in self._losses(batch, senses)])

    def training_step(self, batch: list[Sample]) -> Tensor:
        samples = list(filter(self._has_a_word, batch)) if self._learns_words else []
        loss = sum(self._losses(samples, self.senses), torch.zeros(())).to(self.device) / len(batch)
        self.log("train/loss", loss, batch_size=len(batch))
        return loss + PULL / 2 * self.senses.squared_length() / len(self.task.training_samples)

    def on_train_end(self) -> None:
        """Keeps the words' senses if they gained, and then fits the weights on answers that nothing was trained on."""
        keeps_words = self._learns_words and self._words_have_gained()
        if not keeps_words:
            self.senses.copy_from(self.start.senses)
        if "weights" not in self.learns:
            return
        samples = [
            sample
            for sample in self.task.chosen
            if fold_of(sample.image_id) == HELD_OUT or not (keeps_words and self._has_a_word(sample))
        ]
        vision, samples = self.unseen.answerer_of(samples)
        methods = self._fold_methods(self.senses, vision)

        def answer(batch: Sequence[Sample]) -> list[Record]:
            records: dict[str, Record] = {}
            for fold, method in enumerate(methods):
                members = [sample for sample in batch if fold_of(sample.image_id) == fold]
                records |= {record.question_id: record for record in method.predict_step(members)}
            return [msgspec.structs.replace(records[s.id], question=s.text, expected=s.answer) for s in batch]

        records = in_photo_order("Answering for the weights", samples, answer)
        self.scales = fit_scales(records, self.scales, "prior" in self.learns, "habits" in self.learns)
        log.info("Fitted the weights and the confidence to %s questions.", f"{len(records):,}")

    def _words_have_gained(self) -> bool:
        """Whether the trained senses beat the earlier ones on the held-out photos."""
        samples = [each for each in self.task.chosen if fold_of(each.image_id) == HELD_OUT and self._has_a_word(each)]
        before = self._loss_values("Held-out photos, before", samples, self.start.senses)
        after = self._loss_values("Held-out photos, after", samples, self.senses)
        if has_gained(before, after, [sample.image_id for sample in samples]):
            log.info("The words' trained senses did better on held-out photos: %s.", some_of(self.senses.rows))
            return True
        log.info("The words' trained senses did no better on held-out photos, so they are not kept.")
        return False

    def get_extra_state(self) -> Tensor:
        return pack_scales(self.scales)

    def set_extra_state(self, state: Tensor) -> None:
        self.scales = unpack_scales(state)

    def export(self, folder: Path) -> None:
        """Writes the weights and the calibration for a reader, in the format of those that ship."""
        (folder / BUILT_IN.name).write_bytes(msgspec.json.format(msgspec.json.encode(self.scales)) + b"\n")


def _words_in(sample: Sample) -> set[str]:
    """Returns the predicates that a sample's program and its answer use."""
    return words_of(as_worded(sample.text, sample.program), (sample.answer or "").lower())


def _common_words(samples: Iterable[Sample]) -> set[str]:
    """Returns the predicates that are used about enough photos to get a sense of their own."""
    photos = defaultdict(set)
    for sample in samples:
        for word in _words_in(sample) if is_well_typed(sample.program) else ():
            photos[word].add(sample.image_id)
    return {word for word, seen in photos.items() if len(seen) >= LEAST_PHOTOS}


def _with_programs(task: CrossFitting) -> Iterable[Question]:
    """Yields the training questions, with the programs that the parser gave them."""
    samples = task.all_samples
    for place in range(len(samples)):
        sample = samples[place]
        yield Question(sample.id, sample.image_id, sample.text, sample.answer, sample.program)
