"""Digests of code and options, so that what they made is not used after they change."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec, resolve_name
from inspect import signature
from pathlib import Path
from time import time
from typing import Any, Self
from uuid import uuid4

from vqa_core.io.cache import digest, fingerprint

_PACKAGES = frozenset({"compvqa", "lightning_modules", "models", "datamodules", "vqa_core"})
_BEGAN = time()
_FRAMEWORKS = ("torch", "pytorch_lightning", "lightning_fabric", *sys.stdlib_module_names)


def is_library(module: str) -> bool:
    """Whether it is installed, or cannot be found, as opposed to lying in a folder of the user's."""
    try:
        spec = find_spec(module.partition(".")[0])
    except (ImportError, ValueError):
        return True
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else [sys.prefix]
    return any(
        str(place).startswith((sys.prefix, sys.base_prefix, "built-in", "frozen"))
        or not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)  # as with --user, or a parent's
        for place in places
    )


def _file_of(module: str) -> Path | None:
    with suppress(ImportError, AttributeError, ValueError):
        origin = getattr(sys.modules.get(module), "__file__", None) or getattr(find_spec(module), "origin", None)
        return Path(origin) if origin and origin.endswith(".py") else None
    return None


@cache
def _read(module: str, path: Path) -> tuple[str, list[str]]:
    """Returns the digest of a module with the files beside it that it names, and what it may import.

    Comments and layout do not count. Docstrings do, since those of a user's tools go into prompts.
    """
    tree = ast.parse(path.read_bytes())
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                imported += [base, *(f"{base}:{alias.name}" for alias in node.names)]
    code = ast.unparse(tree)
    hashed = sha256(code.encode())
    for other in sorted(path.parent.glob("*.*")):
        is_named = other.name in code or (other.suffix == ".toml" and "}.toml" in code)
        if is_named and other.is_file():
            hashed.update(other.read_bytes() if other.stat().st_size < 1e6 else fingerprint([other]).encode())
    return hashed.hexdigest(), imported


def code_digest(definition: Any) -> str:
    """Of a class's or a function's module, and of all that it imports from compvqa and from the user's own folders.

    What is defined in a notebook has no file to compare, and a file that was saved after this process began may not
    be what it runs. Each such definition counts as new.
    """
    return _code_digest(definition)


@cache
def _code_digest(definition: Any) -> str:
    modules = [each.__module__ for each in getattr(definition, "__mro__", [definition])]
    waiting = [module for module in modules if module.partition(".")[0] not in _FRAMEWORKS]
    if not all(map(_file_of, waiting)):
        return uuid4().hex
    followed, digests = _PACKAGES | {module.partition(".")[0] for module in waiting}, {}
    while waiting:
        module, _, member = waiting.pop().partition(":")
        if module.partition(".")[0] not in followed and is_library(module.partition(".")[0]):
            continue
        if member and (path := _file_of(module)) and path.stem == "__init__":
            module = f"{module}.{member}"
        if module not in digests and (path := _file_of(module)):
            if _BEGAN < path.stat().st_mtime <= time():
                return uuid4().hex
            digests[module], imported = _read(module, path)
            waiting += imported
    return digest(definition.__qualname__, sorted(digests.items()))


def files_named(value: object) -> Iterator[Path]:
    """The file that an option names, or those in the folder that it names."""
    with suppress(OSError, ValueError, RuntimeError):
        if isinstance(value, str | Path) and str(value).strip("./") and (path := Path(value).expanduser()).exists():
            yield from [path] if path.is_file() else sorted(each for each in path.rglob("*") if each.is_file())


class Identified:
    """Knows its own code and the arguments that it was made with, also in a subclass that passes none of them on."""

    unkeyed: tuple[str, ...] = ()
    """The arguments that have no bearing on its results."""
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        made = super().__new__(cls)
        made._arguments = args, kwargs
        return made

    def identity(self) -> str:
        args, kwargs = self._arguments
        named = dict(zip(list(signature(type(self).__init__).parameters)[1:], args, strict=False)) | kwargs
        keyed = [(key, _keyed(value)) for key, value in sorted(named.items()) if key not in self.unkeyed]
        return digest(code_digest(type(self)), keyed)


def _keyed(value: Any) -> Any:
    return value.identity() if isinstance(value, Identified) else (value, fingerprint(files_named(value)))
