"""What a training takes over from the run that `init` names."""

from collections.abc import Collection
from pathlib import Path

from compvqa.config.settings import Settings
from compvqa.config.trees import Tree, is_under, leaves, set_leaf
from compvqa.runs.description import describe
from datamodules.formats.region_files import find_region_files
from datamodules.reader import Reader
from lightning_modules.training import checkpoints
from vqa_core.errors import InputError

_CACHE_SIZE = "vision.cache_gigabytes"
"""It lies among the vision model's options, but has no bearing on the model, so `init` leaves it to the user."""


def starting_point(settings: Settings, reader: Reader, init: Path | None) -> tuple[Settings, str]:
    """Returns the settings with the architecture of the checkpoint `init`, and the extractor of its regions."""
    if init is None:
        return settings, ""
    if not settings.module.takes("init"):
        raise InputError(f"'init' has no effect on model={settings.name}: its target has no parameter `init`.")
    config = settings.config.options
    _keep_architecture(config, init, settings.given)
    if reader.borrows_models and not find_region_files(reader.folder):
        _use_trained_parsers(config, settings.given)
    extractor = checkpoints.read(init)["hyper_parameters"].get("extractor", "")
    return Settings.of(settings.kind, config, settings.given), extractor


def _keep_architecture(config: Tree, init: Path, given: Collection[str]) -> None:
    """Sets the options in `kept_by_init` as the earlier run had them, and refuses a command that changes one."""
    earlier = describe(init.parent).get("config", {})
    before = dict(leaves(earlier))
    now = dict(leaves(config))
    for kept in config.get("kept_by_init", ()):
        for key in given:
            if is_under(key, kept) and key != _CACHE_SIZE and now.get(key) != before.get(key):
                raise InputError(
                    f"'{key}' has no effect with init: the model is the one in {init}. Leave out one of them."
                )
        _copy_node(earlier, config, kept)
    if _CACHE_SIZE in given:
        for key, value in now.items():
            if key.endswith(_CACHE_SIZE):  # the model's node has a copy
                set_leaf(config, key, value)


def _copy_node(source: Tree, target: Tree, key: str) -> None:
    """Copies the value or the node with this dotted key, if the source has it."""
    first, _, rest = key.partition(".")
    if first not in source:
        return
    if rest:
        _copy_node(source[first], target[first], rest)
    else:
        target[first] = source[first]


def _use_trained_parsers(config: Tree, given: Collection[str]) -> None:
    """Unsets the default programs and scenes, for data that lacks them. The newest parsers then give them."""
    for key in ("programs", "scenes"):
        if key in config and key not in given and config[key] != "builtin":
            config[key] = None
