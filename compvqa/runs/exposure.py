"""Keeps a default from scoring a model on a split that it was trained on. Readers know which model has seen what."""

import logging
from dataclasses import replace

from compvqa.config.options import with_choice
from compvqa.config.settings import Settings
from compvqa.config.trees import any_under, leaves
from compvqa.runs.inputs import TUNED_VISION, Inputs
from datamodules.reader import REGION_FILE, Exposure, Reader
from datamodules.splits import Split
from lightning_modules.scene_parser.detector_choice import without_unused_owl
from vqa_core.errors import InputError

log = logging.getLogger(__name__)


def with_unseen_split(settings: Settings, reader: Reader, weights: Inputs) -> Settings:
    """Switches to a split that the models were not trained on, unless the user named one.

    Where the split stays and a model has seen its answers, it switches to another model. Where that cannot be done
    either, it raises an InputError, unless the user named both the split and the model.
    """
    moved = _with_other_split(settings, reader, weights)
    if moved:
        return moved
    for exposure in exposures(settings, reader, weights):
        if not exposure.has_answers:
            continue
        is_model_fixed = any_under(settings.given, exposure.option) or settings.named.get("init")
        if exposure.instead and settings.overrides and not is_model_fixed:
            log.info("Using %s=%s, since %s.", exposure.option, exposure.instead, exposure.cause)
            return replace(with_choice(settings, f"{exposure.option}={exposure.instead}"), asked=settings.config)
        _require_consent(settings, exposure)
    return settings


def _with_other_split(settings: Settings, reader: Reader, weights: Inputs) -> Settings | None:
    """Returns the settings with an uncontaminated split, or None if the split need not or cannot change."""
    if "data.split" in settings.given or settings.named.get("scenes") == "gold":
        return None
    reasons = [exposure for exposure in _possible_exposures(settings, reader, weights) if exposure.moves_split]
    if not reasons:
        return None
    unseen = reader.unseen_split(with_regions=_reads_region_file(settings, weights))
    if not unseen:
        return None
    log.info("Using data.split=%s, since %s.", unseen, reasons[0].cause)
    config = settings.config.options
    config["data"]["split"] = unseen
    return replace(Settings.of(settings.kind, config, settings.given), asked=settings.config)


def _require_consent(settings: Settings, exposure: Exposure) -> None:
    """Refuses a contaminated score unless the command names the split, and the option that chose the model."""
    options = ["data.split", exposure.option] if exposure.option else ["data.split"]
    if not all(any_under(settings.given, option) for option in options):
        raise InputError(
            f"The score would be too high: {exposure.cause}. {exposure.advice} To run it all the same, name "
            f"{' and '.join(options)} on the command line."
        )


def exposures(settings: Settings, reader: Reader, inputs: Inputs) -> list[Exposure]:
    """Returns each way in which the run's models have met the evaluated split."""
    possible = _possible_exposures(settings, reader, inputs)
    if possible and reader.may_be_seen(Split(reader, settings.data["split"]).image_ids):
        return possible
    return []


def _possible_exposures(settings: Settings, reader: Reader, inputs: Inputs) -> list[Exposure]:
    """Returns the exposures that follow from the split's name, without reading its files."""
    split = settings.data["split"]
    sources = pretrained_models(settings, inputs)
    if _reads_region_file(settings, inputs):
        sources.append(REGION_FILE)
    found = [] if settings.is_toy else reader.exposures(split, sources)
    for option, training in inputs.rests_on.items():
        other_splits = training.get("trained_on", {}).get("also", {}).get(settings.dataset, ())
        if reader.parent_split(split) in other_splits:
            found.append(Exposure(f"{option}={inputs.names[option]} was trained on this split", has_answers=True))
    return found


def pretrained_models(settings: Settings, inputs: Inputs) -> list[str]:
    """Returns the names of the pretrained models that the method uses, and that its checkpoints started from."""
    options = without_unused_owl(settings.module.options)
    names = [value for key, value in leaves(options) if key.rpartition(".")[2] in ("name", "pretrained")]
    for option in ("checkpoint", "init", TUNED_VISION):
        names += inputs.rests_on.get(option, {}).get("pretrained", ())
    return [name for name in dict.fromkeys(names) if isinstance(name, str)]


def _reads_region_file(settings: Settings, inputs: Inputs) -> bool:
    """Returns whether the method's scenes or regions come from the data set's region file, or may by default."""
    named = {**settings.named, **inputs.names}
    return named.get("scenes") == "regions" or ("regions" in named and named["regions"] in (None, "file"))
