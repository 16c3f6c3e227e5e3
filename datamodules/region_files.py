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

from vqa_core.errors import InputError
from vqa_core.files import read_json, read_text

TSV_COLUMNS = 10
OFFICIAL_INDEX = "gqa_objects_info.json"
LABEL_LISTS = ("objects_vocab.txt", "attributes_vocab.txt")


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


def _near(root: Path, pattern: str) -> list[Path]:
    """The archives unpack into a folder of their own."""
    return sorted([*root.glob(pattern), *root.glob(f"*/{pattern}")])


def has_region_files(root: Path) -> bool:
    return bool(_near(root, "*obj36.tsv") or _near(root, OFFICIAL_INDEX))


def has_labelled_regions(root: Path) -> bool:
    return all(_near(root, pattern) for pattern in ("*obj36.tsv", *LABEL_LISTS))


def find_region_files(root: Path) -> list[Path]:
    """LXMERT's TSV files when there are any, since its weights need them. Else the official index and its files."""
    if tables := _near(root, "*obj36.tsv"):
        return tables
    if indexes := _near(root, OFFICIAL_INDEX):
        return [indexes[0], *sorted(indexes[0].parent.glob("gqa_objects_*.h5"))]
    raise InputError(
        f"{root} has no region features: no *obj36.tsv and no {OFFICIAL_INDEX}. "
        "Unpack LXMERT's vg_gqa_obj36.zip there (see docs/data.md), or use a scene parser's own with regions=RUN."
    )


def read_region_files(paths: Sequence[Path]) -> Iterator[Detections]:
    if paths[0].name == OFFICIAL_INDEX:
        yield from _read_official(paths[0])
    else:
        for path in paths:
            yield from _read_tsv(path)


def read_label_lists(root: Path) -> list[list[str]]:
    """The detector's object names and attributes. Of a line's synonyms, the first is used."""
    lists = []
    for name in LABEL_LISTS:
        if not (found := _near(root, name)):
            raise InputError(
                f"scenes=regions needs the detector's label list {root / name}. "
                "Put it there (see docs/data.md), or use scenes=gold."
            )
        lines = read_text(found[0]).lower().splitlines()
        lists.append([line.partition(",")[0].strip() for line in lines if line.strip()])
    return lists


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
    entries: dict[str, _OfficialEntry] = read_json(index, dict[str, _OfficialEntry])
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
