"""One self-contained page of traces. The scripts in `templates/` draw the lists that are made here."""

import logging
import warnings
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import msgspec
from jinja2 import Environment, FileSystemLoader

from compvqa.report.votes import reason, tally
from vqa_core.errors import InputError
from vqa_core.geometry import SIDEWAYS
from vqa_core.photos import photo_size, side_by_side
from vqa_core.program import format_program
from vqa_core.record import DecidedBy, Mark, Record, TraceStep
from vqa_core.scene import Scene

PHOTO_SIDE, THREADS = 400, 4
LARGE_PIXELS = 13e6
LIKELY = 0.5
SHOWN_SIDEWAYS = 12
DECIDED_BY: dict[str, str] = {
    DecidedBy.PROGRAM: "the program outweighed the vision model",
    DecidedBy.BOTH: "the program and the vision model agree",
    DecidedBy.VISION: "from the vision model",
    "combined": "best by the program and the vision model together, though the first choice of neither",
}
_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("pictures.js", "traces.js", "questions.js")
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


@lru_cache(maxsize=1 << 16)
def _mark(mark: Mark) -> tuple[Any, ...]:
    x1, y1, x2, y2 = mark.box
    return mark.label, round(x1, 3), round(y1, 3), round(x2, 3), round(y2, 3), round(mark.weight, 2)


def _trace(trace: Iterable[TraceStep]) -> list[Any]:
    return [[step.action, step.result, [_mark(mark) for mark in step.marks]] for step in trace]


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
    objects = [[_mark(Mark(node.name, node.box, node.confidence)), list(node.attributes)] for node in scene.objects]
    width, height = whole.size or (4, 3)
    return [objects, edges, f"Not shown: {' and '.join(left_out)}." if left_out else "", round(height / width, 3)]


def _candidates(record: Record, aggregator: str | None) -> dict[str, Any]:
    """Each distinct program once, and for each query, which of them it got and how often."""
    distinct = {candidate.code: candidate for candidate in record.candidates}
    places = {code: place for place, code in enumerate(distinct)}
    chosen = None if record.chosen is None else record.candidates[record.chosen]
    queries: dict[str, list[Any]] = {}
    for (query, code), times in Counter((c.query, c.code) for c in record.candidates).items():
        is_chosen = chosen is not None and (query, code) == (chosen.query, chosen.code)
        queries.setdefault(query, []).append([places[code], times, is_chosen])
    programs = [[c.code, c.answer, c.error, _trace(c.trace)] for c in distinct.values()]
    vote = {"votes": tally(record), "reason": reason(record, aggregator)}
    return {"programs": programs, "queries": list(queries.items()), **vote}


def row_of(record: Record, aggregator: str | None = None, /, **more: str | None) -> dict[str, Any]:
    program = record.program and format_program(record.program).replace("->", "→")
    row = {
        "id": record.question_id,
        "image": record.image_id,
        "question": record.question,
        "answer": record.answer or "no answer",
        "expected": record.expected,
        "verdict": None if record.credit is None else "right" if record.credit >= 0.5 else "wrong",
        "credit": round(record.credit, 2) if record.credit and record.credit < 1 else None,
        "status": record.status.replace("_", " "),
        "program" if record.decided_by != DecidedBy.VISION else "unused_program": program,
        "decided_by": record.decided_by and DECIDED_BY.get(record.decided_by, record.decided_by),
        "confidence": None if record.confidence is None else f"{record.confidence:.2f}",
        "trace": _trace(record.trace) if record.chosen is None else None,
        **(_candidates(record, aggregator) if record.candidates else {}),
        **more,
    }
    return {key: value for key, value in row.items() if value}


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
    **sections: Any,
) -> str:
    """`groups` has the ids of the questions that each bar filters to. `sections` are the template's variables."""
    places = {row.get("id"): place for place, row in enumerate(rows)}
    content = {
        "rows": rows,
        "groups": [
            [name, sorted({places[key] for key in ids if key in places})] for name, ids in (groups or {}).items()
        ],
        "photos": _thumbnails(photos),
        "scenes": {key: _graph(scene) for key, scene in scenes.items()},
    }
    # Without a "<", no text can end the element that holds the data.
    data = msgspec.json.encode(content).decode().replace("<", "\\u003c")
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    form = Environment(loader=FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True).get_template(template)
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    date = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    return form.render(title=title, date=date, data=data, script=script, script_hash=script_hash, **sections)
