"""Readers of the two formats in which region features are published."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import h5py
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from datamodules.folder import DataFolder
from vqa_core.errors import InputError
from vqa_core.io.files import read_json
from vqa_core.io.text import read_text
from vqa_core.limits import OBJECTS, check_id, require_within

TSV_COLUMNS = 10
OFFICIAL_INDEX = "gqa_objects_info.json"
LABEL_LISTS = ("objects_vocab.txt", "attributes_vocab.txt")
_LABEL_SOURCE = "https://raw.githubusercontent.com/peteanderson80/bottom-up-attention/master/data/genome/1600-400-20"


@dataclass(slots=True)
class Detections:
    """One image's regions. `boxes` [R, 4] are in pixels. `labels` and `scores` are [R, 2]: object, then attribute."""

    image_id: str
    width: float
    height: float
    boxes: NDArray[np.float32]
    features: NDArray[np.float32]
    labels: NDArray[np.int64] | None = None
    scores: NDArray[np.float32] | None = None


class _OfficialEntry(Struct, rename="camel"):
    file: int
    idx: int
    objects_num: int
    width: Annotated[float, Meta(gt=0)]
    height: Annotated[float, Meta(gt=0)]


def find_region_files(folder: DataFolder) -> list[Path]:
    """Returns any of LXMERT's TSV files, since its weights need them, or else the official index and files."""
    tables = folder.find("*obj36.tsv")
    if tables:
        near_the_top = [path for path in tables if folder.root in path.parents[:2]]
        return sorted(near_the_top or tables)
    indexes = folder.find(OFFICIAL_INDEX)
    return [indexes[0], *sorted(indexes[0].parent.glob("gqa_objects_*.h5"))] if indexes else []


def has_labelled_regions(folder: DataFolder) -> bool:
    """Whether the folder has TSV features together with the lists that name their labels."""
    return all(folder.find(pattern) for pattern in ("*obj36.tsv", *LABEL_LISTS))


def read_region_files(paths: Sequence[Path]) -> Iterator[Detections]:
    """Yields each image's regions from what `find_region_files` returned."""
    if paths[0].name.lower() == OFFICIAL_INDEX:
        images_by_file = {paths[0]: _read_official(paths[0])}
    else:
        images_by_file = {path: _read_tsv(path) for path in paths}
    for path, images in images_by_file.items():
        for image in images:
            check_id(image.image_id, path)
            require_within(len(image.boxes), OBJECTS, "regions", f"{path}, image {image.image_id},")
            yield image


def read_label_lists(folder: DataFolder) -> list[list[str]]:
    """Returns the detector's object names, and its attributes. Of a line's synonyms, the first is used."""
    texts = (read_text(folder.file(name, f"{_LABEL_SOURCE}/{name}")).lower() for name in LABEL_LISTS)
    return [[line.partition(",")[0].strip() for line in text.splitlines() if line.strip()] for text in texts]


def _read_tsv(path: Path) -> Iterator[Detections]:
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                try:
                    yield _parse_row([field.strip('" ') for field in line.strip().split("\t")])
                except ValueError as error:
                    raise InputError(
                        f"{path}, line {number}: not a row of region features ({error}). "
                        "If the file was cut off, fetch it again."
                    ) from None


def _parse_row(row: list[str]) -> Detections:
    """Decodes a line of a TSV file, whose arrays are in base64. Raises ValueError if it is malformed."""
    if len(row) != TSV_COLUMNS:
        raise ValueError(f"{len(row)} tab-separated columns in place of {TSV_COLUMNS}")
    image_id, height, width, names, name_scores, attributes, attribute_scores, count, boxes, features = row
    if min(float(width), float(height), int(count)) <= 0:
        raise ValueError("the image's size and its number of boxes must be positive")

    def decode(text: str, dtype: type, columns: int = 1) -> NDArray:
        return np.frombuffer(base64.b64decode(text), dtype).reshape(int(count), columns)

    return Detections(
        image_id,
        float(width),
        float(height),
        boxes=decode(boxes, np.float32, 4),
        features=decode(features, np.float32, -1),
        labels=np.hstack([decode(names, np.int64), decode(attributes, np.int64)]),
        scores=np.hstack([decode(name_scores, np.float32), decode(attribute_scores, np.float32)]),
    )


def _read_official(index: Path) -> Iterator[Detections]:
    """Yields the regions in the HDF5 files that GQA's index lists, without their padding."""
    entries = read_json(index, dict[str, _OfficialEntry])
    for number in sorted({entry.file for entry in entries.values()}):
        path = index.with_name(f"gqa_objects_{number}.h5")
        try:
            with h5py.File(path, "r", locking=False) as file:
                for image_id, entry in entries.items():
                    if entry.file == number:
                        real = (entry.idx, slice(entry.objects_num))
                        yield Detections(
                            image_id, entry.width, entry.height, file["bboxes"][real], file["features"][real]
                        )
        except (OSError, KeyError, IndexError) as error:
            raise InputError(f"Cannot read {path}, which {index.name} lists: {error}. Fetch it again.") from None
