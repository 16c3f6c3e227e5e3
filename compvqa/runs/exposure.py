"""Keeps a default from scoring a model on a split that it was trained on. Readers know which model has seen what."""

import logging
from dataclasses import replace

from compvqa.config.checks import is_under
from compvqa.config.options import with_choice
from compvqa.config.settings import Settings, leaves
from compvqa.runs.inputs import TUNED_VISION, Inputs
from datamodules.reader import REGION_FILE, Exposure, Reader
from datamodules.splits import Split
from lightning_modules.scene_parser.detector_choice import without_unused_owl
from vqa_core.errors import InputError

log = logging.getLogger(__name__)


def pretrained_models(settings: Settings, inputs: Inputs) -> list[str]:
    """Those that the method names, and those that its checkpoints started from."""
    options = without_unused_owl(settings.module.options)
    named = (v for key, v in leaves(options) if key.rpartition(".")[2] in ("name", "pretrained"))
    weights = ("checkpoint", "init", TUNED_VISION)
    inherited = (name for key in weights for name in inputs.rests_on.get(key, {}).get("pretrained", ()))
    return [name for name in dict.fromkeys([*named, *inherited]) if isinstance(name, str)]


def _sources(settings: Settings, inputs: Inputs) -> list[str]:
    named = {**settings.named, **inputs.names}
    reads_file = named.get("scenes") == "regions" or named.get("regions", "") in (None, "file")
    return pretrained_models(settings, inputs) + [REGION_FILE] * reads_file


def _possible(settings: Settings, reader: Reader, inputs: Inputs) -> list[Exposure]:
    split = settings.data["split"]
    found = [] if settings.is_toy else reader.exposures(split, _sources(settings, inputs))
    for key, run in inputs.rests_on.items():
        if reader.parent_split(split) in run.get("trained_on", {}).get("also", {}).get(settings.dataset, ()):
            found.append(Exposure(f"{key}={inputs.names[key]} was trained on this split", has_answers=True))
    return found


def _is_given(settings: Settings, option: str) -> bool:
    return any(is_under(key, option) for key in settings.given)


def exposures(settings: Settings, reader: Reader, inputs: Inputs) -> list[Exposure]:
    """How the run's models have met the evaluated split."""
    found = _possible(settings, reader, inputs)
    return found if found and reader.may_be_seen(Split(reader, settings.data["split"]).image_ids) else []


def with_unseen_split(settings: Settings, reader: Reader, weights: Inputs) -> Settings:
    """A split or a model that is left unnamed gives way to a clean one. Seen answers need the user's word."""
    is_free = "data.split" not in settings.given and settings.named.get("scenes") != "gold"
    found = [each for each in _possible(settings, reader, weights) if each.moves_split] if is_free else []
    if found and (unseen := reader.unseen_split(with_regions=REGION_FILE in _sources(settings, weights))):
        log.info("Using data.split=%s, since %s.", unseen, found[0].cause)
        config = settings.config.options
        config["data"]["split"] = unseen
        return replace(Settings.of(settings.kind, config, settings.given), asked=settings.config)
    for exposure in (each for each in exposures(settings, reader, weights) if each.has_answers):
        is_fixed = _is_given(settings, exposure.option) or settings.named.get("init")
        if exposure.instead and settings.overrides and not is_fixed:
            log.info("Using %s=%s, since %s.", exposure.option, exposure.instead, exposure.cause)
            return replace(with_choice(settings, f"{exposure.option}={exposure.instead}"), asked=settings.config)
        wanted = ["data.split", *filter(None, [exposure.option])]
        if not all(_is_given(settings, option) for option in wanted):
            raise InputError(
                f"The score would be too high: {exposure.cause}. {exposure.advice} To run it all the same, name "
                f"{' and '.join(wanted)} on the command line."
            )
    return settings
