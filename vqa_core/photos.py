"""Finding photos and opening them, whatever their mode."""

import os
from pathlib import Path

from PIL import Image, ImageOps

from vqa_core.errors import InputError

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")


def find_photos(folder: Path) -> dict[str, str]:
    """Image id to file name, for every photo in a folder. A folder that is not there has none."""
    if not folder.is_dir():
        return {}
    with os.scandir(folder) as entries:
        names = sorted(entry.name for entry in entries if entry.name.lower().endswith(_SUFFIXES))
    return {name.rpartition(".")[0]: name for name in names}


def open_photo(path: Path) -> Image.Image:
    """The photo upright and in RGB."""
    try:
        with Image.open(path) as photo:
            return ImageOps.exif_transpose(photo).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the photo {path}: {error}. Replace the file.") from None
