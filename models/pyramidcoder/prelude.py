"""What rewritten programs call. This file's text runs in the sandbox, ahead of the program.

Monty can pause at an API call in a loop or a comprehension, but not inside a built-in such as `sorted` or `list`.
"""

from typing import Any as _Any

# A program may give a built-in's name to a variable.
_filter, _getattr, _iter, _len, _list, _map, _next = filter, getattr, iter, len, list, map, next
_max, _min, _range, _slice, _sorted, _type = max, min, range, slice, sorted, type
_shown: list[_Any] = []


class _Generator:
    """A lazy generator expression. `step` gives no iterable for an item that is left out, and else one of values."""

    def __init__(self, items: _Any, step: _Any) -> None:
        self.items = _iter(items)
        self.step = step
        self.values: _Any = ()

    def __iter__(self) -> _Any:
        return self

    def __next__(self) -> _Any:
        while True:
            for value in self.values:
                return value
            for values in self.step(_next(self.items)):
                self.values = _iter(values)


class _Method:
    """A bound method. A lambda would leave the sandbox as text, and pass for an answer."""

    def __init__(self, owner: _Any, call: _Any) -> None:
        self.owner = owner
        self.call = call

    def __call__(self, *args: _Any, **kwargs: _Any) -> _Any:
        return self.call(self.owner, *args, **kwargs)


def _keyed(function: _Any, *args: _Any, key: _Any, **options: _Any) -> _Any:
    """Calls `sorted`, `min` or `max`, with the keys computed beforehand."""
    if key is None or function not in (_sorted, _min, _max) or not args:
        return function(*args, key=key, **options)
    items = _list(args[0] if _len(args) == 1 else args)
    keys = _iter([key(item) for item in items])
    return function(*([items] if _len(args) == 1 else args), key=lambda _: _next(keys), **options)


def _sort(items: _Any, *, key: _Any, **options: _Any) -> _Any:
    if _type(items) is not _list:
        return items.sort(key=key, **options)
    items[:] = _keyed(_sorted, items, key=key, **options)


def _eager(items: _Any) -> _Any:
    """Returns a `map` or `filter` whose calls have all been made."""
    if _type(items) not in (_map, _filter):
        return items
    values = [item for item in items]  # noqa: C416
    return _map(lambda value: value, values) if _type(items) is _map else _filter(lambda _: True, values)


def _any(items: _Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def _all(items: _Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def _method(owner: _Any, name: str, types: tuple[str, ...], call: _Any) -> _Any:
    """Returns `owner.name` as a value. `types` are the names of the built-in types that have such a method."""
    if _type(owner).__name__ in types:
        return _Method(owner, call)
    if _type(owner).__name__ == "type" and owner.__name__ in types:
        return call
    return _getattr(owner, name)


def _itemgetter(*keys: _Any) -> _Any:
    return lambda items: items[keys[0]] if _len(keys) == 1 else (*[items[key] for key in keys],)


def _delete(items: _Any, key: _Any) -> None:
    """Does `del items[key]`."""
    keys = _sorted(_range(_len(items))[key], reverse=True) if _type(key) is _slice else [key]
    for each in keys:
        items.pop(each)


def _show(value: _Any, unless_none: bool = False) -> None:
    """Keeps the value as the answer of a script that sets none."""
    if value is not None or not unless_none:
        _shown[:] = [value]
