"""The checkpoint format: Lightning's, with a header under `compvqa`."""

import pickle
import sys
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import BadZipFile, ZipFile

import msgspec
import torch

from vqa_core.errors import InputError
from vqa_core.io.cache import fingerprint
from vqa_core.io.identity import is_library

FORMAT = 2
"""In version 1, a program parser's answer counts are a dict, and not JSON. Both are read."""


def digest_settings(settings: Mapping[str, Any]) -> str:
    return sha256(msgspec.json.encode(dict(settings))).hexdigest()


def header(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    names = {"stage": kind.__name__, "module": kind.__module__, "bases": [base.__name__ for base in kind.__mro__]}
    return {"format": FORMAT, **names, "settings": digest_settings(settings)}


@lru_cache(maxsize=16)
def _is_intact(path: Path, _: str) -> bool:
    """PyTorch writes checksums, and does not read them. The second argument is the file's fingerprint."""
    with ZipFile(path) as archive:
        return archive.testzip() is None


def load(path: Path, advice: str = "Train the model again.") -> Any:
    """What `torch.save` wrote, if it is whole and its weights are numbers."""
    try:
        is_intact = _is_intact(path, fingerprint([path]))
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True) if is_intact else None
    except (OSError, EOFError, RuntimeError, ValueError, pickle.UnpicklingError, BadZipFile):
        saved = None
    if not isinstance(saved, dict):
        raise InputError(f"{path} is damaged, or is not a checkpoint. {advice}")
    if not are_finite(saved.get("state_dict", {})):
        raise InputError(f"{path} has weights that are NaN or infinite: its training diverged. {advice}")
    return saved


def are_finite(weights: Mapping[str, torch.Tensor]) -> bool:
    return all(bool(tensor.isfinite().all()) for tensor in weights.values())


def is_for_resuming(saved: dict[str, Any]) -> bool:
    """Whether `train.py` saved it on the way."""
    return "RandomState" in saved.get("callbacks", {})


def read(path: Path) -> dict[str, Any]:
    saved = load(path)
    if "compvqa" not in saved:
        raise InputError(f"{path} holds no compvqa model.")
    if saved["compvqa"]["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer compvqa. Upgrade to open it.")
    if saved["compvqa"]["settings"] != digest_settings(saved["hyper_parameters"]):
        raise InputError(f"{path} has other vocabularies or settings than its weights were trained with.")
    return saved


def stored_class[T](path: Path, saved: dict[str, Any], wanted: type[T]) -> type[T]:
    """`wanted`, or the subclass of it that saved the checkpoint. That may come from anywhere, so it cannot have an
    installed library imported."""
    name, module = saved["compvqa"]["stage"], saved["compvqa"].get("module", "")
    if name in (base.__name__ for base in wanted.__mro__):
        return wanted
    if wanted.__name__ not in saved["compvqa"].get("bases", ()):
        raise InputError(f"{path} holds {name}, not {wanted.__name__}.")
    try:
        found = resolve_name(f"{module}:{name}") if module in sys.modules or not is_library(module) else None
    except (ImportError, AttributeError, ValueError):
        found = None
    if not (isinstance(found, type) and issubclass(found, wanted)):
        raise InputError(f"{path} holds {module}.{name}. Name that module's folder with --config-dir, or import it.")
    return found


def settings_of(path: Path, wanted: type) -> dict[str, Any]:
    stored_class(path, saved := read(path), wanted)
    return saved["hyper_parameters"]
