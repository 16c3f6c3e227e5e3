"""Loading pretrained models, with word of any download and a clear error when one cannot be had."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import torch
from huggingface_hub import is_offline_mode, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from tqdm import tqdm
from transformers.utils import logging as transformers_logging

from models.runtime.kernels import cpu_dtype, pack_linears
from models.runtime.memory import halving_on_oom, trim_heap
from vqa_core.errors import InputError, some_of
from vqa_core.io.cache import build_once, cache_folder, digest, fingerprint
from vqa_core.io.identity import Identified, files_named

_LOADED: WeakValueDictionary[str, Any] = WeakValueDictionary()
"""A model that a config names twice is held once."""
_NOT_DOWNLOADED = uuid4().hex
"""Stands for the revision of a model that is yet to be downloaded. No reply of another process is stored under it."""
log = logging.getLogger(__name__)


class _Silent(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


class FrozenModel(Identified):
    """A pretrained model that loads when it is first used. Without a `device` of its own, it goes where the run is."""

    has_answered = False
    is_served = False
    unkeyed: tuple[str, ...] = ("device", "max_rows", "threshold")
    memory_advice = (
        "Use size=small or a smaller model, or move a model with llm.device, vision.device or detector.device."
    )

    def __init_subclass__(cls, **options: Any) -> None:
        """In a user's own model, any option but the device may bear on the replies, whatever its name."""
        super().__init_subclass__(**options)
        if not is_built_in(cls) and "unkeyed" not in vars(cls):
            cls.unkeyed = ("device",)

    def __init__(self, name: str, device: str | None = None) -> None:
        self.name = str(name)
        try:
            self.device, self._is_placed = torch.device(device or "cpu"), device is not None
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError):
            raise InputError(f"{name} cannot go on device={device}: this machine has no such device.") from None
        self.dtype = torch.float32

    def follow(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device = self.device if self._is_placed else device
        if not self.is_served:
            self.dtype = cpu_dtype(dtype) if self.device.type == "cpu" else dtype

    def identity(self) -> str:
        """Tells this model from any other, without loading it. It changes with its code, options and weights."""
        revision = self.revision()
        if revision is None and is_built_in(type(self)) and not Path(self.name).expanduser().is_dir():
            revision = _NOT_DOWNLOADED
        return f"{super().identity()} {revision} {self.dtype} {version('transformers')}"

    def revision(self) -> str | None:
        """The commit of the hub's model that is on this machine. A folder or a served model has none."""
        return None if self.is_served else downloaded_revision(self.name)

    def load(self, loader: Any, **options: Any) -> Any:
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
        _LOADED[f"{key} {self.revision()}"] = model
        return model

    def read_weights(self, loader: Any, **options: Any) -> Any:
        """Returns a new copy of the model, on the CPU."""
        return read_whole(loader, self.name, **options)

    def on_device(self, model: Any) -> Any:
        try:
            return model.to(self.device).requires_grad_(False)
        except torch.OutOfMemoryError:
            raise InputError(
                f"'{self.name}' does not fit in the free memory of {self.device}. {self.memory_advice}"
            ) from None

    def within_memory(self, compute: Callable[[list[Any]], Iterable[Any]], items: list[Any]) -> Iterator[Any]:
        """`compute(items)`, in smaller batches if need be."""
        return halving_on_oom(compute, items, f"'{self.name}'", self.memory_advice, self.release)

    def release(self) -> None:
        """Drops the tensors that it keeps on the device to save work."""


def read_whole(loader: Any, name: str, **options: Any) -> Any:
    """`load_pretrained` for a model, none of whose weights may be missing."""
    model, report = load_pretrained(loader, name, output_loading_info=True, **options)
    missing = [key for key in report["missing_keys"] if not key.startswith("pooler.")]  # none is read
    if missing:
        raise InputError(
            f"'{name}' lacks {len(missing)} weights of a {type(model).__name__}: {some_of(missing)}. "
            "Is it another kind of model? See the choices of vision= and detector= in --help."
        )
    return model


def is_built_in(model: type) -> bool:
    return model.__module__.startswith("models.")


def downloaded_revision(name: str) -> str | None:
    """Returns the commit that the hub's cache on this machine has for a model, if the name is that of one."""
    try:
        config = try_to_load_from_cache(name, "config.json")
    except HFValidationError:
        return None
    return Path(config).parent.name if isinstance(config, str) else None


def _refuse_overflow(name: str, _model: Any, _inputs: Any, output: Any) -> None:
    """A model that was trained in bf16 may have activations beyond fp16's range, and would answer with noise."""
    if (logits := getattr(output, "logits", None)) is not None and not logits.max() < torch.inf:
        raise InputError(f"'{name}' overflows in fp16. Set trainer.precision=32-true, or choose another model.")


def frozen_models(owner: object) -> list[FrozenModel]:
    """Those that are attributes of `owner`, and theirs in turn."""
    own = [part for part in vars(owner).values() if isinstance(part, FrozenModel)]
    return [*own, *(inner for model in own for inner in frozen_models(model))]


def _download_size(name: str) -> str:
    with suppress(Exception):  # loading will say what is wrong
        files = snapshot_download(name, dry_run=True, allow_patterns=["*.safetensors", "*.bin"], tqdm_class=_Silent)
        sizes = [
            sum(file.file_size or 0 for file in files if file.filename.endswith(end))
            for end in (".safetensors", ".bin")
        ]
        return f" ({(sizes[0] or sizes[1]) / 1e9:.2f} GB)"
    return ""


def _from_hub(loader: Any, name: str, **options: Any) -> Any:
    """Asking the hub for every optional file takes a second, so what has once loaded whole is read from disk alone."""

    def receipt() -> Path:
        snapshot = try_to_load_from_cache(name, "config.json")
        return cache_folder() / f"downloaded-{digest(snapshot, loader.__name__, version('transformers'))}"

    if receipt().exists() and try_to_load_from_cache(name, "config.json"):
        with suppress(OSError):  # its files have been deleted since
            return loader.from_pretrained(name, local_files_only=True, **options)
    if not try_to_load_from_cache(name, "config.json"):
        log.info("Downloading %s%s, once.", name, _download_size(name))
        transformers_logging.enable_progress_bar()
    loaded = loader.from_pretrained(name, **options)
    if not is_offline_mode():
        build_once(receipt().name, Path.touch)
    return loaded


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """`loader.from_pretrained(name)`, for a name on the Hugging Face hub or a folder."""
    transformers_logging.set_verbosity_error()  # missing weights are errors of our own, and the rest is noise
    transformers_logging.disable_progress_bar()
    name = str(Path(name).expanduser()) if name.startswith("~") else name
    try:
        return loader.from_pretrained(name, **options) if Path(name).is_dir() else _from_hub(loader, name, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"Cannot load the model '{name}': {cause}\n"
            "Check the name and the connection, give a folder that holds the model, or use size=small."
        ) from None
