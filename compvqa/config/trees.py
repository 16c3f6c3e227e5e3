"""Configs as nested dicts, whose options have dotted keys such as `vision.name`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

type Tree = dict[str, Any]
"""A config, or a node of one, as plain JSON values."""


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each option's dotted key and its value. A list or an empty dict counts as one value."""
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def set_leaf(tree: Tree, key: str, value: object) -> None:
    """Sets the option with this dotted key, and makes the nodes above it where they are missing."""
    *parents, name = key.split(".")
    node = tree
    for parent in parents:
        node = node.setdefault(parent, {})
    node[name] = value


def is_under(key: str, prefix: str) -> bool:
    """Returns whether a dotted key is `prefix` itself or lies inside it."""
    return key == prefix or key.startswith(f"{prefix}.")


def any_under(keys: Iterable[str], prefix: str) -> bool:
    """Returns whether any of the dotted keys is `prefix` itself or lies inside it."""
    return any(is_under(key, prefix) for key in keys)
