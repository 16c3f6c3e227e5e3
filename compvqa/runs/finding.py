"""Finding the earlier run that an option names, or the newest that fits."""

import logging
from pathlib import Path
from typing import Any

from compvqa.config.settings import Settings
from compvqa.runs.folder import CHECKPOINT, runs_in
from vqa_core.errors import InputError, did_you_mean

UNNAMED = (None, "newest")
_KEYWORDS = {
    "programs": ("gold", "builtin", "newest"),
    "scenes": ("gold", "regions", "pretrained", "newest"),
    "regions": ("file", "newest"),
}
log = logging.getLogger(__name__)


def _standing(description: dict[str, Any], wants_toy: bool) -> tuple[Any, ...]:
    """A control, a toy or a trial is never picked over a proper run, nor a smaller trial over a larger."""
    size = description.get("trained_on", {}).get("share", 0) if description.get("partial") else 1
    is_fit = not description.get("control"), wants_toy or not description.get("toy"), not description.get("partial")
    return *is_fit, size, description["finished"]


def newest_run(settings: Settings, **wanted: str) -> Path | None:
    """The training run that finished last, of the most proper ones whose description has these facts."""
    fitting = [
        (_standing(description, settings.is_toy), folder)
        for folder, description in runs_in(settings.runs)
        if description["finished"] and (wanted | {"kind": "train"}).items() <= description.items()
    ]
    return max(fitting)[1] if fitting else None


def require_newest_run(settings: Settings, option: str, stage: str, **wanted: str) -> Path:
    if run := newest_run(settings, stage=stage, **wanted):
        log.info("Using %s=%s, the newest %s run that fits.", option, run, stage)
        return run
    which = "on this data" if wanted else "to use"
    if "extractor" in wanted:
        which = "with the regions that this model was trained on"
    gold = f", or {option}=gold" if option in ("programs", "scenes") else ""
    raise InputError(
        f"{settings.runs}/ has no finished {stage} run {which}. Name one with {option}=RUN{gold}, or make one:\n"
        f"  {training_command(settings, stage, 'data_root' in wanted)}"
    )


def checkpoint_in(option: str, value: str, stage: str) -> Path:
    """`value` is a run folder or a checkpoint file."""
    path = Path(value).expanduser()
    checkpoint = path / CHECKPOINT if path.is_dir() else path
    if not checkpoint.is_file():
        hint = did_you_mean(value, _KEYWORDS.get(option, ()))
        raise InputError(f"{option}={path} holds no checkpoint.{hint} Give a run folder of train.py model={stage}.")
    return checkpoint


def training_command(settings: Settings, stage: str, on_this_data: bool) -> str:
    data = f" data={settings.dataset} data.root={settings.reader.options.get('root')}"
    return (
        f"python train.py model={stage}{'' if settings.is_toy else data if on_this_data else ' data=gqa data.root=DIR'}"
    )
