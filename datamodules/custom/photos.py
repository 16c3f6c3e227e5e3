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
    """Returns one spelling for names that differ in letter case or in the form of their accents."""
    return normalize("NFC", name).casefold()


def _folded_stem(name: str) -> str:
    return _folded(name.partition(".")[0])


class PhotoFinder:
    """Finds photos in `root` and in its `images`. A `photo_folder` comes first, with the folders directly in it.

    Where no file has the very name, letter case, the form of accents, and then a photo's extension may differ.
    """

    def __init__(self, root: Path, photo_folder: Path | None = None) -> None:
        self.root = root
        self.photo_folder = photo_folder
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def __call__(self, name: str) -> Path | None:
        """Returns the photo with this name or path, or None. A name that fits two photos is refused."""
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
            yield self._inner_folders.get(_folded_stem(typed.parts[0]), []) if typed.parts else []
        yield [self.root]
        yield [self.root / "images"]

    @cached_property
    def _inner_folders(self) -> dict[str, list[Path]]:
        """The folders inside the photo folder, by the stems of what they hold."""
        if not self.photo_folder:
            return {}
        folders = defaultdict(list)
        for folder in sorted(self.photo_folder.glob("*/")):
            with suppress(OSError):
                for stem in {_folded_stem(path.name) for path in folder.iterdir()}:
                    folders[stem].append(folder)
        return folders

    def _photos_like(self, path: Path) -> list[Path]:
        """Returns the photos whose paths differ from this one only in spelling, or else in their extension too."""
        stem = path.stem if is_photo(path.name) else path.name
        for key in (path.name, f"{stem}/"):
            photos = [each for each in self._entries_like(path.parent, key) if is_photo(each.name)]
            if photos:
                return photos
        return []

    def _entries_like(self, folder: Path, name: str) -> list[Path]:
        """Returns what is listed under a name in the folder, or in those that are spelt like it if it is missing."""
        is_there = os.path.isdir(folder) or folder == folder.parent
        folders = [folder] if is_there else self._entries_like(folder.parent, folder.name)
        return [entry for each in folders for entry in self._listing(each).get(_folded(name), ())]

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        """Returns a folder's entries by their folded names, and by their folded stems with a slash after them."""
        if folder not in self._listings:
            listing = defaultdict(list)
            with suppress(OSError):
                for path in sorted(folder.iterdir()):
                    listing[_folded(path.name)].append(path)
                    listing[f"{_folded(path.stem)}/"].append(path)
            self._listings[folder] = listing
        return self._listings[folder]
