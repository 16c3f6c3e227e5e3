"""Writing a finished run's page, against a Jinja template over its JSON lines with Pillow's thumbnails.

The baseline's page has the traces and the photos, but no charts, graphs, search or filters.
"""

import gc
import json
import re
from base64 import b64encode
from io import BytesIO
from pathlib import Path

from jinja2 import Template
from PIL import Image

from benchmarks.commands import run_command
from benchmarks.gqa_set import VAL, generated_set
from benchmarks.timing import Result, median_race
from compvqa.report.page import PHOTO_SIDE
from compvqa.report.run_page import write_report
from compvqa.runs.folder import RECORDS, Run, describe
from compvqa.runs.records import Records
from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from datamodules.sources import Sources, gold_scenes
from datamodules.tasks.answering import Answering
from vqa_core.question import Needs

SIZES = {"small": (300, 30), "full": VAL["small"]}
_PAGE = """
{% for key, photo in photos.items() %}<img id="{{ key }}" src="data:image/jpeg;base64,{{ photo }}">{% endfor %}
{% for r in records %}<h2 id="{{ r.question_id }}" title="{{ r.answer }}">{{ r.question }} {{ r.expected }}</h2>
{% for step in r.trace %}<li>{{ step.action }} {{ step.result }}<svg viewBox="0 0 1 1"><use href="#{{ r.image_id }}"/>
{% for mark in step.marks %}<rect data-box="{{ mark.box | map('round', 3) | join(' ') }}"/>{% endfor %}</svg>
{% endfor %}{% endfor %}"""


def _plain_page(run: Path, root: Path) -> str:
    records, photos = [json.loads(line) for line in (run / RECORDS).read_text().splitlines()], {}
    for key in {record["image_id"] for record in records}:
        with Image.open(root / "images" / f"{key}.jpg") as photo:
            photo.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
            photo.save(buffer := BytesIO(), "JPEG", quality=72)
        photos[key] = b64encode(buffer.getvalue()).decode()
    (run / "plain.html").write_text(page := Template(_PAGE, autoescape=True).render(records=records, photos=photos))
    return page


def report(size: str = "full", seed: int = 0) -> Result:
    with generated_set(*SIZES[size], seed, "graphs", "photos") as root:
        options = ["method=symbolic", "data=gqa", f"data.root={root}", "programs=gold", "scenes=gold", "logger=csv"]
        run_command("eval.py", *options, f"out={(folder := root.parent / 'run')}")
        (task := Answering(DataModule(GQA(root), Sources(scenes=gold_scenes)), Needs.SCENE)).check(training=False)
        scores = json.loads((folder / "metrics.json").read_text())

        def ours() -> Path:
            with Records(folder) as stored:
                records = dict(stored)
            return write_report(Run(folder, describe(folder)), task, scores, list(records.values()), records, [])

        gc.freeze()  # as the commands do
        result, (path, plain) = median_race(ours, lambda: _plain_page(folder, root))
        page = path.read_text(encoding="utf-8")
    shown = json.JSONDecoder().raw_decode(page, page.index('{"rows":'))[0]
    answers = [(row["id"], row["answer"].replace("no answer", "None")) for row in shown["rows"]]
    assert answers == re.findall(r'<h2 id="(\d+)" title="(.*?)"', plain.replace("&#39;", "'")), "the answers differ"
    assert {photo[2] for photo in shown["photos"].values()} == set(re.findall('base64,(.*?)"', plain)), "photos differ"
    return result | {
        "input": f"{len(answers):,} questions on {len(shown['photos'])} photos",
        "baseline": "a Jinja loop, without charts or graphs",
        "megabytes": round(len(page) / 1e6, 1),
    }
