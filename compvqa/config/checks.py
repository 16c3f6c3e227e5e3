"""Refuses an option that is misspelt, ill typed or without effect, and names the nearest right one."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from compvqa.config.settings import RUN_OPTIONS, leaves
from vqa_core.errors import InputError, did_you_mean

_READ = ("stage", "dataset", "toy", "seed", "out", "runs", "cache", "data", "trainer", "logger")
_READ_BY = {"train": ("model", "callbacks", "optimizer", "scheduler"), "eval": ("method",)}
_READ_IF_DECLARED = (*RUN_OPTIONS, "lexicon", "kept_by_init")
_AT_LEAST = {"limit": 1, "batch_size": 1, "epochs": 1, "seed": 0, "data.workers": 0, "graph_epochs": 1}
_INSTEAD = {"checkpoint": "init", "init": "checkpoint", "llm": "vision", "model": "method", "method": "model"}
_SET_ELSEWHERE = {"trainer.logger": "logger", "trainer.callbacks": "callbacks", "trainer.default_root_dir": "out"}
_SET_ELSEWHERE |= {"trainer.limit_predict_batches": "limit", "trainer.limit_test_batches": "limit"}
_FOR_FITTING = r"trainer\.(max_|min_|gradient_|accumulate_|overfit_|log_every|.*val_|limit_train|enable_checkp)"


def is_under(key: str, prefix: str) -> bool:
    return key == prefix or key.startswith(f"{prefix}.")


def live_options(kind: str, config: Mapping[str, Any], declared: Collection[str]) -> list[str]:
    """The keys of an unresolved config that the command reads, itself or through interpolations."""
    values, live = dict(leaves(config)), set()
    waiting = [*_READ, *_READ_BY[kind], *(key for key in _READ_IF_DECLARED if key in declared)]
    while waiting:
        prefix = waiting.pop()
        for key in [key for key in values if key not in live and (is_under(key, prefix) or is_under(prefix, key))]:
            live.add(key)
            if (unless := re.match(r"\$\{unless:\$\{(\w+)\}", str(values[key]))) and values.get(unless[1]):
                continue
            if (when := re.match(r"\$\{when:\$\{(\w+)\},(\w+)", str(values[key]))) and values.get(when[1]) != when[2]:
                continue
            waiting += re.findall(r"\$\{(?:oc\.select:)?([\w.]+)[,}]", str(values[key]))
    return [key for key in values if key in live]


def nearest(key: str, live: Collection[str]) -> str:
    first, dot, rest = key.partition(".")
    known = {option for each in live for option in (each, each.partition(".")[0]) if not option.startswith("size.")}
    if (other := _INSTEAD.get(first, "") + dot + rest) in known:
        return f" Did you mean '{other}'?"
    return did_you_mean(key, known - {key}) or " See --help."


def require_effect(kind: str, what: str, given: Collection[str], live: Collection[str], valid: Collection[str]) -> None:
    """`valid` are the options that are live before any value is changed."""
    for key in given:
        if key in _SET_ELSEWHERE:
            raise InputError(f"'{key}' has no effect: the run sets it. Did you mean '{_SET_ELSEWHERE[key]}'?")
        is_live = key == "size" or any(is_under(each, key) for each in live)
        if not is_live or (kind == "eval" and re.match(_FOR_FITTING, key)):
            raise InputError(f"'{key}' has no effect on {what}.{nearest(key, set(valid) & set(live) or live)}")


def require_type(key: str, value: Any, default: Any) -> None:
    if key in _AT_LEAST:
        is_unset = value is None and (default is None or key == "limit")
        if not is_unset and (type(value) is not int or value < _AT_LEAST[key]):
            raise InputError(f"{key}={value} must be a whole number, {_AT_LEAST[key]} or more.")
    elif isinstance(default, bool | int | float) and not key.startswith("trainer."):
        kinds = {bool: "true or false", int: "a whole number", float: "a number"}
        if type(value) not in (type(default), int if isinstance(default, float) else type(default)):
            raise InputError(f"{key}={value} must be {kinds[type(default)]}.")
