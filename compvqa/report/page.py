"""One self-contained page of traces. The scripts in `templates/` draw the lists that are made here."""

import logging
import warnings
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from hashlib import sha256
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import msgspec
from jinja2 import Environment, FileSystemLoader

from compvqa.report.rows import drawn
from vqa_core.errors import InputError
from vqa_core.geometry import SIDEWAYS
from vqa_core.io.photos import photo_size, side_by_side
from vqa_core.record import Mark
from vqa_core.scene import Scene

PHOTO_SIDE, THREADS = 400, 4
LARGE_PIXELS = 13e6
LIKELY = 0.5
SHOWN_SIDEWAYS = 12
_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("pictures.js", "traces.js", "search.js", "questions.js")
_READING_TERMS = (
    *("step", "weight", "dashed box", "weakest step", "dead end"),
    *("confidence", "share in the result", "answer prior", "set aside", "notation"),
)
"""Those that every page explains."""
log = logging.getLogger(__name__)


def _thumbnail(paths: Sequence[Path]) -> list[Any] | None:
    try:
        photo = side_by_side(paths, PHOTO_SIDE)[0]
    except InputError as error:
        log.warning("%s The page goes without it.", error)
        return None
    photo.save(buffer := BytesIO(), "JPEG", quality=72)
    return [*photo.size, b64encode(buffer.getvalue()).decode()]


def _is_large(paths: Sequence[Path]) -> bool:
    try:
        return sum(prod(photo_size(path)) for path in paths) > LARGE_PIXELS
    except InputError:  # it is named when it is opened
        return False


def _thumbnails(photos: Mapping[str, Sequence[Path]]) -> dict[str, list[Any] | None]:
    """Small photos are decoded in threads, as Pillow works outside the GIL, and large ones singly, to save memory."""
    large = {key: _thumbnail(paths) for key, paths in photos.items() if _is_large(paths)}
    small = {key: paths for key, paths in photos.items() if key not in large}
    # Threads leave the warning filters in a muddle, so those are put back.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(THREADS) as pool:
        return large | dict(zip(small, pool.map(_thumbnail, small.values()), strict=True))


def _graph(whole: Scene) -> list[Any]:
    scene = whole.likely(LIKELY)
    edges = [
        [subject, name, target, confidence]
        for subject, node in enumerate(scene.objects)
        for target, relations in node.relations.items()
        for name, confidence in relations.items()
    ]
    sideways, weak = sum(edge[1] in SIDEWAYS for edge in edges), len(whole.objects) - len(scene.objects)
    left_out = [f"{weak} objects under {LIKELY}"] * bool(weak)
    if sideways > SHOWN_SIDEWAYS:
        edges = [edge for edge in edges if edge[1] not in SIDEWAYS]
        left_out.append(f"{sideways} left and right relations")
    objects = [[drawn(Mark(node.name, node.box, node.confidence)), list(node.attributes)] for node in scene.objects]
    width, height = whole.size or (4, 3)
    return [objects, edges, f"Not shown: {' and '.join(left_out)}." if left_out else "", round(height / width, 3)]


def terms_among(names: Iterable[str]) -> dict[str, str]:
    """Returns the meanings of those scores and groups that have one. A group is named as `question type: query`."""
    terms = msgspec.json.decode((_TEMPLATES / "terms.json").read_bytes())
    return {name: terms[name] for name in names if name in terms}


def render(
    title: str,
    rows: Sequence[dict[str, Any]],
    photos: Mapping[str, Sequence[Path]],
    scenes: Mapping[str, Scene],
    groups: Mapping[str, Iterable[str]] | None = None,
    template: str = "page.html",
    empty_notes: Mapping[str, str] | None = None,
    **sections: Any,
) -> str:
    """`groups` has the ids of the questions that each bar filters to, and `empty_notes` why a bar has none.

    `sections` are the template's variables.
    """
    places = {row.get("id"): place for place, row in enumerate(rows)}
    content = {
        "rows": rows,
        "groups": [
            [name, sorted({places[key] for key in ids if key in places})] for name, ids in (groups or {}).items()
        ],
        "emptyNotes": list((empty_notes or {}).items()),
        "photos": _thumbnails(photos),
        "scenes": {key: _graph(scene) for key, scene in scenes.items()},
    }
    # Without a "<", no text can end the element that holds the data.
    data = msgspec.json.encode(content).decode().replace("<", "\\u003c")
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    form = Environment(loader=FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True).get_template(template)
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    date = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    sections["terms"] = sections.get("terms", {}) | terms_among(_READING_TERMS)
    return form.render(title=title, date=date, data=data, script=script, script_hash=script_hash, **sections)
