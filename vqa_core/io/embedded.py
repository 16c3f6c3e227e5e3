"""Photos inside a table's cells, as bytes or as base64. Each is known by a name that comes from its content."""

import base64
import re
from collections.abc import Callable
from hashlib import sha256

from vqa_core.io.cells import cell_structure

_NAME = re.compile(r"embedded-[0-9a-f]{20}\.jpg")
_BASE64_START = r"(?:data:image/[\w.+-]+;base64,|(?=(?:/9j/|iVBORw0|R0lGOD|UklGR|Qk|SUkqA|TU0AK|AAAA)[\w+/]{40}))"
"""A data URL's prefix, or how JPEG, PNG, GIF, WebP, BMP, TIFF and HEIC files start in base64."""
_BASE64_PHOTO = re.compile(_BASE64_START + r"([A-Za-z0-9+/\s]++)=*\s*")
_PRINTED_PHOTOS = re.compile(rf"""\[?\{{['"](?:bytes|path)['"]:|\[['"]{_BASE64_START}""")


def is_embedded(name: str) -> bool:
    """Whether a photo's name is one that `with_photos_named` gave."""
    return bool(_NAME.fullmatch(name))


def with_photos_named(cell: object, keep: Callable[[str, bytes], object] | None = None) -> object:
    """Returns the cell with a name in place of each photo in it. `keep` is given each name with its photo.

    Hugging Face's `{"bytes": ..., "path": ...}` becomes a name too, or its path if it has no bytes.
    """
    if isinstance(cell, str) and _PRINTED_PHOTOS.match(cell):
        cell = cell_structure(cell)
    if isinstance(cell, list):
        return [item if isinstance(item, list) else with_photos_named(item, keep) for item in cell]
    if isinstance(cell, dict) and cell and cell.keys() <= {"bytes", "path"}:
        cell = cell.get("bytes") or cell.get("path")
    content = _from_base64(cell) if isinstance(cell, str) else cell
    if not isinstance(content, bytes):
        return cell
    name = f"embedded-{sha256(content).hexdigest()[:20]}.jpg"
    if keep:
        keep(name, content)
    return name


def _from_base64(text: str) -> bytes | None:
    """Decodes a photo, or returns None for other text. One that was cut off is decoded as far as it goes."""
    photo = _BASE64_PHOTO.fullmatch(text)
    if not photo:
        return None
    digits = "".join(photo[1].split())
    if len(digits) % 4 == 1:
        digits = digits[:-1]
    return base64.b64decode(digits + "==")
