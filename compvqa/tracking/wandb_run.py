"""A run on W&B: its config, curves and metrics, and a table of traces."""

import logging
import os
import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from netrc import NetrcParseError, netrc
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import wandb
from pytorch_lightning.loggers import WandbLogger

from vqa_core.errors import InputError
from vqa_core.io.photos import side_by_side
from vqa_core.limits import PROGRAM_STEPS
from vqa_core.record import Mark, Record

TRACES = 1000
TRACES_WITH_PHOTOS = 100
PHOTO_SIDE = 480
_COLUMNS = ("id", "question", "answer", "expected", "credit", "status", "code", "steps")
CONNECTION_SECONDS = 20
log = logging.getLogger(__name__)


def has_wandb_credentials() -> bool:
    """Returns whether the environment or `.netrc` has a key for W&B's server."""
    if os.environ.get("WANDB_API_KEY"):
        return True
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, NetrcParseError):
        return host in netrc(os.environ.get("NETRC")).hosts
    return False


def _start_run(options: Mapping[str, Any]) -> wandb.Run:
    """Starts a run online if there are credentials and W&B can be reached, and else offline."""
    if has_wandb_credentials() or os.environ.get("WANDB_MODE") == "disabled":
        timeout = float(os.environ.get("WANDB_INIT_TIMEOUT", CONNECTION_SECONDS))
        settings = wandb.Settings(console="off", init_timeout=timeout)
        try:
            return wandb.init(settings=settings, **{**options, "resume": "allow"})
        except wandb.errors.CommError as error:
            cause = str(error).strip().partition("\n")[0]
            log.warning("W&B cannot be reached, so it runs offline: %s", cause)
            log.warning("To upload the run later: wandb sync %s/wandb/offline-run-*", options["dir"])
            wandb.teardown()
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    return wandb.init(settings=wandb.Settings(silent=True, console="off"), **{**options, "mode": "offline"})


class TraceLogger(WandbLogger):
    """Logs a run to W&B, with a table of traces.

    It is offline without credentials or a connection, so it never prompts. Otherwise `WANDB_MODE` decides as usual.
    Photos and checkpoints leave the machine only when `photos` and `checkpoints` say so. `options` go to `wandb.init`.
    """

    def __init__(self, folder: Path, run_id: str, photos: bool, checkpoints: bool, **options: Any) -> None:
        tags = options.get("tags") or []
        options |= {
            "dir": folder.resolve(),  # W&B's service may have started in another working folder
            "id": run_id,
            "name": options.get("name") or folder.name,
            "tags": list(map(str, tags)) if isinstance(tags, list) else [str(tags)],
        }
        super().__init__(experiment=_start_run(options))
        self.photos = photos
        self.checkpoints = checkpoints

    def close(self, status: str) -> None:
        """Ends the run on W&B. `finalize` cannot, since Lightning calls that after every fit."""
        self.experiment.finish(exit_code=0 if status == "success" else 1)

    def log_traces(
        self, records: Mapping[str, Record], find_photos: Callable[[], Mapping[str, Sequence[Path]]]
    ) -> None:
        """Logs a table of Records that are drawn at random. `find_photos` is called only if photos are wanted."""
        photos = find_photos() if self.photos else {}
        count = min(len(records), TRACES_WITH_PHOTOS if self.photos else TRACES)
        table = wandb.Table(columns=[*_COLUMNS, "photo"] if self.photos else list(_COLUMNS))
        for key in random.Random(0).sample(sorted(records), count):
            record = records[key]
            cells = _cells_of(record)
            if self.photos:
                cells.append(_photo_with_boxes(record, photos.get(record.image_id or "")))
            table.add_data(*cells)
        self.experiment.log({"traces": table})

    def log_checkpoint(self, path: Path, stage: str) -> None:
        """Uploads a checkpoint as an artifact, if the user has asked for that."""
        if self.checkpoints:
            self.experiment.log_artifact(path, name=f"{stage}-{self.experiment.id}", type="model")


def _cells_of(record: Record) -> list[object]:
    """Returns a Record's value for each of `_COLUMNS`."""
    program = "\n".join(map(str, record.program or ()))
    code = program if record.chosen is None else record.candidates[record.chosen].code
    steps = "\n".join(f"{step.action} -> {step.result}" for step in record.trace)
    texts = [record.question_id, record.question, record.answer, record.expected]
    return [*texts, record.credit, record.status.value, code, steps]


def _photo_with_boxes(record: Record, paths: Sequence[Path] | None) -> wandb.Image | None:
    """Returns the photo with a class of boxes for each step of the trace, or None if it cannot be read."""
    if not paths:
        return None
    try:
        photo = side_by_side(paths, PHOTO_SIDE)[0]
    except InputError:  # the report has named it already
        return None
    boxes = [_box_of(mark, number) for number, step in enumerate(record.trace, 1) for mark in step.marks]
    labels = {number: f"step {number}" for number in range(1, PROGRAM_STEPS + 2)}
    return wandb.Image(photo, boxes={"steps": {"box_data": boxes, "class_labels": labels}}, file_type="jpg")


def _box_of(mark: Mark, step_number: int) -> dict[str, object]:
    left, top, right, bottom = mark.box
    return {
        "position": {"minX": left, "minY": top, "maxX": right, "maxY": bottom},
        "class_id": step_number,
        "box_caption": mark.label,
        "scores": {"weight": mark.weight},
    }
