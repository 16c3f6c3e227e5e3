"""The `--help` of `train.py` and `eval.py`."""

from collections.abc import Sequence
from dataclasses import replace

from omegaconf import OmegaConf

from compvqa.config.checks import live_options
from compvqa.config.command import Command, unresolved
from compvqa.config.overrides import key_of

_GROUPS = {
    "train": ("model", "data", "size", "trainer", "logger", "vision", "callbacks", "optimizer", "scheduler"),
    "eval": ("method", "data", "size", "trainer", "logger", "llm", "vision", "detector"),
}


def describe_options(kind: str, arguments: Sequence[str]) -> str:
    """Returns the choices in each config group and, once a model or a method is named, its options with values."""
    command = Command.parse(kind, arguments)
    main = command.main_group
    lines = [f"Usage: python {kind}.py {main}=NAME [option=value ...] [-m] [--config-dir DIR] [--cfg job]", ""]
    lines += [f"  {group}={'|'.join(command.choices(group))}" for group in _GROUPS[kind]]
    lines.append("")
    if main in map(key_of, command.overrides):
        without_flags = tuple(override for override in command.overrides if "=" in override)
        lines.append("Options, with their values for this command:")
        lines += _option_lines(replace(command, overrides=without_flags))
    else:
        lines.append(f"Add {main}=NAME to --help to see its options. The manual is in docs/.")
    return "\n".join(lines)


def _option_lines(command: Command) -> list[str]:
    with command.explaining_errors():
        config = command.compose()
    written = unresolved(config)
    lines = []
    for key in live_options(command.kind, written, written):
        if "_target_" not in key and not key.startswith(("size.", "stage", "kept_")):
            value = OmegaConf.select(config, key, default="???", throw_on_resolution_failure=False)
            lines.append(f"  {key}={value}")
    return lines
