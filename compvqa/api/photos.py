"""Takes photos as paths, PIL images or arrays, and gives the files that the models read."""

import shutil
import weakref
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from PIL import Image, ImageOps
from torch import Tensor

from vqa_core.errors import InputError
from vqa_core.io.photos import in_rgb, open_photo
from vqa_core.limits import PHOTO_PIXELS, require_within

type Photo = str | PathLike[str] | Image.Image | np.ndarray | Tensor
type Photos = Photo | Sequence[Photo]
_CHANNELS = (1, 3, 4)


class PhotoFiles:
    """The files of a question's one or two photos. One given in memory has a file for as long as this object lives."""

    def __init__(self, photos: Photos) -> None:
        given = list(photos) if isinstance(photos, list | tuple) else [photos]
        if len(given) not in (1, 2):
            raise InputError(f"Give one photo or two, not {len(given)}.")
        self.paths = tuple(map(self._path_of, given))

    def _path_of(self, photo: object) -> Path:
        """Returns a photo's path once it is known to open, or saves one that is in memory to a temporary file."""
        if isinstance(photo, str | PathLike):
            path = Path(photo).expanduser()
            open_photo(path)
            return path
        image = _as_image(photo)
        folder = mkdtemp(prefix="compvqa-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        path = Path(folder, "photo.png")
        image.save(path, compress_level=1)
        return path


def _as_image(photo: object) -> Image.Image:
    """Returns a PIL image, an array or a tensor upright and in RGB, as its file would be read."""
    if isinstance(photo, Tensor):
        tensor = photo.detach().cpu()
        photo = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if isinstance(photo, np.ndarray):
        photo = _from_array(photo)
    if not isinstance(photo, Image.Image):
        raise InputError(f"A photo is a path, a PIL image or an array, not a {type(photo).__name__}.")
    if not photo.width or not photo.height:
        raise InputError("The photo has no pixels.")
    require_within(photo.width * photo.height, PHOTO_PIXELS, "pixels", "The photo")
    try:
        return in_rgb(ImageOps.exif_transpose(photo))
    except (OSError, ValueError) as error:  # Pillow reads a file only now
        raise InputError(f"Cannot read the photo: {error}.") from None


def _from_array(array: np.ndarray) -> Image.Image:
    """Converts [H, W], [H, W, C] or [C, H, W], with floats from 0 to 1 or any numbers from 0 to 255, to an image."""
    if array.ndim == 3 and array.shape[2] not in _CHANNELS and array.shape[0] in _CHANNELS:
        array = array.transpose(1, 2, 0)
    is_photo = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS)
    if not is_photo or not array.size or array.dtype.kind not in "buif":
        raise InputError(
            f"An array of shape {array.shape} and type {array.dtype} is no photo. "
            "Give numbers as [height, width], or with 1, 3 or 4 channels first or last."
        )
    low = float(array.min())
    high = float(array.max())
    if not 0 <= low <= high <= 255:
        raise InputError(
            f"The array's values run from {low:g} to {high:g}, and a photo's from 0 to 255, or from 0.0 to 1.0. "
            "If it was normalised for a model, give the photo as it was before."
        )
    scale = 255.0 if array.dtype.kind in "bf" and high <= 1 else 1.0
    pixels = (array * np.float32(scale)).round().astype(np.uint8)
    has_one_channel = pixels.ndim == 3 and pixels.shape[2] == 1
    return Image.fromarray(pixels[:, :, 0] if has_one_channel else pixels)
