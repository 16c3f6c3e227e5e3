"""Finds the earlier run that an option names, or the newest that fits."""

import logging
from pathlib import Path
from typing import NamedTuple

from compvqa.config.settings import Settings
from compvqa.runs.description import Description, runs_in
from compvqa.runs.folder import CHECKPOINT
from vqa_core.errors import InputError, did_you_mean

_KEYWORDS = {
    "programs": ("gold", "builtin", "newest"),
    "scenes": ("gold", "regions", "pretrained", "newest"),
    "regions": ("file", "newest"),
}
log = logging.getLogger(__name__)


class _Preference(NamedTuple):
    """Sorts training runs, the best last. The first field counts most, and the time only breaks ties."""

    is_not_control: bool
    suits_the_data: bool
    is_complete: bool
    share_trained_on: float
    finished: str


def _preference(description: Description, wants_toy: bool) -> _Preference:
    is_partial = description.get("partial")
    return _Preference(
        is_not_control=not description.get("control"),
        suits_the_data=wants_toy or not description.get("toy"),
        is_complete=not is_partial,
        share_trained_on=description.get("trained_on", {}).get("share", 0) if is_partial else 1,
        finished=description["finished"],
    )


def newest_run(settings: Settings, **wanted: str) -> Path | None:
    """Returns the newest finished training whose description has the `wanted` facts.

    A control, a run on the toy set or a partial run is taken only if there is no better one, however old.
    """
    wanted["kind"] = "train"
    candidates = [
        (_preference(description, settings.is_toy), folder)
        for folder, description in runs_in(settings.runs)
        if description["finished"] and wanted.items() <= description.items()
    ]
    if not candidates:
        return None
    _, best = max(candidates)
    return best


def require_newest_run(settings: Settings, option: str, stage: str, **wanted: str) -> Path:
    """Returns the newest fitting run of `stage` for an option, or raises an InputError that says how to make one."""
    run = newest_run(settings, stage=stage, **wanted)
    if run:
        log.info("Using %s=%s, the newest %s run that fits.", option, run, stage)
        return run
    which = "on this data" if wanted else "to use"
    if "extractor" in wanted:
        which = "with the regions that this model was trained on"
    gold = f", or {option}=gold" if option in ("programs", "scenes") else ""
    raise InputError(
        f"{settings.runs}/ has no finished {stage} run {which}. Name one with {option}=RUN{gold}, or make one:\n"
        f"  {training_command(settings, stage, on_this_data='data_root' in wanted)}"
    )


def checkpoint_in(option: str, value: str, stage: str) -> Path:
    """Returns the checkpoint that an option's value names, as a run folder or as a file."""
    path = Path(value).expanduser()
    checkpoint = path / CHECKPOINT if path.is_dir() else path
    if not checkpoint.is_file():
        hint = did_you_mean(value, _KEYWORDS.get(option, ()))
        raise InputError(f"{option}={path} holds no checkpoint.{hint} Give a run folder of train.py model={stage}.")
    return checkpoint


def training_command(settings: Settings, stage: str, on_this_data: bool) -> str:
    """Returns a command that trains this stage, for a message."""
    command = f"python train.py model={stage}"
    if settings.is_toy:
        return command
    if on_this_data:
        return f"{command} data={settings.dataset} data.root={settings.reader.options.get('root')}"
    return f"{command} data=gqa data.root=DIR"
