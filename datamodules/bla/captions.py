"""Reads BLA's files of captions.

A file is a JSON list. Each entry has an `image_id` and a `caption_group`, which lists sets of four captions: `True1`,
`True2`, `False1` and `False2`. Each caption becomes a statement with the answer yes or no, and with its task as its
category.

A statement's id is `TASK-IMAGE-SET-PLACE`, as in `coordination-73-1-4`. SET counts the photo's sets in that task. PLACE
runs from 1 to 4 in the order of the captions' digests, so neither an id nor the order tells which captions are true.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from vqa_core.io.cache import digest
from vqa_core.io.files import read_json
from vqa_core.question import Question

TASKS = ("active_passive", "coordination", "relative_clause")
_Caption = Annotated[str, Meta(pattern=r"\S")]


class _CaptionSet(Struct, rename="pascal", gc=False):
    true1: _Caption
    true2: _Caption
    false1: _Caption
    false2: _Caption


class _Entry(Struct, gc=False):
    image_id: str | int
    caption_group: list[_CaptionSet]


def task_of(path: Path) -> str:
    """Returns the task that a file's name holds, or else the name itself."""
    name = path.stem.lower()
    return next((task for task in TASKS if task in name), name)


def read_captions(path: Path) -> Iterator[Question]:
    """Yields a statement for each caption in one task's file, a set at a time."""
    task = task_of(path)
    sets_by_photo: Counter[str] = Counter()
    for entry in read_json(path, list[_Entry]):
        image_id = str(entry.image_id).strip()
        for captions in entry.caption_group:
            sets_by_photo[image_id] += 1
            set_id = f"{task}-{image_id}-{sets_by_photo[image_id]}"
            for place, (text, answer) in enumerate(_in_blind_order(captions, image_id), 1):
                yield Question(f"{set_id}-{place}", image_id, text, answer, group=set_id, category=task)


def _in_blind_order(captions: _CaptionSet, image_id: str) -> list[tuple[str, str]]:
    """Returns each caption with its answer, in an order that does not depend on the answers."""
    labelled = [(captions.true1, "yes"), (captions.true2, "yes"), (captions.false1, "no"), (captions.false2, "no")]
    tidied = [(" ".join(text.split()), answer) for text, answer in labelled]
    return sorted(tidied, key=lambda caption: digest(image_id, caption[0]))
