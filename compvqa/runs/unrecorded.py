"""Infers the training photos of a checkpoint that did not record them, as none did up to release 0.5."""

import random
from collections.abc import Iterator
from math import ceil
from pathlib import Path

from compvqa.runs.description import Description, describe_if_readable
from compvqa.runs.migration import FORMER_SPLIT
from compvqa.runs.provenance import Provenance
from compvqa.runs.records import Records
from datamodules.custom.reader import WHOLE
from datamodules.reader import TRAIN
from datamodules.seen_photos import has_own_photos
from datamodules.splits import Split
from lightning_modules.program_parser.module import BUILTIN
from vqa_core.io.cache import fingerprint_by_time


def unrecorded(facts: Provenance) -> Iterator[Provenance]:
    """Yields the facts of a checkpoint, and of each that it rests on, if it has no record of its photos."""
    is_builtin = Path(facts["path"]).name == BUILTIN.name
    if "photos" not in facts.get("trained_on", {}) and not is_builtin:
        yield facts
    for inner in facts.get("rests_on", {}).values():
        yield from unrecorded(inner)


def possibly_seen(facts: Provenance, split: Split) -> set[str] | None:
    """Returns the split's images that a checkpoint without a record may have seen, or None if that is unknown."""
    folder = Path(facts["path"]).parent
    description = describe_if_readable(folder)
    if not has_own_photos(split):
        return None if split.name == TRAIN else set()
    if description.get("kind") != "train":
        return set() if facts.get("toy") else None
    if not description.get(FORMER_SPLIT):
        return set()
    held_out = _held_out(folder, description, split)
    return None if held_out is None else set(split.all_image_ids) - held_out


def _held_out(folder: Path, description: Description, split: Split) -> set[str] | None:
    """Returns the images that a training on a user's file is known to have held out, or None if this is another file.

    Those releases drew a fifth of the file's photos. If it is unchanged, they are drawn again. Otherwise the run's own
    evaluation names them.
    """
    whole = Split(split.reader, WHOLE)
    files = split.reader.question_files(WHOLE)
    if fingerprint_by_time(files) in description["data_fingerprints"].values():
        fifth = ceil(len(whole.image_ids) / 5)
        return set(random.Random(0).sample(whole.image_ids, fifth))
    with Records(folder) as records:
        evaluated = {(record.image_id, record.question) for record in records.values()}
    known = {question.image_id for question in whole.questions if (question.image_id, question.text) in evaluated}
    is_in_its_place = description["data_root"] == str(split.reader.root.resolve())
    has_its_name = files[0].name in description["data_fingerprints"]
    if not known and not (is_in_its_place and has_its_name):
        return None
    return known if description["config"]["data"]["split"] == "val" else set()
