"""What a result rests on, and the flags that it inherits from that."""

from pathlib import Path
from typing import Any

from compvqa.runs.description import Description, describe_if_readable
from compvqa.runs.folder import CHECKPOINT
from datamodules.seen_photos import SeenPhotos
from lightning_modules.training import checkpoints
from vqa_core.errors import InputError

type Provenance = dict[str, Any]
"""The part of a training's description that its checkpoints carry. `of_checkpoint` adds the file's `path`."""

INHERITED_FLAGS = ("toy", "partial", "control")
_CARRIED = (*INHERITED_FLAGS, "gold_programs", "gold_scenes", "rests_on", "inputs", "trained_on", "pretrained")


def of_training(description: Description) -> Provenance:
    """Returns what a checkpoint carries of its run, so that this is known wherever the file goes."""
    return {key: description[key] for key in _CARRIED if key in description}


def seen_photos(checkpoint: Path) -> SeenPhotos:
    """Returns the training photos that a checkpoint records. One of release 0.5 or earlier records none."""
    return SeenPhotos.unpacked(checkpoints.read(checkpoint)["compvqa"].get("seen_photos", {}))


def of_checkpoint(path: Path, must_be_finished: bool = True) -> Provenance:
    """Returns what a checkpoint knows of its training. One from an unfinished training is flagged as partial.

    A checkpoint of release 0.3 carries nothing, so its run folder is asked.
    """
    saved = checkpoints.read(path)
    description = describe_if_readable(path.parent)
    if description.get("kind") != "train":
        description = {}
    is_finished = description.get("finished")
    is_midway = checkpoints.is_for_resuming(saved) and not is_finished
    if is_midway and must_be_finished:
        raise InputError(
            f"{path} is from a training that did not finish. "
            f"Resume it with out={path.parent}, or start from it with init=."
        )

    carried = saved["compvqa"].get("run") or of_training(description)
    facts = {"path": str(path.resolve()), **carried}
    is_best_so_far = path.name != CHECKPOINT and description and not is_finished
    if is_midway or is_best_so_far:
        facts["partial"] = True
    return facts
