"""Checks the config that Hydra has composed, and resolves it into Settings."""

from collections.abc import Sequence
from dataclasses import replace

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationKeyError, OmegaConfBaseException

from compvqa.config.as_trained import options_as_trained
from compvqa.config.checks import live_options, require_effect, require_type
from compvqa.config.command import Command, unresolved
from compvqa.config.overrides import CONFIGS, key_of, take_config_dir
from compvqa.config.settings import Settings
from compvqa.config.trees import Tree, any_under, is_under, leaves, set_leaf
from models.vision.tuned_folder import read_tuning
from vqa_core.errors import InputError


def compose_settings(kind: str, arguments: Sequence[str]) -> Settings:
    """Returns the settings of `train` or `eval` with these arguments, as they are typed on a command line."""
    command = Command.parse(kind, arguments)
    with command.explaining_errors():
        return settings_of(command, command.compose())


def with_choice(settings: Settings, override: str) -> Settings:
    """Returns the settings of the same command with one more choice from a config group, such as `vision=blip`."""
    command = Command(settings.kind, (override, *settings.overrides), settings.config.options.get("config_dir"))
    return settings_of(command, command.compose())


def settings_of(command: Command, config: DictConfig) -> Settings:
    """Checks the config that was composed for a command, and returns the options that have an effect."""
    defaults = command.compose_defaults()
    live = live_options(command.kind, unresolved(config), unresolved(defaults))
    _require_effects(command, config, defaults, live)
    _require_values(config, live)
    options = _resolve(command, config, live)
    _require_types(command, config, defaults)

    _drop_unnamed_groups(options, command, config.get("only_if_named", ()))
    _drop_cache_of_own_vision_model(options, command)
    _add_names(options, command, config)
    taken_over = _take_over_from_training(options, command, config.get("kept_from_training", ()))

    settings = replace(Settings.of(command.kind, options, frozenset(command.given)), overrides=command.overrides)
    return settings if "vision" in taken_over else _with_kind_of_vision(settings)


def _merged_choices(command: Command, config: DictConfig) -> dict[str, str]:
    """Returns the command's choices from groups that have no node of their own, such as `query=captions`."""
    return {key: choice for key, choice in command.given.items() if key not in [*config] and command.choices(key)}


def _require_effects(command: Command, config: DictConfig, defaults: DictConfig, live: Sequence[str]) -> None:
    """Refuses an option that the command sets and nothing reads."""
    declared = dict(leaves(unresolved(defaults)))
    merged = _merged_choices(command, config)
    for key in command.given:
        if key not in merged:
            require_effect(command.kind, command.main_choice, key, live, declared)
    if "data.root" in command.given and "data.root._target_" in declared:
        raise InputError("data.root needs a data set that is read from a folder. Add data=gqa.")


def _require_values(config: DictConfig, live: Sequence[str]) -> None:
    """Refuses a config that still has `???` for an option that is read."""
    for key, value in leaves(unresolved(config)):
        if value == "???" and key in live:
            raise InputError(f"{key} is not set. Add {key}=... to the command.")


def _require_types(command: Command, config: DictConfig, defaults: DictConfig) -> None:
    declared = dict(leaves(unresolved(defaults)))
    for key in command.given:
        if key in declared:
            default = OmegaConf.select(defaults, key, throw_on_resolution_failure=False)
            require_type(key, OmegaConf.select(config, key), default)


def _resolve(command: Command, config: DictConfig, live: Sequence[str]) -> Tree:
    """Returns the live options, with their interpolations resolved.

    Those that the command sets go first, so that an error names one of them and not an option that refers to it.
    """
    given = command.given
    options: Tree = {}
    for key in sorted(live, key=lambda key: not any(is_under(key, prefix) for prefix in given)):
        unknown_reference = f"{key} has a ${{...}} that names no option. Rename the file, or correct the name."
        try:
            value = OmegaConf.select(config, key, throw_on_missing=True)
            if OmegaConf.is_config(value):
                value = OmegaConf.to_container(value, resolve=True)
        except InterpolationKeyError:
            raise InputError(unknown_reference) from None
        except OmegaConfBaseException:
            continue  # it is missing, or rests on one that is
        if "${" in str(value):
            raise InputError(unknown_reference)
        set_leaf(options, key, value)
    return options


def _drop_unnamed_groups(options: Tree, command: Command, only_if_named: Sequence[str]) -> None:
    """Gives the method None for each of its optional parts that the command does not mention."""
    for group in only_if_named:
        if not any_under(command.given, group):
            options[command.main_group][group] = None
            options.pop(group, None)


def _drop_cache_of_own_vision_model(options: Tree, command: Command) -> None:
    """Removes the default `cache_gigabytes` from a user's own vision class, since only the built-in ones take it."""
    if "vision._target_" in command.given and "vision.cache_gigabytes" not in command.given:
        options["vision"].pop("cache_gigabytes", None)
        of_the_module = options[command.main_group].get("vision") or {}
        of_the_module.pop("cache_gigabytes", None)


def _add_names(options: Tree, command: Command, config: DictConfig) -> None:
    """Adds what the run's description has to know of the command's choices, which a composed config has lost."""
    options["stage"] = options.get("stage") or command.given[command.main_group]
    options["dataset"] = options.get("dataset") or command.given.get("data")
    options.update(_merged_choices(command, config))
    options["config_dir"] = command.config_dir
    set_leaf(options, "size.name", OmegaConf.select(config, "size.name"))


def _take_over_from_training(options: Tree, command: Command, kept_from_training: Sequence[str]) -> list[str]:
    """Sets the kept options that the command leaves out as the checkpoint's training had them. Returns their keys."""
    if not kept_from_training or not options.get("checkpoint"):
        return []
    left_out = [key for key in kept_from_training if {key, f"{key}.name", f"{key}._target_"}.isdisjoint(command.given)]
    as_trained = options_as_trained(options["checkpoint"], left_out)
    for key, value in leaves(options):  # such as `vision.device`, which names no other model
        if key in command.given and key.partition(".")[0] in as_trained:
            set_leaf(as_trained, key, value)
    module = options[command.main_group]
    for key, value in as_trained.items():
        options[key] = value
        if key in module:
            module[key] = value
    return list(as_trained)


def _with_kind_of_vision(settings: Settings) -> Settings:
    """Chooses the `vision` config that a fine-tuned model was trained with, so that `vision.name=RUN` is enough."""
    name = settings.local_vision_name
    tuning = read_tuning(name) if name and "vision" not in settings.given else None
    return with_choice(settings, f"vision={tuning.kind}") if tuning else settings


def applicable(kind: str, arguments: Sequence[str]) -> list[str]:
    """Returns the arguments that the chosen method has a use for, where several methods share one list of them."""
    config_dir, overrides = take_config_dir(arguments)
    defaults = unresolved(Command(kind, tuple(overrides), config_dir).compose_defaults())
    groups_without_node = [folder.name for folder in CONFIGS.glob("*/") if folder.name not in defaults]
    live = [*live_options(kind, defaults, defaults), *groups_without_node]
    return [override for override in overrides if override.startswith("+") or any_under(live, key_of(override))]
