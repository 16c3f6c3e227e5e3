"""One HDF5 file of region features, converted once from either published format and read an image at a time."""

import json
import logging
import os
from collections.abc import Buffer, Sequence
from io import FileIO
from pathlib import Path
from typing import Self

import h5py
import numpy as np
from numpy.typing import NDArray

from datamodules.formats.region_files import Detections, read_region_files
from vqa_core.errors import InputError
from vqa_core.io.cache import build_once, fingerprint
from vqa_core.io.progress import with_progress
from vqa_core.scene import Regions

FORMAT = 1
_IMAGES_PER_WRITE = 64
log = logging.getLogger(__name__)


class _NotingErrors(FileIO):
    """A file that keeps a failed write in `error` and reports success, since HDF5 crashes the process after one."""

    error: OSError | None = None

    def write(self, content: Buffer, /) -> int:
        view = memoryview(content).cast("B")
        rest = view
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = OSError(error.errno, error.strerror, self.name)
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        return 0 if self.error else super().truncate(size)


class StoreWriter:
    """Writes a store, which is complete when its context ends.

    All images' regions lie end to end: image i has rows `starts[i]` to `starts[i + 1]`.
    """

    def __init__(self, path: Path, extractor: str | None = None) -> None:
        self._bytes = _NotingErrors(path, "w+")
        self.file = h5py.File(self._bytes, "w")
        self.file.attrs["format"] = FORMAT
        if extractor:
            self.file.attrs["extractor"] = extractor
        self.image_ids: list[str] = []
        self.starts = [0]
        self.width = 0
        self.waiting: list[Detections] = []
        self.unreadable: dict[str, str] = {}
        """The images whose regions are those of a blank photo, and why."""

    def add(self, image: Detections) -> None:
        """Adds an image's regions. Their features must be finite, and as wide as the first image's."""
        self.width = self.width or image.features.shape[1]
        if image.features.shape[1] != self.width or not np.isfinite(image.features).all():
            raise InputError(
                f"Image {image.image_id} does not have {self.width} finite features a region, as those "
                "before it have. Keep one extractor's feature files in the data folder."
            )
        self.image_ids.append(image.image_id)
        self.starts.append(self.starts[-1] + len(image.boxes))
        self.waiting.append(image)
        if len(self.waiting) == _IMAGES_PER_WRITE:
            self._flush()
        if self._bytes.error:
            raise self._bytes.error

    def _flush(self) -> None:
        """Writes the waiting images, with their boxes in shares of the image's size."""
        images = self.waiting
        if not images:
            return
        self.waiting = []
        boxes = [image.boxes / np.array([image.width, image.height] * 2, np.float32) for image in images]
        _append(self.file, "features", [image.features for image in images])
        _append(self.file, "boxes", boxes)
        if images[0].labels is not None:
            _append(self.file, "labels", [np.asarray(image.labels) for image in images])
            _append(self.file, "scores", [np.asarray(image.scores) for image in images])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._bytes, self.file:
            if not failure:
                self._flush()
                self.file["image_ids"] = np.array(self.image_ids, dtype=h5py.string_dtype())
                self.file["starts"] = self.starts
                if self.unreadable:
                    self.file["unreadable"] = json.dumps(self.unreadable)
        if self._bytes.error:
            raise self._bytes.error


def _append(file: h5py.File, name: str, arrays: list[NDArray]) -> None:
    """Adds arrays [R, width] to the end of a dataset, which is created at the first call."""
    rows = np.concatenate(arrays)
    if name not in file:
        width = rows.shape[1]
        file.create_dataset(name, (0, width), rows.dtype, maxshape=(None, width), chunks=(36, width))
    file[name].resize(len(file[name]) + len(rows), axis=0)
    file[name][len(file[name]) - len(rows) :] = rows


class RegionStore:
    """Reads a store an image at a time. `extractor` says what made its features, as far as the files tell."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with h5py.File(path, "r", locking=False) as file:
            self._position = {image_id: i for i, image_id in enumerate(file["image_ids"].asstr()[:])}
            self._starts = file["starts"][:]
            self.has_labels = "labels" in file
            self.feature_size = file["features"].shape[1] if "features" in file else 0
            file_format = "obj36 TSV" if self.has_labels else "official HDF5"
            self.unreadable: dict[str, str] = json.loads(file["unreadable"][()]) if "unreadable" in file else {}
            self.extractor: str = file.attrs.get("extractor", f"{file_format}, {self.feature_size} wide")
        self._open_in: tuple[int, dict[str, h5py.Dataset]] | None = None
        self._last: tuple[str, Regions] | None = None

    @classmethod
    def converted_from(cls, sources: Sequence[Path]) -> "RegionStore":
        """Returns the cached store of some published region files, which are converted the first time."""

        def convert(path: Path) -> None:
            size = sum(source.stat().st_size for source in sources) / 1e9
            log.info("Converting %.2f GB of region features, once, into %s", size, path.parents[1])
            with StoreWriter(path) as store:
                for image in with_progress(read_region_files(sources), "Regions", None, "images"):
                    store.add(image)

        return build_once(f"regions-v{FORMAT}-{fingerprint(sources)}.h5", convert, cls)

    def __contains__(self, image_id: object) -> bool:
        return image_id in self._position

    def __getstate__(self) -> dict[str, object]:
        """Leaves the open file out of a pickle."""
        return self.__dict__ | {"_open_in": None}

    def image_ids(self) -> list[str]:
        return list(self._position)

    def read(self, name: str, image_id: str) -> NDArray:
        """Returns one image's `features`, `boxes`, `labels` or `scores`."""
        # A handle that was opened before a fork returns wrong rows, so each process opens its own.
        if self._open_in is None or self._open_in[0] != os.getpid():
            self._open_in = os.getpid(), dict(h5py.File(self.path, "r", locking=False))
        position = self._position[image_id]
        return self._open_in[1][name][self._starts[position] : self._starts[position + 1]]

    def regions(self, image_id: str) -> Regions:
        """Returns an image's boxes and features. Calls in a row about one image get the very same object."""
        if self._last is None or self._last[0] != image_id:
            self._last = image_id, Regions(self.read("boxes", image_id), self.read("features", image_id))
        return self._last[1]


def merge_stores(path: Path, parts: Sequence[Path]) -> None:
    """Writes one store with the regions of several, which are one detector's and have no labels."""
    stores = [RegionStore(part) for part in parts]
    with StoreWriter(path, stores[0].extractor) as merged:
        for store in stores:
            merged.unreadable |= store.unreadable
            for key in store.image_ids():
                merged.add(Detections(key, 1, 1, store.read("boxes", key), store.read("features", key)))


def require_extractor(model: str, trained_on: str, given: str) -> None:
    """Refuses features of another extractor than a model was trained on. They would load, and halve the accuracy."""
    if trained_on != given:
        raise InputError(
            f"{model} was trained on other region features ({trained_on}) than it would get ({given}). "
            "Evaluate on features of the same kind (see regions= in docs/running.md), or train on these."
        )
