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
    """Returns a digest of a module's hyperparameters, which include its vocabularies."""
    return sha256(msgspec.json.encode(dict(settings))).hexdigest()


def header(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what a checkpoint says of its format, its module's class and that module's hyperparameters."""
    return {
        "format": FORMAT,
        "stage": kind.__name__,
        "module": kind.__module__,
        "bases": [base.__name__ for base in kind.__mro__],
        "settings": digest_settings(settings),
    }


@lru_cache(maxsize=16)
def _is_intact(path: Path, file_fingerprint: str) -> bool:
    """Returns whether a file's checksums hold. PyTorch writes them, and does not read them.

    The fingerprint is only there so that a file that has changed is checked again.
    """
    with ZipFile(path) as archive:
        return archive.testzip() is None


def load(path: Path, advice: str = "Train the model again.") -> dict[str, Any]:
    """Returns what `torch.save` wrote. A damaged file, or weights that are not finite, are refused with `advice`."""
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
    """Returns whether `train.py` saved a checkpoint in the middle of a training."""
    return "RandomState" in saved.get("callbacks", {})


def read(path: Path) -> dict[str, Any]:
    """Returns a checkpoint of one of compvqa's modules, once its header has been checked."""
    saved = load(path)
    if "compvqa" not in saved:
        raise InputError(f"{path} holds no compvqa model.")
    if saved["compvqa"]["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer compvqa. Upgrade to open it.")
    if saved["compvqa"]["settings"] != digest_settings(saved["hyper_parameters"]):
        raise InputError(f"{path} has other vocabularies or settings than its weights were trained with.")
    return saved


def stored_class[T](path: Path, saved: dict[str, Any], wanted: type[T]) -> type[T]:
    """Returns the class to build a checkpoint with: `wanted`, or the subclass of it that saved the checkpoint."""
    name = saved["compvqa"]["stage"]
    if name in [base.__name__ for base in wanted.__mro__]:
        return wanted
    if wanted.__name__ not in saved["compvqa"].get("bases", ()):
        raise InputError(f"{path} holds {name}, not {wanted.__name__}.")
    module = saved["compvqa"].get("module", "")
    found = _find_definition(module, name)
    if not (isinstance(found, type) and issubclass(found, wanted)):
        raise InputError(f"{path} holds {module}.{name}. Name that module's folder with --config-dir, or import it.")
    return found


def _find_definition(module: str, name: str) -> object:
    """Returns `name` from a module that is imported already or is the user's own file, and otherwise None.

    A checkpoint may come from anywhere, so it must not be able to have an installed library imported.
    """
    try:
        if module in sys.modules or not is_library(module):
            return resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError, ValueError):
        pass
    return None


def settings_of(path: Path, wanted: type) -> dict[str, Any]:
    """Returns a checkpoint's hyperparameters. Refuses one that holds another kind of module than `wanted`."""
    saved = read(path)
    stored_class(path, saved, wanted)
    return saved["hyper_parameters"]
