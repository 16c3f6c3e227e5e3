"""Keeps an evaluation off the photos that its checkpoints were trained on, unless the user names the split."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from compvqa.config.settings import Settings, Spec
from compvqa.runs import provenance
from compvqa.runs.finding import checkpoint_in
from compvqa.runs.job import Job
from compvqa.runs.unrecorded import possibly_seen, unrecorded
from datamodules.seen_photos import SeenPhotos
from datamodules.splits import Split
from vqa_core.errors import InputError

THIS_TRAINING = "this training"
log = logging.getLogger(__name__)


def on_unseen_photos(job: Job) -> Job:
    """Returns the job without the seen photos' questions, and with a flag for any seen photos that stay.

    The checkpoints that had photos left out are noted as `data.unseen_by`, so that the run's config gives the same
    questions to any method.
    """
    settings, split = job.settings, job.task.split
    paths = {f"{key}={job.inputs.names[key]}": path for key, path in job.inputs.checkpoints.items()}
    facts = dict(zip(paths, job.inputs.rests_on.values(), strict=True))
    seen: dict[str, set[str]] = {}
    doubts = []
    for name, path in paths.items():
        seen[name], is_known = _seen_by(path, facts[name], split)
        if not is_known:
            doubts.append(f"{name} has no record of the photos that it was trained on, and these may be among them")

    left_out = _asked_to_leave_out(settings, split)
    is_free = "data.split" not in settings.given
    if is_free:
        left_out |= {name: images for name, images in seen.items() if images}
    if settings.kind == "train":
        seen[THIS_TRAINING] = job.training_photos.among(split)
        # A photo that the data itself puts in both splits stays. A copy under another name does not.
        copies = seen[THIS_TRAINING] - set(job.task.training.image_ids)
        if is_free and copies:
            left_out[THIS_TRAINING] = copies

    if left_out:
        job = _without(job, left_out)
        found = [str(path.resolve()) for name, path in paths.items() if name in left_out]
        job = replace(job, settings=_with_unseen_by(settings, found))
    evaluated = set(job.task.split.image_ids)
    flags = [
        f"{name} has seen {len(images & evaluated):,} of these {len(evaluated):,} photos"
        for name, images in seen.items()
        if images & evaluated
    ]
    return replace(job, seen=(*flags, *doubts))


def _seen_by(checkpoint: Path, facts: dict[str, Any], split: Split) -> tuple[set[str], bool]:
    """Returns the split's images that a checkpoint or one beneath it has seen, and whether that is all of them."""
    images = provenance.seen_photos(checkpoint).among(split)
    guesses = [possibly_seen(each, split) for each in unrecorded(facts)]
    return images.union(*filter(None, guesses)), None not in guesses


def _asked_to_leave_out(settings: Settings, split: Split) -> dict[str, set[str]]:
    left_out = {}
    for name in settings.unseen_by:
        path = checkpoint_in("data.unseen_by", name, "NAME")
        left_out[name], is_known = _seen_by(path, provenance.of_checkpoint(path, must_be_finished=False), split)
        if not is_known and not left_out[name]:
            log.warning("%s has no record of the photos that it was trained on, so none is left out for it.", name)
    return {name: images for name, images in left_out.items() if images}


def _without(job: Job, left_out: dict[str, set[str]]) -> Job:
    split = job.task.split
    images = frozenset().union(*left_out.values())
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
    return replace(job, left_out=note)


def _with_unseen_by(settings: Settings, checkpoints: list[str]) -> Settings:
    config = settings.config.options
    config["data"]["unseen_by"] = list(dict.fromkeys([*settings.unseen_by, *checkpoints])) or None
    return replace(settings, config=Spec.of("", config), asked=settings.asked or settings.config)


def all_seen_photos(job: Job) -> SeenPhotos:
    """What a training's checkpoints record: its own photos, and those of every checkpoint that it rests on."""
    seen = job.training_photos
    for path in job.inputs.checkpoints.values():
        seen |= provenance.seen_photos(path)
    return seen
