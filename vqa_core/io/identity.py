"""Digests of code and options, so that what they made is not used after they change.

The one rule: a definition's digest covers its module, all that this imports from compvqa and from the user's own
folders, and the data files that those modules name.
"""

import ast
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec, resolve_name
from inspect import signature
from pathlib import Path
from time import time
from typing import NamedTuple, Self
from uuid import uuid4

from vqa_core.io.cache import content_digests, digest, fingerprint

type Definition = type | Callable[..., object]

_PACKAGES = frozenset({"compvqa", "lightning_modules", "models", "datamodules", "vqa_core"})
_FRAMEWORKS = frozenset({"torch", "pytorch_lightning", "lightning_fabric", *sys.stdlib_module_names})
_BEGAN = time()


class _Source(NamedTuple):
    """A module's digest, and the modules that it imports."""

    digest: str
    imports: list[str]


def _top_package(module: str) -> str:
    return module.partition(".")[0]


def is_library(module: str) -> bool:
    """Whether a module is installed, or cannot be found, as opposed to lying in a folder of the user's."""
    try:
        spec = find_spec(_top_package(module))
    except (ImportError, ValueError):
        return True
    if spec is None:
        return True
    return any(map(_is_installed, [spec.origin or "", *(spec.submodule_search_locations or ())]))


def _is_installed(place: str) -> bool:
    is_elsewhere = not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)  # as with --user
    return is_elsewhere or place.startswith((sys.prefix, sys.base_prefix, "built-in", "frozen"))


def _file_of(module: str) -> Path | None:
    """Returns a module's Python file. What is compiled, is defined in a notebook or is no module has none."""
    try:
        origin = getattr(sys.modules.get(module), "__file__", None) or getattr(find_spec(module), "origin", None)
    except (ImportError, AttributeError, ValueError):
        return None
    return Path(origin) if origin and origin.endswith(".py") else None


def _may_be_a_module(name: str) -> bool:
    """Rules out a member of a plain module, such as `mine.Model`. Looking that up would import the module."""
    parent = name.rpartition(".")[0]
    if not parent:
        return True
    path = _file_of(parent)
    return path is None or path.stem == "__init__"


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """Yields the full name of all that a module imports, also inside functions. Some names are not of modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield base
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _data_files(path: Path, code: str) -> list[Path]:
    """Returns the files beside a module that its code names. `f"{name}.toml"` names every TOML file there."""
    names_any_toml = "}.toml" in code
    beside = sorted(path.parent.glob("*.*"))
    named = [file for file in beside if file.name in code or (names_any_toml and file.suffix == ".toml")]
    return [file for file in named if file.is_file()]


@cache
def _read(module: str, path: Path) -> _Source:
    """Digests a module with its data files.

    Comments and layout do not count. Docstrings do, since those of a user's tools go into prompts.
    """
    tree = ast.parse(path.read_bytes())
    code = ast.unparse(tree)
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    return _Source(digest(code, content_digests(_data_files(path, code))), list(_imports(tree, package)))


def code_digest(definition: Definition) -> str:
    """Returns a digest of the code that a class or a function can run, but for installed libraries.

    What is defined in a notebook has no file to compare, and a file that was saved after this process began may not be
    what it runs. Each such definition gets a random digest, which no other process shares.
    """
    return _code_digest(definition)  # `cache` on this function would hide its signature from mypy


@cache
def _code_digest(definition: Definition) -> str:
    """Walks the imports from a definition's module, and from those of its base classes."""
    modules = [each.__module__ for each in getattr(definition, "__mro__", [definition])]
    waiting = [module for module in modules if _top_package(module) not in _FRAMEWORKS]
    if not all(map(_file_of, waiting)):
        return uuid4().hex
    followed = _PACKAGES | set(map(_top_package, waiting))
    visited = set()
    digests = {}
    while waiting:
        module = waiting.pop()
        if module in visited:
            continue
        visited.add(module)
        is_followed = _top_package(module) in followed or not is_library(module)
        path = _file_of(module) if is_followed and _may_be_a_module(module) else None
        if path is None:
            continue
        if _BEGAN < path.stat().st_mtime <= time():
            return uuid4().hex
        source = _read(module, path)
        digests[module] = source.digest
        waiting += source.imports
    return digest(definition.__qualname__, sorted(digests.items()))


def files_named(value: object) -> list[Path]:
    """Returns the file that an option's value names, or all files under the folder that it names, or none."""
    if not isinstance(value, str | Path) or not str(value).strip("./"):
        return []
    try:
        path = Path(value).expanduser()
        return [path] if path.is_file() else sorted(each for each in path.rglob("*") if each.is_file())
    except (OSError, ValueError, RuntimeError):
        return []


class Identified:
    """An object whose results can be cached under its `identity()`.

    It notes its constructor's arguments itself, so a subclass need not pass them on.
    """

    unkeyed: tuple[str, ...] = ()
    """The arguments that have no bearing on its results."""
    _arguments: tuple[tuple[object, ...], dict[str, object]]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        made = super().__new__(cls)
        made._arguments = (args, kwargs)
        return made

    def identity(self) -> str:
        """Returns a digest of its class's code, its arguments, and the files that those name."""
        args, kwargs = self._arguments
        _, *parameters = signature(type(self).__init__).parameters
        named = dict(zip(parameters, args, strict=False)) | kwargs
        keyed = [(key, _key_of(value)) for key, value in sorted(named.items()) if key not in self.unkeyed]
        return digest(code_digest(type(self)), keyed)


def _key_of(argument: object) -> object:
    if isinstance(argument, Identified):
        return argument.identity()
    return argument, fingerprint(files_named(argument))
