"""What the vision models that can be fine-tuned share: loading a fine-tuned one, training and saving."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AutoProcessor, PreTrainedModel, ProcessorMixin

from models.runtime.hub import downloaded_revision, is_built_in, load_pretrained, read_whole
from models.runtime.kernels import fastest_linear
from models.vision.base import Prediction, VisionModel, VisionRequest
from models.vision.encodings import EncodingStore
from models.vision.images import Crop
from models.vision.tuned_folder import Tuning, origin_of, weights_digest, write_tuning
from vqa_core.errors import InputError
from vqa_core.io.cache import digest, fingerprint
from vqa_core.io.identity import code_digest, files_named

if TYPE_CHECKING:
    from peft import PeftModel


class Example(NamedTuple):
    """A question as it will be asked, with the answer to learn. `options` are a multiple-choice question's."""

    question: str
    answer: str
    options: tuple[str, ...] = ()


class PhotoExamples(NamedTuple):
    """The examples of a batch that are about one photo."""

    crop: Crop
    examples: list[Example]


class Loss(NamedTuple):
    """The negative log-likelihood of some answers, summed over their `tokens`."""

    total: Tensor
    tokens: int


class TunableModel(VisionModel):
    """A local vision model that can be fine-tuned.

    `name` may also be a run of `train.py model=vision`, or the folder of any adapter of peft's.
    Whole photos' encodings are kept on disk, up to `cache_gigabytes`. `revision` pins a model of the hub.
    """

    kind: ClassVar[str]
    """Its name in the `vision` group."""
    model: PreTrainedModel
    processor: ProcessorMixin
    unkeyed = (*VisionModel.unkeyed, "cache_gigabytes")

    def __init__(
        self, name: str, device: str | None = None, cache_gigabytes: float = 10.0, revision: str | None = None
    ) -> None:
        super().__init__(name, device=device)
        if cache_gigabytes < 0:
            raise InputError(f"vision.cache_gigabytes={cache_gigabytes} must be 0 or more.")
        self.origin = origin_of(self.name, revision)
        tuning = self.origin.tuning
        if tuning and tuning.kind != self.kind:
            raise InputError(f"vision.name={name} was trained with vision={tuning.kind}, so it needs that too.")
        self.spellings = dict(tuning.spellings) if tuning else {}
        """The training answers that the tokenizer writes in another way, by what it writes."""
        self.encoding_store = EncodingStore(cache_gigabytes)
        self.is_in_training = False
        self.trains_image_encoder = False
        self._adapted: PeftModel | None = None

    @abstractmethod
    def losses(self, photos: Sequence[PhotoExamples]) -> Iterator[Loss]:
        """Yields the loss in parts, so that each part's activations can be freed before the next is computed."""

    @abstractmethod
    def text_side(self) -> list[nn.Module]:
        """Returns the modules that have no part in encoding a photo."""

    def is_default_target(self, layer: str) -> bool:
        """Tells whether LoRA adapts the linear layer of this name when the user names none."""
        return True

    def input_options(self) -> dict[str, object]:
        """Returns the constructor's options that shape what the model is shown."""
        return {}

    def expect_answers(self, answers: Collection[str]) -> None:
        """Prepares for a training whose split has these answers. By default there is nothing to prepare."""

    def restore_spellings(self, spellings: Mapping[str, str]) -> None:
        """Adds the `spellings` that a checkpoint has noted."""
        self.spellings.update(spellings)

    def revision(self) -> str | None:
        return self.origin.revision or downloaded_revision(self.origin.base)

    def read_weights(self, loader: type, **options: object) -> PreTrainedModel:
        """Returns a new copy of the base model on the CPU, with any adapter merged into it."""
        model = read_whole(loader, self.origin.base, **options, **self._pin())
        if self.origin.adapter is None:
            return model
        from models.vision.adapters import merge_adapter

        return merge_adapter(model, self.origin.adapter)

    def load(self, loader: type, **options: object) -> PreTrainedModel:
        """Loads the model. One in training is shared with no other, and keeps the layers that have gradients."""
        if self.is_in_training:
            return self.read_weights(loader, dtype=self.dtype, **options)
        return super().load(loader, **options)

    def load_processor(self, **options: object) -> ProcessorMixin:
        return load_pretrained(AutoProcessor, self.origin.base, **options, **self._pin())

    def _pin(self) -> dict[str, str]:
        """Returns the option of `from_pretrained` that pins the revision, if one is named."""
        return {"revision": self.origin.revision} if self.origin.revision else {}

    def encoder_identity(self) -> str | None:
        """Returns a digest of the image encoder, or None while that is being trained."""
        return None if self.trains_image_encoder else self._encoder_digest

    @cached_property
    def _encoder_digest(self) -> str:
        """A digest of all that an encoding depends on. An adapter that leaves the encoder alone does not change it."""
        architecture = type(self.model).__name__  # first, since a model has no revision until it is downloaded
        origin = self.origin
        may_adapt_encoder = origin.tuning is None or origin.tuning.tunes_image_encoder
        is_own = (origin.adapter and may_adapt_encoder) or not is_built_in(type(self))
        weights = origin.base, self.revision(), fingerprint(files_named(origin.base))
        code = architecture, code_digest(type(self)), version("transformers")
        return digest(self.identity() if is_own else "", weights, code, self.input_options())

    def start_training(self, lora: Mapping[str, object] | None, tune_image_encoder: bool) -> dict[str, nn.Parameter]:
        """Loads the model, and returns the weights to train: those of a new adapter, or without `lora` its own."""
        if self.origin.adapter:
            raise InputError(f"vision.name={self.name} is an adapter. To train a run further, name it as init=RUN.")
        self.is_in_training = True
        if lora is None:
            self.dtype = torch.float32  # in 16 bits, small updates would be rounded away
        prefixes = {module: f"{name}." for name, module in self.model.named_modules()}
        text_side = tuple(prefixes[module] for module in self.text_side())

        if lora is None:
            self.model.requires_grad_(tune_image_encoder)
            for module in self.text_side():
                module.requires_grad_(True)
        else:
            self._add_lora(lora, None if tune_image_encoder else text_side)

        weights = {name: each for name, each in self.model.named_parameters() if each.requires_grad}
        for each in weights.values():
            each.data = each.data.float()
        self.trains_image_encoder = not all(name.startswith(text_side) for name in weights)
        self.model.eval()
        return weights

    def _add_lora(self, options: Mapping[str, object], prefixes: tuple[str, ...] | None) -> None:
        """Adds a new adapter. With `prefixes`, only layers whose names start with one of them are adapted."""
        from models.vision.adapters import add_lora, linear_layers

        targets = [name for name in linear_layers(self.model) if self.is_default_target(name)]
        within = None
        if prefixes:
            targets = [name for name in targets if name.startswith(prefixes)]
            within = [prefix.removesuffix(".") for prefix in prefixes]
        self._adapted = add_lora(self.model, options, targets, within, self.revision())

    def follow(self, device: torch.device, dtype: torch.dtype) -> None:
        if self.is_in_training:
            self.device = device
            self.model.to(device)
        else:
            super().follow(device, dtype)

    def use_dropout(self, is_on: bool) -> None:
        """Turns the text side's dropout on or off. The image encoder never has any, since its output is stored."""
        for module in self.text_side():
            if module.training != is_on:
                module.train(is_on)

    def fastest_kernels(self) -> AbstractContextManager[object]:
        """Returns a context that speeds up a model in training, whose layers cannot be packed as frozen ones are."""
        return fastest_linear(self.model.get_input_embeddings().weight, self.model.config.get_text_config().hidden_size)

    def work(self, requests: list[VisionRequest]) -> list[Prediction]:
        """Answers the requests. The replies of a model in training are not cached, since its weights change."""
        if not self.is_in_training:
            return super().work(requests)
        self.has_answered = True
        with torch.inference_mode():
            return list(self.within_memory(self.compute, requests))

    def save(self, folder: Path) -> None:
        """Writes the adapter as peft does, or the whole model as transformers does, and the processor."""
        if self._adapted:
            self._adapted.save_pretrained(str(folder), save_embedding_layers=False)
            (folder / "README.md").unlink(missing_ok=True)  # an empty form
        else:
            self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)
        base_weights = weights_digest(self.origin.base) if self._adapted else None
        tuning = Tuning(self.kind, self.input_options(), self.spellings, self.trains_image_encoder, base_weights)
        write_tuning(folder, tuning)
