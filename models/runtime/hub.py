"""Loading pretrained models, with word of any download and a clear error when one cannot be had."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4
from weakref import WeakValueDictionary

import torch
from huggingface_hub import constants, is_offline_mode, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from torch import nn
from tqdm import tqdm
from transformers.utils import logging as transformers_logging

from models.runtime.kernels import cpu_dtype, pack_linears
from models.runtime.memory import halving_on_oom, trim_heap
from vqa_core.errors import InputError, some_of
from vqa_core.io.cache import build_once, cache_folder, digest, fingerprint
from vqa_core.io.identity import Identified, files_named

if TYPE_CHECKING:
    from transformers import PreTrainedModel

type Loader = Any
"""A class of transformers that has `from_pretrained`: that of a model, a processor, a tokenizer or a config."""

# The hub's client cannot wait for more than 24 days, and crashes where the environment asks it to.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 60 * 60)

_LOADED: WeakValueDictionary[str, "PreTrainedModel"] = WeakValueDictionary()
"""A model that a config names twice is held once."""
_NOT_DOWNLOADED = uuid4().hex
"""Stands for the revision of a model that is yet to be downloaded. No reply of another process is stored under it."""
log = logging.getLogger(__name__)


class _Silent(tqdm):
    """A progress bar that shows nothing."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


class FrozenModel(Identified):
    """A pretrained model that loads when it is first used. Without a `device` of its own, it goes where the run is."""

    has_answered = False
    """Whether a result has come from it, so that the run must name it."""
    is_served = False
    unkeyed: tuple[str, ...] = ("device", "max_rows", "threshold")
    memory_advice = (
        "Use size=small or a smaller model, or move a model with llm.device, vision.device or detector.device."
    )

    def __init_subclass__(cls, **options: Any) -> None:
        """Makes every option of a user's own model but the device part of its identity, whatever its name."""
        super().__init_subclass__(**options)
        if not is_built_in(cls) and "unkeyed" not in vars(cls):
            cls.unkeyed = ("device",)

    def __init__(self, name: str, device: str | None = None) -> None:
        self.name = str(name)
        self._has_own_device = device is not None
        try:
            self.device = torch.device(device or "cpu")
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError):
            raise InputError(f"{name} cannot go on device={device}: this machine has no such device.") from None
        self.dtype = torch.float32

    def follow(self, device: torch.device, dtype: torch.dtype) -> None:
        """Adopts the run's device, unless it has its own, and the run's precision, where that device supports it."""
        if not self._has_own_device:
            self.device = device
        if not self.is_served:
            self.dtype = cpu_dtype(dtype) if self.device.type == "cpu" else dtype

    def identity(self) -> str:
        """Tells this model from any other, without loading it. It changes with its code, options and weights."""
        revision = self.revision()
        if revision is None and is_built_in(type(self)) and not Path(self.name).expanduser().is_dir():
            revision = _NOT_DOWNLOADED
        return f"{super().identity()} {revision} {self.dtype} {version('transformers')}"

    def revision(self) -> str | None:
        """Returns the commit of the hub's model that is on this machine. A folder or a served model has none."""
        return None if self.is_served else downloaded_revision(self.name)

    def load(self, loader: Loader, **options: Any) -> "PreTrainedModel":
        """Returns the model on its device and in its precision, ready for inference alone.

        If the same model is in memory already, that one is returned. `options` go to `loader.from_pretrained`.
        """
        options |= {"dtype": self.dtype}
        key = f"{self.name} {fingerprint(files_named(self.name))} {self.device} {loader} {options}"
        model = _LOADED.get(f"{key} {self.revision()}")
        if model is not None:
            return model
        model = self.read_weights(loader, **options)
        pack_linears(self.on_device(model))
        trim_heap()
        if self.dtype == torch.float16:
            model.register_forward_hook(partial(_refuse_overflow, self.name))
        _LOADED[f"{key} {self.revision()}"] = model  # a download has only now given it a revision
        return model

    def read_weights(self, loader: Loader, **options: Any) -> "PreTrainedModel":
        """Returns a new copy of the model, on the CPU."""
        return read_whole(loader, self.name, **options)

    def on_device[M: nn.Module](self, model: M) -> M:
        """Moves a model to the device, and freezes it."""
        try:
            return model.to(self.device).requires_grad_(False)
        except torch.OutOfMemoryError:
            raise InputError(
                f"'{self.name}' does not fit in the free memory of {self.device}. {self.memory_advice}"
            ) from None

    def within_memory[A, R](self, compute: Callable[[list[A]], Iterable[R]], items: list[A]) -> Iterator[R]:
        """Yields the results of `compute(items)`, in smaller batches if memory runs out."""
        return halving_on_oom(compute, items, f"'{self.name}'", self.memory_advice, self.release)

    def release(self) -> None:
        """Drops the tensors that it keeps on the device to save work."""


