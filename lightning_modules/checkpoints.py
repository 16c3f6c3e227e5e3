"""The checkpoint format: Lightning's, with a header under `compvqa`."""

import pickle
import sys
from collections.abc import Mapping
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

import msgspec
import torch

from vqa_core.errors import InputError

FORMAT = 1
T = TypeVar("T")


def digest_settings(settings: Mapping[str, Any]) -> str:
    return sha256(msgspec.json.encode(dict(settings))).hexdigest()


def header(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    names = {"stage": kind.__name__, "module": kind.__module__, "bases": [base.__name__ for base in kind.__mro__]}
    return {"format": FORMAT, **names, "settings": digest_settings(settings)}


def read(path: Path) -> dict[str, Any]:
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
        raise InputError(f"{path} is damaged, or is not a checkpoint. Train the model again.") from None
    if not isinstance(saved, dict) or "compvqa" not in saved:
        raise InputError(f"{path} holds no compvqa model.")
    if saved["compvqa"]["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer compvqa. Upgrade to open it.")
    if saved["compvqa"]["settings"] != digest_settings(saved["hyper_parameters"]):
        raise InputError(f"{path} has other vocabularies or settings than its weights were trained with.")
    return saved


def stored_class(path: Path, saved: dict[str, Any], wanted: type[T]) -> type[T]:
    """`wanted`, or the subclass of it that saved the checkpoint."""
    name, module = saved["compvqa"]["stage"], saved["compvqa"].get("module", "")
    if name in (base.__name__ for base in wanted.__mro__):
        return wanted
    if wanted.__name__ not in saved["compvqa"].get("bases", ()):
        raise InputError(f"{path} holds {name}, not {wanted.__name__}.")
    try:
        found = resolve_name(f"{module}:{name}") if module in sys.modules or _is_users_own(module) else None
    except (ImportError, AttributeError, ValueError):
        found = None
    if not (isinstance(found, type) and issubclass(found, wanted)):
        raise InputError(f"{path} holds {module}.{name}. Name that module's folder with --config-dir, or import it.")
    return found


def _is_users_own(module: str) -> bool:
    """A checkpoint may come from anywhere, so it cannot have an installed library imported."""
    spec = find_spec(module.partition(".")[0])
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else [sys.prefix]
    return not any(place.startswith((sys.prefix, sys.base_prefix, "built-in", "frozen")) for place in places)


def settings_of(path: Path, wanted: type) -> dict[str, Any]:
    stored_class(path, saved := read(path), wanted)
    return saved["hyper_parameters"]
