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
    """Photos are not listed: there are a hundred thousand. Nor are runs, whose graphs are not gold ones."""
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
    """With `download`, what is missing is fetched: from its own address, or by its name from `mirror`."""

    def __init__(self, root: str | Path, download: bool = False, mirror: str | None = None) -> None:
        self.root, self.download, self.mirror = Path(root).expanduser(), download, mirror
        if download and not self.root.exists():
            self.root.mkdir(parents=True, exist_ok=True)
        if not self.root.is_dir():
            raise InputError(f"data.root={root} is not a folder. Give the one that holds the data set's files.")
        self._paths = _listing(self.root, DEPTH)
        self.files_read: dict[str, list[Path]] = {}

    def find(self, pattern: str) -> list[Path]:
        """What has such a name, nearest to the top first."""
        found = (path for path in self._paths if fnmatchcase(path.name.lower(), pattern.lower()))
        return sorted(found, key=lambda path: (len(path.parts), path))

    def obtain(self, address: str) -> bool:
        """Downloads an archive if that is allowed."""
        if self.download and address.startswith("https:"):
            fetch(f"{self.mirror.rstrip('/')}/{address.rpartition('/')[2]}" if self.mirror else address, self.root)
            self._paths = _listing(self.root, DEPTH)
        return self.download

    def file(self, name: str, source: str) -> Path:
        """`source` is the address of the archive that has the file, or else words that say where to get it."""
        if not self.find(name):
            self.obtain(source)
        if not (found := self.find(name)):
            hint = did_you_mean(name, [path.name for path in self.find("*" + name[-14:])])
            raise InputError(
                f"{self.root / name} is missing.{hint} Check data.root and data.split. {self.advice(source)}"
            )
        if len(found) > 1 and len(found[0].parts) == len(found[1].parts):
            raise InputError(f"Both {found[0]} and {found[1]} are there. Set data.root to the folder that you mean.")
        return self.noted(name, found[:1])[0]

    def advice(self, source: str) -> str:
        if source.startswith("https:") and not self.download:
            verb = "Unpack" if source.endswith(".zip") else "Put"
            return f"{verb} {source} there, or add data.download=true to this command."
        return f"It should come from {source}." if source else ""

    def noted(self, name: str, paths: list[Path]) -> list[Path]:
        """The run's description will have these files' fingerprint."""
        self.files_read[name] = paths
        return paths
