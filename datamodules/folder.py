"""Finds a data set's files, whatever their letter case and whether or not each archive has a folder of its own."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from datamodules.storage.download import fetch
from vqa_core.errors import InputError, did_you_mean
from vqa_core.io.photos import is_photo

DEPTH = 2
"""How many folders down a file may lie, as in `questions1.2/train_all_questions/`."""


def _listing(folder: Path, depth: int) -> list[Path]:
    """Lists what is in a folder, and `depth` folders down.

    It leaves out photos, of which there are a hundred thousand, and run folders, whose graphs are not gold ones.
    """
    paths = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if depth < DEPTH and entry.name == "run.json":
                return []
            if not entry.name.startswith((".", "__MACOSX")) and not is_photo(entry.name):
                paths.append(Path(entry.path))
    inner = [path for path in paths if depth and path.is_dir() and os.access(path, os.R_OK)]
    return paths + [found for path in inner for found in _listing(path, depth - 1)]


class DataFolder:
    """A data set's folder, in which files are found by name. `files_read` has those that were asked for.

    With `download`, what is missing is fetched: from its own address, or by its name from `mirror`.
    """

    def __init__(self, root: str | Path, download: bool = False, mirror: str | None = None) -> None:
        self.root = Path(root).expanduser()
        self.download = download
        self.mirror = mirror
        if download and not self.root.exists():
            self.root.mkdir(parents=True, exist_ok=True)
        if not self.root.is_dir():
            raise InputError(f"data.root={root} is not a folder. Give the one that holds the data set's files.")
        self._paths = _listing(self.root, DEPTH)
        self.files_read: dict[str, list[Path]] = {}

    def find(self, pattern: str) -> list[Path]:
        """Returns the files and folders whose names fit a glob pattern in any letter case, nearest to the top first."""
        found = (path for path in self._paths if fnmatchcase(path.name.lower(), pattern.lower()))
        return sorted(found, key=lambda path: (len(path.parts), path))

    def obtain(self, address: str) -> bool:
        """Downloads an archive or a file if downloads are allowed, and returns whether they are."""
        if self.download and address.startswith("https:"):
            if self.mirror:
                name = address.rpartition("/")[2]
                address = f"{self.mirror.rstrip('/')}/{name}"
            fetch(address, self.root)
            self._paths = _listing(self.root, DEPTH)
        return self.download

    def file(self, name: str, source: str) -> Path:
        """Returns the one file with this name, or raises an InputError that says how to get it.

        `source` is the address of the archive that has the file, or else words that say where to get it.
        """
        if not self.find(name):
            self.obtain(source)
        found = self.find(name)
        if not found:
            hint = did_you_mean(name, [path.name for path in self.find("*" + name[-14:])])
            raise InputError(
                f"{self.root / name} is missing.{hint} Check data.root and data.split. {self.advice(source)}"
            )
        if len(found) > 1 and len(found[0].parts) == len(found[1].parts):
            raise InputError(f"Both {found[0]} and {found[1]} are there. Set data.root to the folder that you mean.")
        return self.noted(name, found[:1])[0]

    def advice(self, source: str) -> str:
        """Returns a sentence that tells the user how to get what `source` has."""
        if source.startswith("https:") and not self.download:
            verb = "Unpack" if source.endswith(".zip") else "Put"
            return f"{verb} {source} there, or add data.download=true to this command."
        return f"It should come from {source}." if source else ""

    def noted(self, name: str, paths: list[Path]) -> list[Path]:
        """Notes that these files were read, so that the run records their fingerprint, and returns them."""
        self.files_read[name] = paths
        return paths
