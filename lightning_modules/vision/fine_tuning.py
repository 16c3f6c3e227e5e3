"""Fine-tunes a vision model on questions and answers about photos."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, TypedDict

import torch
from torch import Tensor, nn

from datamodules.datamodule import DataModule
from datamodules.tasks.fine_tuning import FineTuning
from lightning_modules.direct import Direct
from lightning_modules.inference import Placement
from lightning_modules.training import checkpoints
from lightning_modules.training.trained import TrainedStage
from lightning_modules.vision.gradients import mean_loss
from models.vision.blip import Blip
from models.vision.images import Crop, open_images
from models.vision.tunable import Example, PhotoExamples, TunableModel
from models.vision.tuned_folder import TUNING, model_folder, weights_digest
from models.vision.vlm import VisionLanguageModel
from vqa_core.errors import InputError, require_choice
from vqa_core.language.wording import as_question
from vqa_core.question import Needs, Sample
from vqa_core.record import Record

LEAST_EPOCHS = 2
LEAST_STEPS = 60
"""A small training set gets as many more epochs as make this many steps."""
_MEMORY_ADVICE = (
    "A chat model trains on one photo at a time, so lower model.questions_per_photo, or the processor's limit on "
    "pixels. For BLIP, lower batch_size. Or use size=small."
)
_KINDS: dict[str, type[TunableModel]] = {model.kind: model for model in (Blip, VisionLanguageModel)}
log = logging.getLogger(__name__)


class Base(TypedDict):
    """The model that a training starts from. `revision` is that of a model of the hub, and `weights` a folder's."""

    kind: str
    name: str
    revision: str | None
    weights: str | None
    options: dict[str, object]


