"""From a command line to a checked Hydra config, and from the config to objects."""

import re
from collections.abc import Iterator, Sequence
from inspect import signature
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.utils import get_object
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vqa_core.errors import InputError, did_you_mean, require_choice

_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""A wheel carries the configs inside the package; a checkout has them at the top."""

_MAIN_GROUP = {"train": "model", "eval": "method"}
_PATHS = {"out", "runs", "checkpoint", "programs", "scenes", "regions", "predictions", "lexicon", "prior"}
_PATHS |= {"data.root", "data.mirror", "llm.url", "llm.name"}
_PATHS |= {"model.pretrained_answers", "model.detectron2.config", "model.detectron2.weights"}
_AT_LEAST = {"limit": 1, "batch_size": 1, "epochs": 1, "seed": 0, "data.workers": 0, "graph_epochs": 1}


def _choices(group: str) -> list[str]:
    return sorted(path.stem for path in (CONFIGS / group).glob("*.yaml"))


def leaves(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _quote_path(argument: str) -> str:
    """Hydra's grammar would choke on a comma, a bracket or an accent in a path, and read `2024` as a number."""
    key, _, value = argument.partition("=")
    is_plain = key in _PATHS and value != "null" and not value.startswith(("'", '"'))
    return f"{key}={QuotedString(value, Quote.single).with_quotes()}" if is_plain else argument


def _compose(command: str, arguments: Sequence[str]) -> DictConfig:
    try:
        with initialize_config_dir(str(CONFIGS.resolve()), version_base="1.3"):
            return compose(command, [_quote_path(argument) for argument in arguments])
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(f"Cannot read the options: {str(error).splitlines()[0].rstrip('.')}. See --help.") from None


def compose_config(command: str, arguments: Sequence[str]) -> DictConfig:
    """The config of `train` or `eval` with these overrides. A misspelt or ill-typed one is an InputError."""
    given = dict(argument.partition("=")[::2] for argument in arguments)
    groups = {key: value for key, value in given.items() if re.fullmatch(r"\w+", key) and _choices(key)}
    main = _MAIN_GROUP[command]
    for group, choice in groups.items():
        require_choice(group, choice, _choices(group))
    if main not in groups:
        raise InputError(f"Name a {main}: {main}={'|'.join(_choices(main))}. See --help.")

    defaults = _compose(command, [f"{group}={choice}" for group, choice in groups.items()])
    known = dict(leaves(OmegaConf.to_container(defaults, resolve=False)))
    if "data.root" in given and defaults.dataset == "toy":
        raise InputError("data.root needs a data set that is read from a folder. Add data=gqa.")
    for key in given:
        if key not in known and key not in defaults and not key.startswith(("+", "~")):
            hint = did_you_mean(key, [*known, *defaults]) or " See --help."
            raise InputError(f"'{key}' is not an option of {main}={groups[main]} on this data.{hint}")

    config = _compose(command, arguments)
    for key, value in leaves(OmegaConf.to_container(config, resolve=False)):
        if value == "???":
            raise InputError(f"{key} is not set. Add {key}=... to the command.")
    for key in given.keys() & known.keys():
        _check_value(key, OmegaConf.select(config, key), OmegaConf.select(defaults, key))
    return config


def compose_ask_config(arguments: Sequence[str]) -> DictConfig:
    """That of an evaluation on a user's own photos. Of two values for one option, the later counts."""
    given = {argument.partition("=")[0]: argument for argument in ("method=pyramidcoder_plus", *arguments)}
    config = compose_config("eval", [*(given | {"data": "data=custom", "data.root": "data.root=."}).values()])
    if config.stage in ("predictions", "program_parser", "scene_parser"):
        raise InputError(f"method={config.stage} answers no questions. See --help.")
    if from_data := [
        key for key in ("programs", "scenes", "regions") if config.get(key) in ("gold", "regions", "file")
    ]:
        raise InputError(f"{from_data[0]}={config[from_data[0]]} needs a data set. Name a run instead.")
    return config


def _check_value(key: str, value: Any, default: Any) -> None:
    if key in _AT_LEAST:
        if not (value is None and key == "limit") and (type(value) is not int or value < _AT_LEAST[key]):
            raise InputError(f"{key}={value} must be a whole number, {_AT_LEAST[key]} or more.")
    elif isinstance(default, bool | int | float) and not key.startswith("trainer."):
        kinds = {bool: "true or false", int: "a whole number", float: "a number"}
        if type(value) not in (type(default), int if isinstance(default, float) else type(default)):
            raise InputError(f"{key}={value} must be {kinds[type(default)]}.")


def describe_options(command: str, arguments: Sequence[str]) -> str:
    main = _MAIN_GROUP[command]
    groups = [main, "data", "size", "trainer", "logger"] + ["llm"] * (command == "eval")
    lines = [f"Usage: python {command}.py {main}=NAME [option=value ...]", ""]
    lines += [f"  {group}={'|'.join(_choices(group))}" for group in groups]
    if not any(argument.startswith(f"{main}=") for argument in arguments):
        return "\n".join([*lines, "", f"Add {main}=NAME to --help to see its options. The manual is in docs/."])
    settings = OmegaConf.to_container(_compose(command, arguments), resolve=True)
    options = [f"  {key}={value}" for key, value in leaves(settings) if not re.search(r"^size\.|_target_|^stage", key)]
    return "\n".join([*lines, "", "Options, with their values for this command:", *options])


def _accepts(target: Any, option: str) -> bool:
    parameters = signature(target).parameters
    return option in parameters or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def build(node: Any, **context: Any) -> Any:
    """Calls a config node's `_target_` with its other keys, and with the parts of `context` that it names.

    Nodes inside it are built first. Unlike Hydra's `instantiate`, this lets an InputError through as it is.
    """
    settings = OmegaConf.to_container(node, resolve=True) if isinstance(node, DictConfig) else node
    if not isinstance(settings, dict):
        return settings
    if "_target_" not in settings:
        return {key: build(value, **context) for key, value in settings.items()}
    target = get_object(settings["_target_"])
    options = {str(key): build(value, **context) for key, value in settings.items() if key != "_target_"}
    if unknown := [key for key in options if not _accepts(target, key)]:
        raise InputError(f"'{unknown[0]}' is not an option here. See --help.")
    return target(**{name: context[name] for name in signature(target).parameters if name in context} | options)
