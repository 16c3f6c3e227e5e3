"""Finding photos and opening them, whatever their mode."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import ExifTags, Image, ImageOps

from vqa_core.errors import InputError

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")


def find_photos(folder: Path) -> dict[str, str]:
    """Image id to file name, for every photo in a folder. A folder that is not there has none."""
    if not folder.is_dir():
        return {}
    with os.scandir(folder) as entries:
        names = sorted(entry.name for entry in entries if entry.name.lower().endswith(_SUFFIXES))
    return {name.rpartition(".")[0]: name for name in names}


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as photo:
            yield photo
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the photo {path}: {error}. Replace the file.") from None


def open_photo(path: Path) -> Image.Image:
    """The photo upright and in RGB."""
    with _opened(path) as photo:
        return ImageOps.exif_transpose(photo).convert("RGB")


def photo_size(path: Path) -> tuple[int, int]:
    """The upright photo's width and height, from the file's header."""
    with _opened(path) as photo:
        is_on_its_side = photo.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (photo.height, photo.width) if is_on_its_side else photo.size
