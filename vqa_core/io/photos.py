"""Finding photos and opening them, whatever their mode."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from math import ceil
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from vqa_core.errors import InputError
from vqa_core.limits import PHOTO_PIXELS, require_within

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".jfif", ".avif", ".heic", ".heif")

register_heif_opener()


def is_photo(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def find_photos(folder: Path) -> dict[str, str]:
    """Returns the name of every photo in a folder, by its stem. A folder that is not there has none."""
    if not folder.is_dir():
        return {}
    with os.scandir(folder) as entries:
        names = sorted(entry.name for entry in entries if is_photo(entry.name))
    return {name.rpartition(".")[0]: name for name in names}


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Opens a photo lazily. Whatever goes wrong with it inside the context becomes an InputError."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as photo:
            require_within(photo.width * photo.height, PHOTO_PIXELS, "pixels", f"The photo {path}")
            yield photo
    except FileNotFoundError:
        raise InputError(f"There is no photo {path}. Check the path.") from None
    except (OSError, EOFError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the photo {path}: {error}. Replace the file.") from None


def open_photo(path: Path, longest: int | None = None) -> Image.Image:
    """Returns the photo upright and in RGB. A JPEG whose side is far above `longest` is decoded smaller."""
    with _opened(path) as opened:
        scale = longest / max(opened.size) if longest else 1.0
        if scale < 0.5:
            opened.draft(None, (ceil(opened.width * scale), ceil(opened.height * scale)))
        ImageOps.exif_transpose(opened, in_place=True)
        return in_rgb(opened)


def in_rgb(photo: Image.Image) -> Image.Image:
    """Returns a copy of the photo with 8 bits for each of red, green and blue. What is transparent is white."""
    if photo.mode in ("I", "I;16", "I;16B", "F"):  # Pillow would clip these to white, or to black
        values = np.asarray(photo, np.float32)
        full = next((top for top in (1, 255) if values.max() <= top), 65535)
        photo = Image.fromarray((values * (255 / full)).round().clip(0, 255).astype(np.uint8))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def photo_size(path: Path) -> tuple[int, int]:
    """Returns the upright photo's width and height, from the file's header."""
    with _opened(path) as photo:
        if photo.format == "TIFF":  # Pillow turns these itself
            return photo.size
        is_on_its_side = photo.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (photo.height, photo.width) if is_on_its_side else photo.size


def side_by_side(paths: Sequence[Path], longest: int) -> tuple[Image.Image, list[tuple[int, int, int, int]]]:
    """Joins photos, each at most `longest` pixels a side. Returns the picture, and each one's box in it."""
    photos = [_within(open_photo(path, longest), longest) for path in paths]
    height = min(photo.height for photo in photos)
    widths = [max(round(photo.width * height / photo.height), 1) for photo in photos]
    picture = Image.new("RGB", (sum(widths), height))
    places = []
    for photo, width, right in zip(photos, widths, accumulate(widths), strict=True):
        places.append((right - width, 0, right, height))
        picture.paste(photo.resize((width, height)), places[-1])
    return picture, places


def _within(photo: Image.Image, longest: int) -> Image.Image:
    """Shrinks a photo to at most `longest` pixels a side."""
    if min(photo.size) * longest < max(photo.size):  # Pillow would leave it no rows, or no columns
        return photo.resize((longest, 1) if photo.width > photo.height else (1, longest))
    photo.thumbnail((longest, longest))
    return photo