class VisionFineTuning(TrainedStage):
    """Trains a LoRA adapter with the options in `lora`, or without them the model's own weights.

    Only the trained weights are its parameters, so only those are saved and sent between devices. It answers as
    `method=direct` does. Without `vision`, that model is made from `base`.
    """

    needs = Needs.PHOTO

    def __init__(
        self,
        vision: TunableModel | None = None,
        placement: Placement | None = None,
        *,
        base: Base | None = None,
        lora: Mapping[str, object] | None,
        tune_image_encoder: bool = False,
        spellings: Mapping[str, str] | None = None,
        questions_per_photo: int = 8,
        lr: float = 4e-4,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__()
        if questions_per_photo < 1:
            raise InputError(f"model.questions_per_photo={questions_per_photo} must be 1 or more.")
        self.vision = vision or _model_of(base)
        self.vision.restore_spellings(spellings or {})
        self.place(placement or Placement())
        weights = self.vision.start_training(lora, tune_image_encoder)
        self.weights = nn.ParameterDict({name.replace(".", "/"): each for name, each in weights.items()})
        self.direct = Direct(self.vision)
        self.save_hyperparameters(ignore=["vision", "placement"], logger=False)
        self.hparams.update(base=_base_of(self.vision), spellings=self.vision.spellings)
        self._unreadable: set[str] = set()

    @classmethod
    def for_data(
        cls,
        data: DataModule,
        vision: object,
        *,
        init: Path | None = None,
        placement: Placement | None = None,
        given: frozenset[str] = frozenset(),
        tune: str = "lora",
        lora: Mapping[str, object] | None = None,
        tune_image_encoder: bool = False,
        **options: float,
    ) -> Self:
        """Builds the module for a data set. With `init`, it starts from that checkpoint's weights and base model."""
        require_choice("tune", tune, ("lora", "full"))
        if not isinstance(vision, TunableModel):
            raise InputError("model=vision needs the model's weights. Use vision=blip or vision=vlm.")
        if "vision.device" in given:
            raise InputError("'vision.device' has no effect on model=vision. Did you mean 'trainer.accelerator'?")
        if init:
            base = checkpoints.settings_of(init, cls)["base"]
            module = cls.started_from(init, vision=_model_of(base, vision), placement=placement, **options)
        else:
            lora = dict(lora or {}) if tune == "lora" else None
            module = cls(vision, placement, lora=lora, tune_image_encoder=tune_image_encoder, **options)  # type: ignore[arg-type]
        module.vision.expect_answers(data.training.questions.summary.answers)
        return module

    def make_task(self, data: DataModule) -> FineTuning:
        return FineTuning(data, self.hparams["questions_per_photo"])

    def default_epochs(self, data: DataModule, processes: int) -> int:
        """Returns `LEAST_EPOCHS`, or as many more as make `LEAST_STEPS`."""
        questions = len(data.task(self).training_samples)
        steps_per_epoch = ceil(questions / (data.batch_size * processes))
        epochs = max(LEAST_EPOCHS, ceil(LEAST_STEPS / steps_per_epoch))
        log.info("Training for %d epochs of %s questions. Set epochs=N for another number.", epochs, f"{questions:,}")
        return epochs

    def training_step(self, batch: list[Sample]) -> Tensor:
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        try:
            loss = self.loss(batch, scaler.get_scale() if scaler else 1.0)
        except torch.OutOfMemoryError:
            raise InputError(f"The device ran out of memory. {_MEMORY_ADVICE}") from None
        self.log("train/loss", loss, batch_size=len(batch))
        return loss

    def loss(self, batch: list[Sample], gradient_scale: float = 1.0) -> Tensor:
        """Returns the mean loss of the answers' tokens."""
        self.vision.release()  # what it kept from answering came from earlier weights
        self.vision.use_dropout(True)
        photos = self._examples(batch)
        with self.vision.fastest_kernels():
            parts = self.vision.losses(photos) if photos else ()
            return mean_loss(parts, list(self.parameters()), gradient_scale)

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        self.vision.use_dropout(False)
        with self.vision.fastest_kernels():
            return self.direct.predict_step(batch)

    def on_predict_start(self) -> None:
        self.vision.release()  # a callback may have put other weights back

    def on_validation_start(self) -> None:
        super().on_validation_start()
        self.vision.release()

    def predict_with_loss(self, batch: list[Sample]) -> tuple[list[Record], Tensor | None]:
        """Answers a validation batch, and then computes the loss of its right answers, which the samples lack."""
        records = self.predict_step(batch)
        with_answers = [replace(sample, answer=self.task.questions[sample.id].answer) for sample in batch]
        photos = self._examples(with_answers)
        if not photos:
            return records, None
        with self.vision.fastest_kernels():
            parts = list(self.vision.losses(photos))
        total = torch.stack([part.total for part in parts]).sum()
        return records, total / sum(part.tokens for part in parts)

    def _examples(self, batch: list[Sample]) -> list[PhotoExamples]:
        """Groups the samples by photo. Those without an answer or a readable photo are left out."""
        answered = [sample for sample in batch if sample.answer is not None]
        photos = []
        for image_id, image in open_images(answered).items():
            if isinstance(image, InputError):
                if image_id not in self._unreadable:
                    self._unreadable.add(image_id)
                    log.warning("%s Nothing is learned from its questions.", image)
                continue
            examples = [_example_of(sample) for sample in answered if sample.image_id == image_id]
            photos.append(PhotoExamples(Crop(image, image.whole), examples))
        return photos

    def export(self, folder: Path) -> None:
        """Writes the model of each checkpoint: the last into the folder itself, and `best.ckpt` into `best`."""
        last = folder / "model.ckpt"
        others = sorted(set(folder.glob("*.ckpt")) - {last})
        for checkpoint in [*others, last]:
            if others:
                self.load_state_dict(checkpoints.read(checkpoint)["state_dict"])
            self._save_whole(model_folder(str(checkpoint)))
        log.info("To use the model, add vision.name=%s to eval.py or ask.py.", folder)

    def _save_whole(self, folder: Path) -> None:
        """Saves the model so that no file is ever half-written, and the one that marks it as finished comes last."""
        folder.mkdir(exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=folder) as staging:
            self.vision.save(Path(staging))
            for path in sorted(Path(staging).iterdir(), key=lambda path: path.name == TUNING):
                path.replace(folder / path.name)


def _example_of(sample: Sample) -> Example:
    """Returns a sample as an example, with its question worded as `method=direct` asks it."""
    return Example(as_question(sample.text), sample.answer or "", sample.choices)


def _base_of(vision: TunableModel) -> Base:
    """Describes a model so that `_model_of` can make it again."""
    name = vision.origin.base
    return Base(
        kind=vision.kind,
        name=name,
        revision=vision.revision(),
        weights=weights_digest(name),
        options=vision.input_options(),
    )


def _model_of(base: Base | None, configured: TunableModel | None = None) -> TunableModel:
    """Returns the very model that a checkpoint was trained on. That is the `configured` one, if it fits."""
    if base is None:
        raise TypeError("Give a vision model.")
    if base["weights"] != weights_digest(base["name"]):
        raise InputError(f"This checkpoint needs the model in {base['name']}, which is gone or has other weights now.")
    if configured and _base_of(configured) == base:
        return configured
    return _KINDS[base["kind"]](base["name"], revision=base["revision"], **base["options"])  # type: ignore[arg-type]
