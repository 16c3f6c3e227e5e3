"""Photos' encodings on disk, within a stated size, so that trainings and methods encode each photo once."""

import io
import logging
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from vqa_core.io.cache import digest, is_read_only, results_folder
from vqa_core.io.files import write_whole

FORMAT = 1
CHECKSUM_BYTES = 4
RECOUNT_SHARE = 0.02
"""After writing this share of the limit, a process counts the files again, since others may be writing too."""
type Encoding = dict[str, Any]
"""An image encoder's outputs by name. Each is a tensor, or lists of them to any depth."""
log = logging.getLogger(__name__)


class _File(NamedTuple):
    used: float
    size: int
    path: Path


class EncodingStore:
    """Keeps each encoding exactly as it was computed. `gigabytes` is the limit for all encoders together.

    To make room, it deletes what has been unused for longest, but nothing that was used since it was opened. An epoch
    over more photos than fit would otherwise delete each one shortly before it is needed.
    """

    def __init__(self, gigabytes: float) -> None:
        self.limit = gigabytes * 1e9
        self._opened = time.time()
        self._counted_in: Path | None = None
        self._size = 0
        self._written = 0
        self._unused: list[_File] = []
        self._is_full = False

    def get(self, encoder: str, photo: object, device: torch.device) -> Encoding | None:
        """Returns a photo's encoding on the device, or None if it is missing or damaged."""
        if not self.limit:
            return None
        path = _path(encoder, photo)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        saved = content[CHECKSUM_BYTES:]
        if not saved or content[:CHECKSUM_BYTES] != _checksum(saved):
            return None
        with suppress(OSError):  # making room, and pruning the cache, go by the last use
            path.touch()
            path.parent.touch()
        return torch.load(io.BytesIO(saved), map_location=device, weights_only=True)

    def put(self, encoder: str, photo: object, encoding: Encoding) -> None:
        """Stores the encoding if there is room, and the cache can be written."""
        if not self.limit or self._is_full:
            return
        buffer = io.BytesIO()
        torch.save(encoding, buffer)
        content = _checksum(buffer.getvalue()) + buffer.getvalue()
        path = _path(encoder, photo)
        try:
            if self._make_room(len(content)):
                path.parent.mkdir(parents=True, exist_ok=True)
                with write_whole(path) as file:
                    file.write(content)
        except OSError as error:
            if not is_read_only(error):
                raise

    def _make_room(self, size: int) -> bool:
        """Deletes unused encodings until `size` more bytes fit, and reserves those. Returns whether they fit."""
        if self._counted_in != results_folder() or self._written > RECOUNT_SHARE * self.limit:
            self._count()
        while self._size + size > self.limit and self._unused:
            oldest = self._unused.pop()
            with suppress(FileNotFoundError):
                if oldest.path.stat().st_mtime > oldest.used:  # it has been used since the count
                    continue
                oldest.path.unlink()
            self._size -= oldest.size
        if self._size + size > self.limit:
            log.info(
                "The stored encodings have reached vision.cache_gigabytes=%g. Further photos are encoded at each use.",
                self.limit / 1e9,
            )
            self._is_full = True
            return False
        self._size += size
        self._written += size
        return True

    def _count(self) -> None:
        """Adds up the store's files, and lists those that may be deleted, with the oldest last."""
        files = []
        for path in results_folder().glob(f"encodings-v{FORMAT}-*/[!.]*"):
            with suppress(FileNotFoundError):
                stat = path.stat()
                files.append(_File(stat.st_mtime, stat.st_size, path))
        self._counted_in = results_folder()
        self._size = sum(file.size for file in files)
        self._written = 0
        self._unused = sorted((file for file in files if file.used < self._opened), reverse=True)


def _path(encoder: str, photo: object) -> Path:
    return results_folder() / f"encodings-v{FORMAT}-{digest(encoder)}" / digest(photo)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)
