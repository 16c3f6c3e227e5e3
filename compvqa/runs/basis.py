"""The files and the code that a run's results depend on, and whether they are still as they were."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Self

from msgspec import Struct

from vqa_core.io.cache import digest, fingerprint, fingerprint_by_time
from vqa_core.io.identity import code_digest, files_named

type Definition = type | Callable[..., object]
"""A class or a function."""

BASIS = "basis.json"
CODE = "the code or its prompts"
"""The name of the code's fingerprint."""
REVISION_OF = "the revision of "
"""How the name of a hub model's fingerprint begins."""
_PATH_OPTION = re.compile(r"(name|pretrained\w*|weights|config|files?|path|folder|dir|root|checkpoint|lexicon)$")


def files_of_options(options: Mapping[str, object]) -> dict[str, list[Path]]:
    """Returns the files that options name, by their dotted keys.

    A bare word, such as the `paper` of `recurrence=paper`, is taken for a path only where the option's name says so.
    """
    files = {}
    for key, value in options.items():
        is_bare_word = isinstance(value, str) and not re.search(r"[./\\]", value)
        is_served_name = key.endswith(".name") and key.removesuffix("name") + "url" in options
        if is_served_name or (is_bare_word and not _PATH_OPTION.search(key)):
            continue
        files[key] = list(files_named(value))
    return {key: paths for key, paths in files.items() if paths}


class Basis(Struct):
    """The content of `basis.json`."""

    files: dict[str, list[str]]
    """Absolute paths, under the name that messages give them."""
    code: list[str] = []
    """Classes and functions, as `module:name`."""

    @classmethod
    def of(cls, files: Mapping[str, Iterable[Path]], code: Iterable[Definition] = ()) -> Self:
        return cls(
            {name: [str(path.absolute()) for path in paths] for name, paths in files.items()},
            [f"{definition.__module__}:{definition.__qualname__}" for definition in code],
        )

    def fingerprints(self, measure: Callable[[Iterable[Path]], str] = fingerprint) -> dict[str, str]:
        """Returns the files' fingerprints as they are now, by name. That of a file that is gone is empty."""
        fingerprints = {}
        for name, paths in self.files.items():
            try:
                fingerprints[name] = measure(map(Path, paths))
            except OSError:
                fingerprints[name] = ""
        return fingerprints

    def fingerprints_by_time(self) -> dict[str, str]:
        """Returns the fingerprints as releases up to 0.5 took them: by place, size and time."""
        return self.fingerprints(fingerprint_by_time)

    def code_fingerprint(self) -> dict[str, str]:
        """Imports the code, and returns its fingerprint by name. There is none if a part of it cannot be imported."""
        try:
            return code_fingerprint(map(resolve_name, self.code))
        except (ImportError, AttributeError, ValueError):
            return {}


def code_fingerprint(definitions: Iterable[Definition]) -> dict[str, str]:
    """Returns one fingerprint of all these classes and functions, under the name `CODE`."""
    return {CODE: digest([code_digest(definition) for definition in definitions])}
