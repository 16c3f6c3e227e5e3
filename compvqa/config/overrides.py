"""Turns the words of a command line into overrides in Hydra's grammar."""

import sys
from argparse import ArgumentError, ArgumentParser
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString

from compvqa.config.settings import RUN_OPTIONS
from vqa_core.errors import InputError

_PACKAGE = Path(__file__).parents[1]
CONFIGS = (_PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs").resolve()
"""A wheel carries the configs inside the package; a checkout has them at the top."""
_TEXT_OPTIONS = (
    *RUN_OPTIONS,
    *("out", "runs", "predictions", "lexicon", "weights"),
    *("data.photos", "data.columns.*", "data.unseen_by", "model.pretrained_answers", "model.detectron2.*"),
    *("*.root", "*.mirror", "*.url", "*.name", "*.file", "*.group"),
)
"""Patterns of the options whose values are paths or names, and are taken as typed."""


def key_of(override: str) -> str:
    """Returns the dotted key of an override: `a.b` for `+a.b=1`."""
    return override.partition("=")[0].lstrip("+~")


def value_of(override: str) -> str:
    """Returns the text after an override's first `=`."""
    return override.partition("=")[2]


def last_of_each(overrides: Sequence[str]) -> list[str]:
    """Returns the last override of each key."""
    return list({key_of(override): override for override in overrides}.values())


def quoted(text: str) -> str:
    """Returns a text as a string in Hydra's grammar. `null` stays unquoted, and so keeps its meaning."""
    return text if text == "null" else QuotedString(text, Quote.single).with_quotes()


def for_hydra(override: str, is_sweep: bool = False) -> str:
    """Rewrites an override so that Hydra reads it as the user meant it.

    Paths and names are quoted: the grammar refuses a comma, a bracket or an accent, and reads `2024` as a number. In
    a sweep, commas still separate the values. A `+` may be left off a trainer's option, or put on an existing option.
    """
    if "=" not in override or override.startswith(("-", "~")):
        return override
    key = key_of(override)
    value = value_of(override)
    if _needs_quotes(key, value):
        texts = value.split(",") if is_sweep else [value]
        value = ",".join(quoted(text) for text in texts)

    is_added = override.startswith("+") and not (CONFIGS / key).is_dir()
    prefix = "++" if is_added or key.startswith("trainer.") else ""
    return f"{prefix}{key}={value}"


def _needs_quotes(key: str, value: str) -> bool:
    is_quoted = value.startswith(("'", '"'))
    is_list = key == "data.unseen_by" and value.startswith("[")
    return not is_quoted and not is_list and any(fnmatch(key, pattern) for pattern in _TEXT_OPTIONS)


def for_sweep(overrides: Sequence[str]) -> list[str]:
    """Adapts Hydra's overrides to a sweep: all seeds get the same sample, and each job its own folder in `out`."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    swept = [override.key_or_group for override in parsed if override.is_sweep_override()]
    by_key = {key_of(override): override for override in overrides}
    if "seed" in swept:
        by_key.setdefault("data.seed", "data.seed=0")
    out = by_key.get("out", "")
    if "out" not in swept and out.endswith("'") and "${" not in out:
        by_key["out"] = out.removesuffix("'") + "/${hydra:job.num}'"
    return list(by_key.values())


def take_config_dir(arguments: Sequence[str]) -> tuple[str | None, list[str]]:
    """Returns the folder of `--config-dir` and the other arguments. Modules in that folder can then be imported."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--config-dir", "-cd", type=lambda text: str(Path(text).expanduser().resolve()))
    try:
        flags, rest = parser.parse_known_args(arguments)
    except ArgumentError:
        raise InputError("--config-dir needs a folder after it.") from None
    if flags.config_dir and not Path(flags.config_dir).is_dir():
        raise InputError(f"--config-dir {flags.config_dir} is not a folder.")
    allow_imports_from(flags.config_dir)
    return flags.config_dir, rest


def with_config_dir(arguments: Sequence[str], config_dir: str | None) -> list[str]:
    """Returns the arguments with the flag that `take_config_dir` took out."""
    return [*arguments, f"--config-dir={config_dir}"] if config_dir else list(arguments)


def allow_imports_from(config_dir: str | None) -> None:
    """Adds this folder and the working one to the end of `sys.path`, where a user's `models` does not hide ours."""
    for folder in (config_dir, str(Path.cwd())):
        if folder and folder not in sys.path:
            sys.path.append(folder)
