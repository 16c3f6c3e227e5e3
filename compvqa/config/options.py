"""From a command line, through Hydra, to Settings."""

import re
import sys
from argparse import ArgumentError, ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationKeyError, OmegaConfBaseException

from compvqa.config.as_trained import options_as_trained
from compvqa.config.checks import is_under, live_options, nearest, require_effect, require_type
from compvqa.config.settings import RUN_OPTIONS, Settings, leaves, local_vision_name
from models.vision.tuned_folder import read_tuning
from vqa_core.errors import InputError, require_choice

_PACKAGE = Path(__file__).parents[1]
CONFIGS = (_PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs").resolve()
"""A wheel carries the configs inside the package; a checkout has them at the top."""
MAIN_GROUP = {"train": "model", "eval": "method"}
_TEXTS: tuple[str, ...] = (
    *RUN_OPTIONS,
    "out",
    "runs",
    "predictions",
    "lexicon",
    "weights",
    "*.root",
    "data.photos",
    "data.columns.*",
    "data.unseen_by",
    "*.mirror",
    "*.url",
    "*.name",
    "*.file",
)
_TEXTS += ("*.group", "model.pretrained_answers", "model.detectron2.*")
OmegaConf.register_new_resolver("or", lambda first, second: first or second, replace=True)
OmegaConf.register_new_resolver("unless", lambda condition, value: None if condition else value, replace=True)
OmegaConf.register_new_resolver("when", lambda actual, wanted, value: value if actual == wanted else None, replace=True)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def last_of_each(overrides: Sequence[str]) -> list[str]:
    return list({key_of(override): override for override in overrides}.values())


def _quoted(text: str) -> str:
    return text if text == "null" else QuotedString(text, Quote.single).with_quotes()


def for_hydra(override: str, is_sweep: bool = False) -> str:
    """Hydra's grammar would choke on a comma, a bracket or an accent in a path, and read `2024` as a number.

    In a sweep, commas part the values. A `+` may be left off a trainer's option, and put on one that is there already.
    """
    (name, equals, value), key = override.partition("="), key_of(override)
    if not equals or override.startswith(("-", "~")):
        return override
    is_list = key == "data.unseen_by" and value.startswith("[")
    if not value.startswith(("'", '"')) and not is_list and any(fnmatch(key, pattern) for pattern in _TEXTS):
        value = ",".join(map(_quoted, value.split(",") if is_sweep else [value]))
    is_added = key.startswith("trainer.") or (name != key and not (CONFIGS / key).is_dir())
    return f"{'++' if is_added else ''}{key}={value}"


def take_config_dir(arguments: Sequence[str]) -> tuple[str | None, list[str]]:
    """`--config-dir` and the rest. Modules in that folder, and in the working one, can then be imported."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--config-dir", "-cd", type=lambda text: str(Path(text).expanduser().resolve()))
    try:
        flags, rest = parser.parse_known_args(arguments)
    except ArgumentError:
        raise InputError("--config-dir needs a folder after it.") from None
    if flags.config_dir and not Path(flags.config_dir).is_dir():
        raise InputError(f"--config-dir {flags.config_dir} is not a folder.")
    import_from(flags.config_dir)
    return flags.config_dir, rest


def import_from(folder: str | None) -> None:
    """At the end of the path, where a `models` of the user's own does not hide ours."""
    sys.path += [place for place in (folder, str(Path.cwd())) if place and place not in sys.path]


def _compose(kind: str, overrides: Sequence[str], folder: str | None) -> DictConfig:
    search = [f"hydra.searchpath=[{_quoted(f'file://{folder}')}]"] if folder else []
    if GlobalHydra.instance().is_initialized():
        return compose(kind, [*overrides, *search])
    with initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return compose(kind, [*overrides, *search])


def choices(group: str, folder: str | None) -> list[str]:
    files = (path for top in (CONFIGS, folder) if top for path in Path(top, group).glob("*.yaml"))
    return sorted({path.stem for path in files}) if group.isidentifier() else []


def _defaults(kind: str, overrides: Sequence[str], folder: str | None) -> DictConfig:
    """The config with the groups that are chosen, and no value changed."""
    main, groups = MAIN_GROUP[kind], [each for each in overrides if choices(key_of(each), folder)]
    if main not in map(key_of, groups):
        raise InputError(f"Name a {main}: {main}={'|'.join(choices(main, folder))}. See --help.")
    for group, _, chosen in (each.partition("=") for each in groups):
        for choice in re.findall(r"[^\[\], ]+", chosen) if chosen != "null" else ():
            require_choice(key_of(group), choice, choices(key_of(group), folder))
    return _compose(kind, [re.sub(r"^([^\[]*?),.*", r"\1", each) for each in groups], folder)


def _unresolved(config: DictConfig) -> Any:
    return OmegaConf.to_container(config, resolve=False)


@contextmanager
def explaining(kind: str, overrides: Sequence[str], folder: str | None) -> Iterator[None]:
    """Turns Hydra's errors into ours, which say what was meant."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        refused = re.match(r"Could not override '([\w.]+)'", cause)
        with suppress(HydraException):
            others = [each for each in overrides if not refused or key_of(each) != refused[1]]
            defaults = _unresolved(_defaults(kind, others, folder))  # which tells of a wrong choice in a group
            if refused:
                hint = nearest(refused[1], live_options(kind, defaults, defaults))
                cause = f"'{refused[1]}' is not an option of {_named(kind, overrides)} on this data.{hint}"
                raise InputError(cause) from None
        advice = "To sweep over its values, add -m." if cause.startswith("Ambiguous") else "See --help."
        raise InputError(f"Cannot read the options: {cause}. {advice}") from None


def _named(kind: str, overrides: Sequence[str]) -> str:
    return next(each for each in reversed(overrides) if key_of(each) == MAIN_GROUP[kind])


def _resolved(config: DictConfig, live: Sequence[str]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key in live:
        try:
            value = OmegaConf.select(config, key, throw_on_missing=True)
            value = OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        except InterpolationKeyError:
            value = "${"
        except OmegaConfBaseException:
            continue  # it is missing, or rests on one that is
        if "${" in str(value):
            raise InputError(f"{key} has a ${{...}} that names no option. Rename the file, or correct the name.")
        *parents, name = key.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = value
    return tree


def settings_of(kind: str, config: DictConfig, overrides: Sequence[str], folder: str | None) -> Settings:
    """Checks a composed config. `overrides` are those that made it."""
    defaults, what = _defaults(kind, overrides, folder), _named(kind, overrides)
    values, before = _unresolved(config), _unresolved(defaults)
    given = {key_of(each): each.partition("=")[2] for each in overrides if not each.startswith("~")}
    live, known = live_options(kind, values, before), dict(leaves(before))
    merged = {key: choice for key, choice in given.items() if key not in values and choices(key, folder)}  # as `query`
    require_effect(kind, what, [key for key in given if key not in merged], live, known)
    if "data.root" in given and "data.root._target_" in known:
        raise InputError("data.root needs a data set that is read from a folder. Add data=gqa.")
    for key in (key for key, value in leaves(values) if value == "???" and key in live):
        raise InputError(f"{key} is not set. Add {key}=... to the command.")
    resolved = _resolved(config, sorted(live, key=lambda key: not any(is_under(key, each) for each in given)))
    for key in given.keys() & known.keys():
        require_type(
            key, OmegaConf.select(config, key), OmegaConf.select(defaults, key, throw_on_resolution_failure=False)
        )
    for group in config.get("only_if_named", ()):
        if not any(is_under(key, group) for key in given):
            resolved[MAIN_GROUP[kind]][group] = None
            resolved.pop(group, None)
    if "vision._target_" in given and "vision.cache_gigabytes" not in given:  # only the built-in models take it
        for node in (resolved["vision"], resolved[MAIN_GROUP[kind]].get("vision") or {}):
            node.pop("cache_gigabytes", None)
    names = {"stage": given[MAIN_GROUP[kind]], "dataset": given.get("data")}
    resolved |= {key: resolved.get(key) or name for key, name in names.items()} | merged | {"config_dir": folder}
    resolved.setdefault("size", {})["name"] = OmegaConf.select(config, "size.name")
    kept = config.get("kept_from_training", ())
    as_trained = options_as_trained(resolved["checkpoint"], kept, given) if kept and resolved.get("checkpoint") else {}
    resolved |= as_trained
    module = resolved[MAIN_GROUP[kind]]
    module |= {key: value for key, value in as_trained.items() if key in module}
    settings = replace(Settings.of(kind, resolved, frozenset(given)), overrides=tuple(overrides))
    return settings if "vision" in as_trained else _with_kind_of_vision(settings)


def _with_kind_of_vision(settings: Settings) -> Settings:
    """A fine-tuned vision model knows its choice of the `vision` group, so `vision.name=RUN` is enough."""
    name = local_vision_name(settings)
    tuning = read_tuning(name) if name and "vision" not in settings.given else None
    return with_choice(settings, f"vision={tuning.kind}") if tuning else settings


def compose_settings(kind: str, arguments: Sequence[str]) -> Settings:
    """The settings of `train` or `eval` with these arguments, as on a command line."""
    folder, overrides = take_config_dir(arguments)
    overrides = [for_hydra(each) for each in overrides]
    with explaining(kind, overrides, folder):
        return settings_of(kind, _compose(kind, overrides, folder), overrides, folder)


def with_choice(settings: Settings, override: str) -> Settings:
    """The same command, with another choice from a config group."""
    kind, folder = settings.kind, settings.config.options.get("config_dir")
    overrides = [override, *settings.overrides]
    return settings_of(kind, _compose(kind, overrides, folder), overrides, folder)


def applicable(kind: str, arguments: Sequence[str]) -> list[str]:
    """Those that the method has a use for, where several methods share one list of options."""
    folder, overrides = take_config_dir(arguments)
    defaults = _unresolved(_defaults(kind, overrides, folder))
    live = [*live_options(kind, defaults, defaults), *(g.name for g in CONFIGS.glob("*/") if g.name not in defaults)]
    return [each for each in overrides if each.startswith("+") or any(is_under(key, key_of(each)) for key in live)]


def swept_keys(overrides: Sequence[str]) -> list[str]:
    return [
        each.key_or_group for each in OverridesParser.create().parse_overrides([*overrides]) if each.is_sweep_override()
    ]


def describe_options(kind: str, arguments: Sequence[str]) -> str:
    (folder, overrides), main = take_config_dir(arguments), MAIN_GROUP[kind]
    groups = ["llm", "vision", "detector"] if kind == "eval" else ["vision", "callbacks", "optimizer", "scheduler"]
    lines = [f"Usage: python {kind}.py {main}=NAME [option=value ...] [-m] [--config-dir DIR] [--cfg job]", ""]
    lines += [f"  {g}={'|'.join(choices(g, folder))}" for g in (main, "data", "size", "trainer", "logger", *groups)]
    if main not in map(key_of, overrides):
        return "\n".join([*lines, "", f"Add {main}=NAME to --help to see its options. The manual is in docs/."])
    with explaining(kind, overrides := [for_hydra(each) for each in overrides if "=" in each], folder):
        config = _compose(kind, overrides, folder)
        live = [key for key in live_options(kind, _unresolved(config), _unresolved(config)) if "_target_" not in key]
    values = {key: OmegaConf.select(config, key, default="???", throw_on_resolution_failure=False) for key in live}
    options = [f"  {key}={value}" for key, value in values.items() if not key.startswith(("size.", "stage", "kept_"))]
    return "\n".join([*lines, "", "Options, with their values for this command:", *options])
