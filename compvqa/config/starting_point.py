"""What a training takes over from the run that `init` names."""

from pathlib import Path
from typing import Any

from compvqa.config.checks import is_under
from compvqa.config.settings import Settings, leaves
from compvqa.runs.folder import describe
from datamodules.formats.region_files import find_region_files
from datamodules.reader import Reader
from lightning_modules.training import checkpoints
from vqa_core.errors import InputError


def starting_point(settings: Settings, reader: Reader, init: Path | None) -> tuple[Settings, str]:
    """The settings with that run's architecture, and the extractor of the regions that it read.

    On data that lacks the default programs and scenes, trained parsers give them.
    """
    if init is None:
        return settings, ""
    if not settings.module.takes("init"):
        raise InputError(f"'init' has no effect on model={settings.name}: its target has no parameter `init`.")
    config, earlier = settings.config.options, describe(init.parent).get("config", {})
    before, now = dict(leaves(earlier)), dict(leaves(config))
    for kept in config.get("kept_by_init", ()):
        for key in (key for key in settings.given if is_under(key, kept) and now.get(key) != before.get(key)):
            raise InputError(f"'{key}' has no effect with init: the model is the one in {init}. Leave out one of them.")
        _copy(earlier, config, kept.split("."))
    if reader.borrows_models and not find_region_files(reader.folder):
        defaults = [key for key in ("programs", "scenes") if key in config and key not in settings.given]
        config |= {key: None for key in defaults if config[key] != "builtin"}
    extractor = checkpoints.read(init)["hyper_parameters"].get("extractor", "")
    return Settings.of(settings.kind, config, settings.given), extractor


def _copy(source: dict[str, Any], target: dict[str, Any], path: list[str]) -> None:
    if path[0] in source and path[1:]:
        _copy(source[path[0]], target[path[0]], path[1:])
    elif path[0] in source:
        target[path[0]] = source[path[0]]
