"""Finds the photo that a name, as somebody typed it, can only mean. Unlike pathlib, os.path takes any name."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from vqa_core.errors import InputError
from vqa_core.io.photos import is_photo


def _folded(name: str) -> str:
    return normalize("NFC", name).casefold()


def _key(name: str) -> str:
    return _folded(name.partition(".")[0])


class PhotoFinder:
    """Looks in `root` and in its `images`. A `photo_folder` comes first, with the folders directly inside it.

    Where no file has the very name, letter case, the form of accents, and then a photo's extension may differ.
    """

    def __init__(self, root: Path, photo_folder: Path | None = None) -> None:
        self.root = root
        self.photo_folder = photo_folder
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def __call__(self, name: str) -> Path | None:
        typed = Path(os.path.expanduser(name))
        for folders in self._places(typed):
            paths = list(dict.fromkeys(folder / typed for folder in folders))
            found = [path for path in paths if os.path.isfile(path)]
            found = found or [similar for path in paths for similar in self._photos_like(path)]
            if len(found) > 1:
                raise InputError(f"The photo '{name}' may be {found[0]} or {found[1]}. Write its name as it is.")
            if found:
                return found[0]
        return None

    def _places(self, typed: Path) -> Iterator[list[Path]]:
        """Yields the folders to look in. Those that come together are equally likely."""
        if self.photo_folder:
            yield [self.photo_folder]
            yield self._inner_folders.get(_key(typed.parts[0]), []) if typed.parts else []
        yield [self.root]
        yield [self.root / "images"]

    @cached_property
    def _inner_folders(self) -> dict[str, list[Path]]:
        """The folders inside the photo folder, by the names of what they hold."""
        folders = defaultdict(list)
        for folder in sorted(self.photo_folder.glob("*/")) if self.photo_folder else ():
            with suppress(OSError):
                for key in {_key(path.name) for path in folder.iterdir()}:
                    folders[key].append(folder)
        return folders

    def _photos_like(self, path: Path) -> list[Path]:
        stem = path.stem if is_photo(path.name) else path.name
        for key in (path.name, f"{stem}/"):
            listed = (
                each
                for folder in self._folders_like(path.parent)
                for each in self._listing(folder).get(_folded(key), ())
            )
            if found := [each for each in listed if is_photo(each.name)]:
                return found
        return []

    def _folders_like(self, path: Path) -> list[Path]:
        if os.path.isdir(path) or path == path.parent:
            return [path]
        return [
            each
            for outer in self._folders_like(path.parent)
            for each in self._listing(outer).get(_folded(path.name), ())
        ]

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        """By folded name, and by folded stem with a slash, which no name has."""
        if folder not in self._listings:
            listing = self._listings[folder] = defaultdict[str, list[Path]](list)
            with suppress(OSError):
                for path in sorted(folder.iterdir()):
                    listing[_folded(path.name)].append(path)
                    listing[f"{_folded(path.stem)}/"].append(path)
        return self._listings[folder]
