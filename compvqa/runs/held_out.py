"""Keeps an evaluation off the photos that its checkpoints were trained on, unless the user names the split."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from compvqa.config.settings import Settings
from compvqa.config.spec import Spec
from compvqa.runs import provenance
from compvqa.runs.finding import checkpoint_in
from compvqa.runs.job import RunJob
from compvqa.runs.provenance import Provenance
from compvqa.runs.unrecorded import possibly_seen, unrecorded
from datamodules.seen_photos import SeenPhotos
from datamodules.splits import Split
from vqa_core.errors import InputError

type ImagesBySource = dict[str, set[str]]
"""Image ids, under the name that messages give to whatever was trained on them."""

THIS_TRAINING = "this training"
log = logging.getLogger(__name__)


class _Seen(NamedTuple):
    """The images of a split that a checkpoint was trained on. Unless `is_complete`, there may be more."""

    images: set[str]
    is_complete: bool


def on_unseen_photos(job: RunJob) -> RunJob:
    """Takes the seen photos out of the job's data, and returns the job with a flag for any seen photos that stay.

    The checkpoints that had photos left out are noted as `data.unseen_by`, so that the run's config gives the same
    questions to any method.
    """
    checkpoints = {}
    seen: ImagesBySource = {}
    doubts = []
    for option, path in job.inputs.checkpoints.items():
        name = f"{option}={job.inputs.names[option]}"
        checkpoints[name] = path
        seen[name], is_complete = _seen_by(path, job.inputs.rests_on[option], job.task.split)
        if not is_complete:
            doubts.append(f"{name} has no record of the photos that it was trained on, and these may be among them")
    if job.settings.kind == "train":
        seen[THIS_TRAINING] = job.training_photos.among(job.task.split)

    left_out = _asked_to_leave_out(job.settings, job.task.split)
    if "data.split" not in job.settings.given:
        left_out |= _left_out_by_default(job, seen)
    if left_out:
        note = _leave_out(job, left_out)
        paths = [str(path.resolve()) for name, path in checkpoints.items() if name in left_out]
        job = replace(job, settings=_with_unseen_by(job.settings, paths), left_out=note)
    return replace(job, seen=(*_overlaps(seen, job.task.split), *doubts))


def all_seen_photos(job: RunJob) -> SeenPhotos:
    """Returns the photos for a training's checkpoints to record: its own, and those of each that it rests on."""
    seen = job.training_photos
    for path in job.inputs.checkpoints.values():
        seen |= provenance.seen_photos(path)
    return seen


def _seen_by(checkpoint: Path, facts: Provenance, split: Split) -> _Seen:
    """Returns the split's images that a checkpoint, or one that it rests on, was trained on."""
    images = set(provenance.seen_photos(checkpoint).among(split))
    is_complete = True
    for older in unrecorded(facts):
        guess = possibly_seen(older, split)
        if guess is None:
            is_complete = False
        else:
            images |= guess
    return _Seen(images, is_complete)


def _asked_to_leave_out(settings: Settings, split: Split) -> ImagesBySource:
    """Returns the images that the runs in `data.unseen_by` were trained on."""
    left_out = {}
    for name in settings.unseen_by:
        path = checkpoint_in("data.unseen_by", name, "NAME")
        seen = _seen_by(path, provenance.of_checkpoint(path, must_be_finished=False), split)
        if seen.images:
            left_out[name] = seen.images
        elif not seen.is_complete:
            log.warning("%s has no record of the photos that it was trained on, so none is left out for it.", name)
    return left_out


def _left_out_by_default(job: RunJob, seen: ImagesBySource) -> ImagesBySource:
    """Returns the seen images, but for those that the data itself puts in both of this training's splits.

    A copy of a training photo under another id is left out.
    """
    left_out = dict(seen)
    if THIS_TRAINING in seen:
        left_out[THIS_TRAINING] = seen[THIS_TRAINING] - set(job.task.training.image_ids)
    return {name: images for name, images in left_out.items() if images}


def _leave_out(job: RunJob, left_out: ImagesBySource) -> str:
    """Takes these images out of the job's evaluated split, and returns a sentence that says so."""
    split = job.task.split
    images: frozenset[str] = frozenset().union(*left_out.values())
    names = " or ".join(left_out)
    if len(images) == len(split.all_image_ids):
        raise InputError(
            f"The score would be too high: every photo of this split was seen by {names}. Evaluate on other photos. "
            f"To score these all the same, name data.split={split.name} on the command line."
        )
    note = f"Left out: {len(images):,} of the split's {len(split.all_image_ids):,} photos, seen by {names}."
    advice = "" if job.settings.unseen_by else f" To score them too, name data.split={split.name}."
    log.info("%s%s", note, advice)
    job.data.leave_out(images)
    return note


def _with_unseen_by(settings: Settings, checkpoints: list[str]) -> Settings:
    """Returns the settings with these checkpoints added to the config's `data.unseen_by`."""
    config = settings.config.options
    config["data"]["unseen_by"] = list(dict.fromkeys([*settings.unseen_by, *checkpoints])) or None
    return replace(settings, config=Spec.of("", config), asked=settings.asked or settings.config)


def _overlaps(seen: ImagesBySource, split: Split) -> list[str]:
    """Returns a sentence for each source that was trained on some of the split's images."""
    evaluated = set(split.image_ids)
    counts = {name: len(images & evaluated) for name, images in seen.items()}
    return [f"{name} has seen {count:,} of these {len(evaluated):,} photos" for name, count in counts.items() if count]