def read_whole(loader: Loader, name: str, **options: Any) -> "PreTrainedModel":
    """Loads a model, and refuses it if any weights are missing, which transformers would fill in at random."""
    model, report = load_pretrained(loader, name, output_loading_info=True, **options)
    missing = [key for key in report["missing_keys"] if not key.startswith("pooler.")]  # no pooler is used
    if missing:
        raise InputError(
            f"'{name}' lacks {len(missing)} weights of a {type(model).__name__}: {some_of(missing)}. "
            "Is it another kind of model? See the choices of vision= and detector= in --help."
        )
    return model


def is_built_in(model: type) -> bool:
    """Tells whether a class is one of compvqa's, and not a user's own."""
    return model.__module__.startswith("models.")


def downloaded_revision(name: str) -> str | None:
    """Returns the commit that the hub's cache on this machine has for a model, if the name is that of one."""
    try:
        config = try_to_load_from_cache(name, "config.json")
    except HFValidationError:
        return None
    return Path(config).parent.name if isinstance(config, str) else None


def _refuse_overflow(name: str, _model: nn.Module, _inputs: object, output: object) -> None:
    """Stops the run, as a forward hook, if the logits are infinite or NaN.

    A model that was trained in bf16 may have activations beyond fp16's range, and would answer with noise.
    """
    logits = getattr(output, "logits", None)
    if logits is not None and not logits.max() < torch.inf:
        raise InputError(f"'{name}' overflows in fp16. Set trainer.precision=32-true, or choose another model.")


def frozen_models(owner: object) -> list[FrozenModel]:
    """Returns the frozen models that are attributes of `owner`, and theirs in turn."""
    own = [part for part in vars(owner).values() if isinstance(part, FrozenModel)]
    inner = [part for model in own for part in frozen_models(model)]
    return own + inner


def _download_size(name: str) -> str:
    """Returns the size of a model's weights for a message, as ` (1.54 GB)`, or nothing if the hub does not say."""
    with suppress(Exception):  # loading will say what is wrong
        files = snapshot_download(name, dry_run=True, allow_patterns=["*.safetensors", "*.bin"], tqdm_class=_Silent)
        safetensors = sum(file.file_size or 0 for file in files if file.filename.endswith(".safetensors"))
        pickles = sum(file.file_size or 0 for file in files if file.filename.endswith(".bin"))
        return f" ({(safetensors or pickles) / 1e9:.2f} GB)"
    return ""


def _from_hub(loader: Loader, name: str, **options: Any) -> Any:
    """Loads a model of the hub, and says so first if that needs a download.

    Asking the hub for every optional file takes a second. So what has loaded whole leaves a receipt in the cache, and
    is read from disk alone from then on.
    """

    def receipt() -> Path:
        snapshot = try_to_load_from_cache(name, "config.json")
        return cache_folder() / f"downloaded-{digest(snapshot, loader.__name__, version('transformers'))}"

    is_downloaded = bool(try_to_load_from_cache(name, "config.json"))
    if is_downloaded and receipt().exists():
        with suppress(OSError):  # its files have been deleted since
            return loader.from_pretrained(name, **_disk_only(loader), **options)
    if not is_downloaded:
        log.info("Downloading %s%s, once.", name, _download_size(name))
        transformers_logging.enable_progress_bar()
    loaded = loader.from_pretrained(name, **options)
    if not is_offline_mode():
        build_once(receipt().name, Path.touch)
    return loaded


def _disk_only(loader: Loader) -> dict[str, object]:
    """Returns the options with which `from_pretrained` sends no request."""
    options: dict[str, object] = {"local_files_only": True}
    if loader.__name__.startswith("AutoModel"):  # these would still ask the hub whether the model is an adapter
        return options | {"adapter_kwargs": options}
    return options


def load_pretrained(loader: Loader, name: str, **options: Any) -> Any:
    """Returns `loader.from_pretrained(name)`, for a name on the Hugging Face hub or a folder."""
    transformers_logging.set_verbosity_error()  # missing weights are errors of our own, and the rest is noise
    transformers_logging.disable_progress_bar()
    if name.startswith("~"):
        name = str(Path(name).expanduser())
    try:
        if Path(name).is_dir():
            return loader.from_pretrained(name, **options)
        return _from_hub(loader, name, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"Cannot load the model '{name}': {cause}\n"
            "Check the name and the connection, give a folder that holds the model, or use size=small."
        ) from None
