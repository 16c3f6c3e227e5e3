"""The one error that commands show without a traceback."""

from collections.abc import Collection
from difflib import get_close_matches


class InputError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


def did_you_mean(word: str, known: Collection[str]) -> str:
    """A sentence that offers the nearest known word, or nothing when none is near."""
    nearest = get_close_matches(word, known, n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        hint = did_you_mean(str(value), choices)
        raise InputError(f"{option}={value} is not one of: {', '.join(choices)}.{hint}")


def some_of(ids: Collection[str], shown: int = 3) -> str:
    """The first few ids, for a message."""
    return ", ".join(sorted(ids)[:shown]) + (", ..." if len(ids) > shown else "")
