"""Text files, in whichever encoding they were saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from vqa_core.errors import InputError

_SAMPLE_BYTES = 1 << 16
_ENCODINGS = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC


def _sample(path: Path) -> bytes:
    """Returns the first block with a byte outside ASCII, since only those tell encodings apart, or else the start."""
    with path.open("rb") as file:
        for block in iter(partial(file.read, _SAMPLE_BYTES), b""):
            if not block.isascii():
                return block + file.read(_SAMPLE_BYTES)
        file.seek(0)
        return file.read(_SAMPLE_BYTES)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Opens a text file. Every kind of line end is read as a newline."""
    try:
        encoding = chardet.detect(_sample(path), prefer_superset=True, encoding_era=_ENCODINGS)["encoding"]
        if encoding is None:
            raise InputError(f"{path} is not a text file.")
        with path.open(encoding=encoding) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} starts as {error.encoding}, but not all of it is. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()
