"""What a result rests on, and the flags that it inherits from that."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from compvqa.runs.folder import CHECKPOINT, describe
from datamodules.seen_photos import SeenPhotos
from lightning_modules.training import checkpoints
from vqa_core.errors import InputError

INHERITED = ("toy", "partial", "control")
_OF_A_TRAINING = (*INHERITED, "gold_programs", "gold_scenes", "rests_on", "inputs", "trained_on", "pretrained")


def of_training(description: dict[str, Any]) -> dict[str, Any]:
    """What a checkpoint carries of its run, so that it is known wherever the file goes."""
    return {key: description[key] for key in _OF_A_TRAINING if key in description}


def seen_photos(path: Path) -> SeenPhotos:
    """Those that a checkpoint records. One of release 0.5 or earlier has none."""
    return SeenPhotos.unpacked(checkpoints.read(path)["compvqa"].get("seen_photos", {}))


def of_checkpoint(path: Path, must_be_finished: bool = True) -> dict[str, Any]:
    """One of release 0.3 carries nothing, so its run folder is asked."""
    saved, description = checkpoints.read(path), {}
    with suppress(InputError):
        description = describe(path.parent)
    description = description if description.get("kind") == "train" else {}
    is_midway = checkpoints.is_for_resuming(saved) and not description.get("finished")
    if is_midway and must_be_finished:
        raise InputError(
            f"{path} is from a training that did not finish. "
            f"Resume it with out={path.parent}, or start from it with init=."
        )
    facts = saved["compvqa"].get("run") or of_training(description)
    is_cut_short = is_midway or (path.name != CHECKPOINT and description and not description.get("finished"))
    return {"path": str(path.resolve()), **facts, **({"partial": True} if is_cut_short else {})}
