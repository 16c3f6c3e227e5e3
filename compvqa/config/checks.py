"""Refuses an option that is misspelt, ill typed or without effect, and names the nearest right one."""

import re
from collections.abc import Collection

from compvqa.config.settings import RUN_OPTIONS
from compvqa.config.trees import Tree, any_under, is_under, leaves
from vqa_core.errors import InputError, did_you_mean

_ALWAYS_READ = ("stage", "dataset", "toy", "seed", "out", "runs", "cache", "data", "trainer", "logger")
_READ_BY_KIND = {"train": ("model", "callbacks", "optimizer", "scheduler"), "eval": ("method",)}
_READ_IF_DECLARED = (*RUN_OPTIONS, "lexicon", "kept_by_init")
_MINIMUMS = {"limit": 1, "batch_size": 1, "epochs": 1, "seed": 0, "data.workers": 0, "graph_epochs": 1}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number"}
_OFTEN_MEANT = {"checkpoint": "init", "init": "checkpoint", "llm": "vision", "model": "method", "method": "model"}
_SET_THROUGH = {
    "trainer.logger": "logger",
    "trainer.callbacks": "callbacks",
    "trainer.default_root_dir": "out",
    "trainer.limit_predict_batches": "limit",
    "trainer.limit_test_batches": "limit",
}
"""The trainer's arguments that the run sets, and the option to give in place of each."""
_ONLY_FOR_FITTING = re.compile(
    r"trainer\.(max_|min_|gradient_|accumulate_|overfit_|log_every|.*val_|limit_train|enable_checkp)"
)
_REFERENCE = re.compile(r"\$\{(?:oc\.select:)?([\w.]+)[,}]")
_UNLESS = re.compile(r"\$\{unless:\$\{(?P<key>\w+)\}")
_WHEN = re.compile(r"\$\{when:\$\{(?P<key>\w+)\},(?P<wanted>\w+)")


def live_options(kind: str, config: Tree, declared: Collection[str]) -> list[str]:
    """Returns the keys of an unresolved config that the command reads, directly or through interpolations.

    `declared` are the top-level keys of the config files, without those that the user added.
    """
    values = dict(leaves(config))
    live = set()
    waiting = [*_ALWAYS_READ, *_READ_BY_KIND[kind], *(key for key in _READ_IF_DECLARED if key in declared)]
    while waiting:
        read = waiting.pop()
        for key, value in values.items():
            if key not in live and (is_under(key, read) or is_under(read, key)):
                live.add(key)
                waiting += _references(str(value), values)
    return [key for key in values if key in live]


def _references(value: str, values: Tree) -> list[str]:
    """Returns the keys that a value interpolates. One that `unless` or `when` switches off has none."""
    unless = _UNLESS.match(value)
    if unless and values.get(unless["key"]):
        return []
    when = _WHEN.match(value)
    if when and values.get(when["key"]) != when["wanted"]:
        return []
    return _REFERENCE.findall(value)


def nearest(key: str, live: Collection[str]) -> str:
    """Returns a sentence, with a space before it, that suggests a live option in place of a wrong key."""
    groups = {option.partition(".")[0] for option in live}
    known = {option for option in {*live, *groups} if not option.startswith("size.")}
    first, dot, rest = key.partition(".")
    counterpart = _OFTEN_MEANT.get(first, "") + dot + rest
    if counterpart in known:
        return f" Did you mean '{counterpart}'?"
    return did_you_mean(key, known - {key}) or " See --help."


def require_effect(kind: str, main_choice: str, key: str, live: Collection[str], declared: Collection[str]) -> None:
    """Raises an InputError unless the command reads this option. Suggestions come from the `declared` keys."""
    if key in _SET_THROUGH:
        raise InputError(f"'{key}' has no effect: the run sets it. Did you mean '{_SET_THROUGH[key]}'?")
    is_live = key == "size" or any_under(live, key)
    if not is_live or (kind == "eval" and _ONLY_FOR_FITTING.match(key)):
        suggestion = nearest(key, set(declared) & set(live) or live)
        raise InputError(f"'{key}' has no effect on {main_choice}.{suggestion}")


def require_type(key: str, value: object, default: object) -> None:
    """Raises an InputError if a count is out of range, or a number or a flag has another type than its default."""
    if key in _MINIMUMS:
        is_unset = value is None and (default is None or key == "limit")
        if not is_unset and (type(value) is not int or value < _MINIMUMS[key]):
            raise InputError(f"{key}={value} must be a whole number, {_MINIMUMS[key]} or more.")
    elif type(default) in _TYPE_NAMES and not key.startswith("trainer."):
        allowed = (int, float) if isinstance(default, float) else (type(default),)
        if type(value) not in allowed:
            raise InputError(f"{key}={value} must be {_TYPE_NAMES[type(default)]}.")
