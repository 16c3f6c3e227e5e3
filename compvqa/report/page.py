"""One self-contained page of traces. The scripts in `templates/` draw it from the JSON that is put in here."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec
from jinja2 import Environment, FileSystemLoader

from compvqa.report.photos import graph_of, thumbnails_of
from compvqa.report.rows import Row
from vqa_core.scene import Scene

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("elements.js", "pictures.js", "traces.js", "graph.js", "search.js", "questions.js")
"""They are joined into one script, in this order."""
_READING_TERMS = (
    *("step", "weight", "dashed box", "weakest step", "dead end"),
    *("confidence", "share in the result", "answer prior", "set aside", "notation"),
)
"""Those that every page explains."""


def terms_among(names: Iterable[str]) -> dict[str, str]:
    """Returns the meanings of those scores and groups that have one. A group is named as `question type: query`."""
    terms = msgspec.json.decode((_TEMPLATES / "terms.json").read_bytes())
    return {name: terms[name] for name in names if name in terms}


def render(
    title: str,
    rows: Sequence[Row],
    photos: Mapping[str, Sequence[Path]],
    scenes: Mapping[str, Scene],
    groups: Mapping[str, Iterable[str]] | None = None,
    template: str = "page.html",
    empty_notes: Mapping[str, str] | None = None,
    terms: Mapping[str, str] | None = None,
    **variables: object,
) -> str:
    """Returns a page with a question for each row. `photos` and `scenes` are by image id.

    `groups` has the ids of the questions that each bar filters to, and `empty_notes` says why a bar has none. `terms`
    are explained besides the usual ones. `variables` go to the template.
    """
    content = {
        "rows": rows,
        "groups": _as_row_indices(groups or {}, rows),
        "emptyNotes": list((empty_notes or {}).items()),
        "photos": thumbnails_of(photos),
        "scenes": {image_id: graph_of(scene) for image_id, scene in scenes.items()},
    }
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    environment = Environment(loader=FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True)
    return environment.get_template(template).render(
        title=title,
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        # Without a "<", no text can end the element that holds the data.
        data=msgspec.json.encode(content).decode().replace("<", "\\u003c"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        terms={**(terms or {}), **terms_among(_READING_TERMS)},
        **variables,
    )


def _as_row_indices(groups: Mapping[str, Iterable[str]], rows: Sequence[Row]) -> list[tuple[str, list[int]]]:
    """Returns each group's name with the indices of its rows. A question that is not on the page is left out."""
    indices = {row.get("id"): index for index, row in enumerate(rows)}
    return [(name, sorted({indices[key] for key in ids if key in indices})) for name, ids in groups.items()]
