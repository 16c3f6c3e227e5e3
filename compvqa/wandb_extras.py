"""What W&B gets beyond the config, the curves and the metrics."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import wandb
from pytorch_lightning.loggers import WandbLogger

from vqa_core.errors import InputError
from vqa_core.limits import PROGRAM_STEPS
from vqa_core.photos import side_by_side
from vqa_core.record import Record

TRACES, TRACES_WITH_PHOTOS, PHOTO_SIDE = 1000, 100, 480
_COLUMNS = ("id", "question", "answer", "expected", "credit", "status", "code", "steps")


class TraceLogger(WandbLogger):
    """Photos and checkpoints leave the machine only when `photos` and `checkpoints` say so."""

    def __init__(self, experiment: Any, photos: bool, checkpoints: bool) -> None:
        super().__init__(experiment=experiment)
        self.photos, self.checkpoints = photos, checkpoints

    def log_traces(self, records: Mapping[str, Record], photos: Mapping[str, Sequence[Path]]) -> None:
        count = min(len(records), TRACES_WITH_PHOTOS if self.photos else TRACES)
        table = wandb.Table(columns=[*_COLUMNS, *["photo"] * self.photos])
        for record in (records[key] for key in random.Random(0).sample(sorted(records), count)):
            code = "\n".join(map(str, record.program or ()))
            if record.chosen is not None:
                code = record.candidates[record.chosen].code
            steps = "\n".join(f"{step.action} -> {step.result}" for step in record.trace)
            photo = [_with_boxes(record, photos.get(record.image_id or ""))] if self.photos else []
            texts = record.question_id, record.question, record.answer, record.expected
            table.add_data(*texts, record.credit, record.status.value, code, steps, *photo)
        self.experiment.log({"traces": table})

    def log_checkpoint(self, path: Path, stage: str) -> None:
        if self.checkpoints:
            self.experiment.log_artifact(path, name=f"{stage}-{self.experiment.id}", type="model")


def _with_boxes(record: Record, paths: Sequence[Path] | None) -> wandb.Image | None:
    if not paths:
        return None
    try:
        photo = side_by_side(paths, PHOTO_SIDE)[0]
    except InputError:  # the report has named it already
        return None
    boxes = [
        {"position": dict(zip(("minX", "minY", "maxX", "maxY"), mark.box, strict=True))}
        | {"class_id": number, "box_caption": mark.label, "scores": {"weight": mark.weight}}
        for number, step in enumerate(record.trace, 1)
        for mark in step.marks
    ]
    labels = {number: f"step {number}" for number in range(1, PROGRAM_STEPS + 2)}
    return wandb.Image(photo, boxes={"steps": {"box_data": boxes, "class_labels": labels}}, file_type="jpg")
