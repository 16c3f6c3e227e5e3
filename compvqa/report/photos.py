"""Photos and scene graphs as the page's scripts read them."""

import logging
import warnings
from base64 import b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from math import prod
from pathlib import Path
from typing import NamedTuple

from compvqa.report.rows import DrawnMark, drawn
from vqa_core.errors import InputError
from vqa_core.geometry import SIDEWAYS
from vqa_core.io.photos import photo_size, side_by_side
from vqa_core.record import Mark
from vqa_core.scene import Scene

PHOTO_SIDE = 400
THREADS = 4
LARGE_PIXELS = 13e6
LEAST_CONFIDENCE = 0.5
"""A graph leaves out what is less likely than this."""
MOST_SIDEWAYS = 12
"""A graph with more left and right relations than this shows none of them."""
log = logging.getLogger(__name__)


class Thumbnail(NamedTuple):
    width: int
    height: int
    jpeg_in_base64: str


class Edge(NamedTuple):
    """A relation. `subject` and `target` are indices among the graph's objects."""

    subject: int
    name: str
    target: int
    confidence: float


class Graph(NamedTuple):
    """A scene graph. Each object is a box with its attributes, and `note` says what is not shown."""

    objects: list[tuple[DrawnMark, list[str]]]
    edges: list[Edge]
    note: str
    height_over_width: float


def thumbnails_of(photos: Mapping[str, Sequence[Path]]) -> dict[str, Thumbnail | None]:
    """Returns a thumbnail for each image id, or None where its photo cannot be read.

    Small photos are decoded in threads, as Pillow works outside the GIL, and large ones singly, to save memory.
    """
    large = {key: _thumbnail(paths) for key, paths in photos.items() if _is_large(paths)}
    small = {key: paths for key, paths in photos.items() if key not in large}
    # Threads leave the warning filters in a muddle, so those are put back.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(THREADS) as pool:
        return large | dict(zip(small, pool.map(_thumbnail, small.values()), strict=True))


def _thumbnail(paths: Sequence[Path]) -> Thumbnail | None:
    try:
        photo = side_by_side(paths, PHOTO_SIDE)[0]
    except InputError as error:
        log.warning("%s The page goes without it.", error)
        return None
    buffer = BytesIO()
    photo.save(buffer, "JPEG", quality=72)
    return Thumbnail(photo.width, photo.height, b64encode(buffer.getvalue()).decode())


def _is_large(paths: Sequence[Path]) -> bool:
    try:
        return sum(prod(photo_size(path)) for path in paths) > LARGE_PIXELS
    except InputError:  # it is named when it is opened
        return False


def graph_of(whole: Scene) -> Graph:
    """Returns the part of a scene graph that is likely enough, and small enough, to show."""
    scene = whole.likely(LEAST_CONFIDENCE)
    edges = [
        Edge(subject, name, target, confidence)
        for subject, node in enumerate(scene.objects)
        for target, relations in node.relations.items()
        for name, confidence in relations.items()
    ]
    left_out = []
    unlikely = len(whole.objects) - len(scene.objects)
    if unlikely:
        left_out.append(f"{unlikely} objects under {LEAST_CONFIDENCE}")
    other_edges = [edge for edge in edges if edge.name not in SIDEWAYS]
    sideways = len(edges) - len(other_edges)
    if sideways > MOST_SIDEWAYS:
        edges = other_edges
        left_out.append(f"{sideways} left and right relations")

    objects = [(drawn(Mark(node.name, node.box, node.confidence)), list(node.attributes)) for node in scene.objects]
    note = f"Not shown: {' and '.join(left_out)}." if left_out else ""
    width, height = whole.size or (4, 3)
    return Graph(objects, edges, note, round(height / width, 3))
